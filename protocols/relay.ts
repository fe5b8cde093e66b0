/**
 * Relays. A member joins a caller to a site that it is directly connected to, and copies bytes between the two. What
 * they say is an ordinary connection, with its own Noise and handshake, so the relay can neither read nor forge it.
 * Each stream starts with a head, one line of JSON.
 * libp2p's own circuit relay would not do: it needs a connection to the relay, which only members get.
 */
import { z } from 'zod'
import { SiteId, SiteName } from './ids.ts'

/** From a member to a relay: a `RelayRequest`, answered by a `RelayAnswer`. */
export const RELAY_PROTOCOL = '/peerbatch/relay/1'
/** From a relay to the site that is called: an `Arrival`, which has no answer. */
export const RELAYED_PROTOCOL = '/peerbatch/relayed/1'
/**
 * Workers and invited sites are no members, and ask in HTTP on the relay's `listen` port. `GET /relay/PASS` is answered
 * by 101 and becomes the connection. With BUNDLE_PATH after it, it is answered by the site's port for workers.
 */
export const RELAY_PATH = '/relay/'

export const RELAY_LIMITS = {
  headBytes: 4_096,
  headMs: 15_000,
  /** Callers that have connected to the port and not yet said what they want. */
  silentCallers: 1_024,
  /** Through one relay. Each worker of a site is one. */
  connectionsToSite: 512,
  connectionsFromMember: 128,
  /** How many relays a site names, and how many of their addresses. */
  relays: 3,
  addresses: 8,
} as const

/** `site` leads to the handshake of members, and `workers` to the port for workers. */
export const Door = z.enum(['site', 'workers'])
export type Door = z.infer<typeof Door>

/**
 * `SITE.DOOR.EXPIRY.SIGNATURE`: a site's leave to bring the bearer to one of its doors, where the bearer still needs
 * its invite or ticket. The expiry is in seconds since 1970, or 0 for none. A pass crosses the network unencrypted,
 * which is safe, as it gives only what an open port would.
 */
export const Pass = z
  .string()
  .max(256)
  .regex(/^\w+\.\w+\.\d+\.[\w-]+$/)
export type Pass = z.infer<typeof Pass>

export const RelayRequest = z.object({ to: SiteId })
export type RelayRequest = z.infer<typeof RelayRequest>

export const RelayAnswer = z.object({ type: z.enum(['joined', 'not-connected', 'busy']).catch('busy') })
export type RelayAnswer = z.infer<typeof RelayAnswer>

/** `from` is absent for the bearer of a pass. */
export const Arrival = z.object({ door: Door, from: SiteId.optional() })
export type Arrival = z.infer<typeof Arrival>

/** relays.json, at a site that only dials out. */
export const RelaysFile = z.object({
  version: z.literal(1),
  relays: z.array(z.object({ id: SiteId, name: SiteName, addresses: z.array(z.string()) })),
})
export type RelaysFile = z.infer<typeof RelaysFile>
