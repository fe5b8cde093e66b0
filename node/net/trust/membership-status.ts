/** The state of each site's membership, and the warnings about this site's own. */
import { MEMBERSHIP_LIMITS } from '../../../protocols/membership.ts'
import type { Result } from '../../../protocols/rpc.ts'
import type { Membership } from './membership.ts'

export function listMembers(membership: Membership): Result<'member.list'>['members'] {
  const { roster } = membership
  return roster.certificates
    .map(({ subject: id, name, roles, issuer }) => {
      const out = roster.revocationOf(id)?.issuer === id ? ('left' as const) : ('revoked' as const)
      const inside = membership.hasLapsed(id) ? ('expired' as const) : ('member' as const)
      return {
        id,
        name,
        admin: roles.includes('admin'),
        state: roster.isOut(id) ? out : inside,
        admittedBy: issuer === id ? null : (roster.certificateOf(issuer)?.name ?? null),
        expiresAt: roster.isOut(id) ? null : (roster.termOf(id)?.expiresAt ?? null),
      }
    })
    .sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }))
}

export function explainWhyOut({ roster, self }: Membership): string {
  const { issuer } = roster.revocationOf(self.id) ?? {}
  const revoked = issuer
    ? `was revoked by ${roster.certificateOf(issuer)?.name ?? 'the founder'}`
    : 'was admitted by an admin that had been revoked'
  const what = issuer === self.id ? 'has left the federation' : revoked
  return `this site ${what}, and runs only its own jobs: to join again, run \`peerbatch init --join\` with a new invite and folder`
}

export function expiryWarning({ roster, self }: Membership): string | undefined {
  const { expiresAt } = roster.termOf(self.id) ?? {}
  if (!expiresAt || Date.parse(expiresAt) - Date.now() > 2 * MEMBERSHIP_LIMITS.renewAfterMs) return undefined
  return `no admin site has renewed this site's certificate, whose last day is ${expiresAt.slice(0, 10)}: ask an admin to run \`peerbatch renew ${self.name}\``
}
