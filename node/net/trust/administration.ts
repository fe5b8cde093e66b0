/** Changes to the membership that people ask for, other than invites, with the reasons why one cannot be made. */
import type { SiteId } from '../../../protocols/ids.ts'
import type { Signed } from '../../../protocols/membership.ts'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
import { ActionError } from '../../base/errors.ts'
import type { Membership } from './membership.ts'

export function requireAdmin({ self, roster }: Membership, deed: string): void {
  if (roster.isAdmin(self.id)) return
  const admins = roster.certificates.filter(({ subject }) => roster.isAdmin(subject)).map(({ name }) => name)
  const advice = admins.length > 0 ? `ask ${admins.slice(0, 10).join(' or ')}` : 'ask one that is'
  throw new ActionError(`${self.name} is not an admin site, so it cannot ${deed}: ${advice}`)
}

/** Returns the names of the members that the revoked site had admitted, which stay. Safe to repeat. */
export async function revoke(membership: Membership, name: string): Promise<string[]> {
  const { roster, self } = membership
  requireAdmin(membership, 'revoke a site')
  const id = holderOf(membership, name)
  if (id === self.id) throw new ActionError(`${self.name} is this site: \`peerbatch leave\` takes it out`)
  if (!roster.isOut(id)) await membership.learn([await membership.signRevocation(id)])
  return roster.certificates
    .filter(({ issuer, subject }) => issuer === id && roster.member(subject))
    .map((certificate) => certificate.name)
}

/** Returns when the certificate now ends. */
export async function renew(membership: Membership, name: string): Promise<string | undefined> {
  requireAdmin(membership, 'renew a certificate')
  const id = holderOf(membership, name)
  if (membership.roster.isOut(id)) throw new ActionError(`${name} is no longer a member: invite it again`)
  await membership.renew(id)
  return membership.roster.termOf(id)?.expiresAt
}

/** This site's revocation of itself, which it has not taken yet. */
export function signLeaving(membership: Membership, force: boolean): Promise<Signed> {
  const { roster, self } = membership
  if (!roster.member(self.id)) throw new ActionError(`${self.name} is not a member, so there is nothing to leave`)
  const others = roster.certificates.filter(({ subject }) => subject !== self.id && roster.member(subject))
  const isLastAdmin = roster.isAdmin(self.id) && !others.some(({ roles }) => roles.includes('admin'))
  if (isLastAdmin && !force) {
    throw new ActionError(
      `${self.name} is the last admin site, so no site could be admitted or revoked after it: admit another with \`peerbatch invite NAME --admin\`, or add --force`,
    )
  }
  return membership.signRevocation(self.id)
}

export function holderOf({ roster }: Membership, name: string): SiteId {
  const id = roster.holderOf(name)
  if (id) return id
  throw new RpcError(RPC_ERROR.notFound, `the federation has no site named ${name}: \`peerbatch members\` lists them`)
}
