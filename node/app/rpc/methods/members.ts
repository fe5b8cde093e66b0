/** The methods of protocols/rpc/members.ts. */
import type { MEMBER_METHODS } from '../../../../protocols/rpc/members.ts'
import type { Overlay } from '../../../net/overlay/overlay.ts'
import { renew, revoke } from '../../../net/trust/administration.ts'
import { listMembers } from '../../../net/trust/membership-status.ts'
import type { Handlers } from '../json-rpc.ts'

export function memberHandlers(overlay: Overlay): Pick<Handlers, keyof typeof MEMBER_METHODS> {
  const { membership } = overlay
  return {
    'peer.list': () => ({
      peers: overlay.peers().map(({ measures, ...peer }) => ({
        ...peer,
        roundTripMs: measures.roundTripMs ?? null,
        bytesPerSecondTo: perSecond(measures.bytesPerMsTo),
        bytesPerSecondFrom: perSecond(measures.bytesPerMsFrom),
      })),
    }),
    'member.list': () => ({ members: listMembers(membership) }),
    'member.invite': ({ name, ...terms }) => overlay.invite(name, terms),
    'member.revoke': async ({ name }) => {
      const admitted = await revoke(membership, name)
      return { admitted, told: overlay.peers().filter((peer) => peer.connected).length }
    },
    'member.renew': async ({ name }) => ({ expiresAt: (await renew(membership, name)) ?? null }),
    'site.leave': async ({ force = false }) => {
      await overlay.leave(force)
      return {}
    },
  }
}

export function perSecond(bytesPerMs: number | undefined): number | null {
  return bytesPerMs === undefined ? null : Math.round(1000 * bytesPerMs)
}
