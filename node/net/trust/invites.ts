/** Writes and reads invites. Making one stores nothing, so it is safe beside a running node. */
import { randomBytes } from 'node:crypto'
import { SiteName } from '../../../protocols/ids.ts'
import { Grant, INVITE_PREFIX, MEMBERSHIP_LIMITS, Signed } from '../../../protocols/membership.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { advertisedAddresses } from '../../base/addresses.ts'
import { ActionError, InputError } from '../../base/errors.ts'
import { pastedWord } from '../../base/pasted-word.ts'
import { type SiteFolder, siteFolder } from '../../base/site-folder.ts'
import { readSiteConfig } from '../../documents/site-file.ts'
import { requireAdmin } from './administration.ts'
import { Membership } from './membership.ts'
import { issuePass } from './relay-pass.ts'
import { relayedAddresses } from './relays-file.ts'
import type { Roster } from './roster.ts'
import { sign, verify } from './signed-claims.ts'

export interface Invite {
  invite: string
  expiresAt: string
}

export interface InviteTerms {
  admin?: boolean
  expiresInSeconds?: number
}

export function checkSiteName(name: string): void {
  const problem = SiteName.safeParse(name).error?.issues[0]
  if (problem) throw new InputError(`${JSON.stringify(name)} will not do as a name: ${problem.message}`)
}

export async function createInvite(
  membership: Membership,
  folder: SiteFolder,
  config: SiteConfig,
  name: string,
  terms: InviteTerms = {},
): Promise<Invite> {
  checkSiteName(name)
  const { roster, self } = membership
  const { admin = false, expiresInSeconds = MEMBERSHIP_LIMITS.inviteMs / 1000 } = terms
  if (expiresInSeconds * 1000 > MEMBERSHIP_LIMITS.certificateMs) {
    throw new InputError('an invite lasts at most 365 days')
  }
  requireAdmin(membership, 'invite a site')
  requireFreeName(roster, name)
  if (roster.isFull) throw new ActionError(`the federation has admitted its ${MEMBERSHIP_LIMITS.sites} sites`)
  if (roster.chainOf(self.id).length + (admin ? 2 : 1) > MEMBERSHIP_LIMITS.chainLength) {
    throw new ActionError('too many admins lie between this site and the founder: ask an earlier admin for the invite')
  }
  const relayed = relayedAddresses(folder, config)
  const addresses = [...advertisedAddresses(config), ...relayed]
  if (addresses.length === 0) {
    throw new ActionError(
      'no site could redeem the invite, as this one only dials out and has met no relay: set `listen` in site.yaml or, if another member listens, run `peerbatch start` first',
    )
  }
  const expiresAtMs = Date.now() + expiresInSeconds * 1000
  const grant: Grant = {
    version: 1,
    kind: 'grant',
    federation: membership.federation,
    issuer: membership.key.id,
    serial: randomBytes(12).toString('base64url'),
    name,
    roles: admin ? ['site', 'admin'] : ['site'],
    issuedAt: new Date().toISOString(),
    expiresAt: new Date(expiresAtMs).toISOString(),
    addresses,
    pass: relayed.length > 0 ? issuePass(membership.key, 'site', expiresAtMs) : undefined,
  }
  return { invite: INVITE_PREFIX + (await sign(grant, membership.key)), expiresAt: grant.expiresAt }
}

function requireFreeName(roster: Roster, name: string): void {
  const holder = roster.holderOf(name)
  if (!holder || roster.isFree(name)) return
  if (roster.isOut(holder)) {
    throw new ActionError(`${name} was an admin site, whose name is never given again: choose another name`)
  }
  const fix = roster.isAdmin(holder) ? 'choose another name' : 'choose another name, or revoke that site'
  throw new ActionError(`the federation already has a site named ${name}: ${fix}`)
}

export async function inviteFromFolder(dir: string, name: string, terms?: InviteTerms): Promise<Invite> {
  const folder = siteFolder(dir)
  const config = readSiteConfig(folder)
  return createInvite(await Membership.load(folder), folder, config, name, terms)
}

/** Reads an invite as it comes out of a mail or a chat: perhaps wrapped, quoted or ending a sentence. */
export async function readInvite(text: string): Promise<{ signed: Signed; grant: Grant }> {
  const word = pastedWord(text).replace(/\.$/, '')
  if (!word.startsWith(INVITE_PREFIX)) {
    throw new InputError(
      /^pb\d+\./.test(word)
        ? 'this invite comes from a newer release: upgrade peerbatch'
        : `this is not an invite: give the whole word that \`peerbatch invite\` printed, from "${INVITE_PREFIX}" on`,
    )
  }
  const signed = word.slice(INVITE_PREFIX.length)
  const grant = Signed.safeParse(signed).success ? await verify(signed, Grant) : undefined
  if (!grant) throw new InputError('this invite was cut short or changed on its way: copy all of it again')
  return { signed, grant }
}
