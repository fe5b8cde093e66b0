/**
 * Who belongs to a federation: the roster's statements, invites, the handshake on every connection, and membership.json.
 *
 * What was once signed or stored stays readable. Readers ignore unknown fields and roles, and pass signed text on
 * untouched. A field that an older reader must not ignore needs a new `version`, which that reader refuses.
 */

import { z } from 'zod'
import { boundedList } from './bounded-collections.ts'
import { Capabilities } from './capabilities.ts'
import { SiteId, SiteName } from './ids.ts'
import { LIMITS } from './limits.ts'
import { Pass } from './relay.ts'

/** Noise, then one `Greeting` from the dialler and one `Answer`, each as length-prefixed JSON. */
export const HANDSHAKE_PROTOCOL = '/peerbatch/noise/1'
export const INVITE_PREFIX = 'pb1.'

const DAY_MS = 86_400_000

export const MEMBERSHIP_LIMITS = {
  handshakeBytes: 64 * 1024,
  handshakeMs: 30_000,
  chainLength: 8,
  addresses: 16,
  /** All that were ever admitted. */
  sites: 10_000,
  /** Room for the revocation of an admin that admitted and revoked every site. */
  statementLength: 1024 * 1024,
  inviteMs: 7 * DAY_MS,
  certificateMs: 365 * DAY_MS,
  renewAfterMs: 30 * DAY_MS,
} as const

const Time = z.iso.datetime()
/** Multiaddrs without the peer id. A reader skips those that it cannot dial. */
const Addresses = z.array(z.string().max(512)).max(MEMBERSHIP_LIMITS.addresses)
/** `site` takes part in scheduling; `admin` may admit, renew and revoke others. */
const Roles = z.array(z.string().max(64)).max(16)

/** `CLAIMS.SIGNATURE` in base64url. The claims are JSON, and the issuer's peer id holds the key that signed them. */
export const Signed = z
  .string()
  .max(MEMBERSHIP_LIMITS.statementLength)
  .regex(/^[\w-]+\.[\w-]+$/)
export type Signed = z.infer<typeof Signed>

export const Claims = z.object({
  version: z.literal(1),
  /** The root of trust: the founder's peer id. */
  federation: SiteId,
  issuer: SiteId,
})
export type Claims = z.infer<typeof Claims>

/** Binds a peer id to a site name. An admin's does not expire. */
export const Certificate = Claims.extend({
  kind: z.literal('certificate'),
  subject: SiteId,
  name: SiteName,
  roles: Roles,
  issuedAt: Time,
  expiresAt: Time.optional(),
})
export type Certificate = z.infer<typeof Certificate>

/** Extends a certificate. Any admin may issue it. */
export const Renewal = Claims.extend({ kind: z.literal('renewal'), subject: SiteId, issuedAt: Time, expiresAt: Time })
export type Renewal = z.infer<typeof Renewal>

/** Puts a site out for good. Its issuer is an admin, or the site itself. */
export const Revocation = Claims.extend({
  kind: z.literal('revocation'),
  subject: SiteId,
  issuedAt: Time,
  /** The fingerprints of the subject's own statements that stay in force. Any others are void. */
  upholds: boundedList(z.string().max(64), 2 * MEMBERSHIP_LIMITS.sites),
})
export type Revocation = z.infer<typeof Revocation>

export const Statement = z.discriminatedUnion('kind', [Certificate, Renewal, Revocation])
export type Statement = z.infer<typeof Statement>

/** Travels among the peer messages. The first on each link has the sender's `digest`. */
export const RosterMessage = z.object({
  type: z.literal('roster'),
  digest: z.string().max(64).optional(),
  statements: boundedList(Signed, LIMITS.attemptsPerMessage),
})
export type RosterMessage = z.infer<typeof RosterMessage>

/** One statement, after the certificates that its issuer rests on. */
const Evidence = z.array(Signed).max(MEMBERSHIP_LIMITS.chainLength + 1)

/** Signed certificates: the holder's, then its issuer's, and so on up to one that the root issued. */
export const Chain = z.array(Signed).min(1).max(MEMBERSHIP_LIMITS.chainLength)
export type Chain = z.infer<typeof Chain>

/** The right to one certificate, redeemed at the issuer. An invite is `INVITE_PREFIX` and a signed grant. */
export const Grant = Claims.extend({
  kind: z.literal('grant'),
  serial: z.string().min(1).max(64),
  name: SiteName,
  roles: Roles,
  issuedAt: Time,
  expiresAt: Time,
  addresses: Addresses,
  /** For addresses that lead through a relay. */
  pass: Pass.optional(),
})
export type Grant = z.infer<typeof Grant>

export const Hello = z.object({
  type: z.literal('hello'),
  chain: Chain,
  renewal: Evidence.optional(),
  /** Random for each start of the node. A new value means that the sender's older connections are dead. */
  boot: z.string().max(64),
  addresses: Addresses,
  capabilities: Capabilities.optional(),
  /** From a site that does not isolate its guests. Nodes that see the same files have the same value. */
  files: z.string().max(64).optional(),
})
export type Hello = z.infer<typeof Hello>

/** Answered by `admitted` or `refused`; either way the connection then ends. */
const Join = z.object({ type: z.literal('join'), grant: Signed })

const Admitted = z.object({ type: z.literal('admitted'), chain: Chain })

const Refused = z.object({
  type: z.literal('refused'),
  /** Only `unavailable` is worth another try. */
  reason: z.enum(['not-a-member', 'invalid', 'expired', 'used', 'name-taken', 'unavailable']).catch('unavailable'),
  /** Shows a site that it is out. */
  revocation: Evidence.optional(),
})
export type RefusalReason = z.infer<typeof Refused>['reason']

export const Greeting = z.discriminatedUnion('type', [Hello, Join])
export type Greeting = z.infer<typeof Greeting>

export const Answer = z.discriminatedUnion('type', [Hello, Admitted, Refused])
export type Answer = z.infer<typeof Answer>

/** membership.json. Unknown fields survive a rewrite. */
export const MembershipFile = z
  .looseObject({
    version: z.literal(1),
    federation: SiteId,
    name: SiteName,
    chain: Chain.optional(),
    /** Kept until it is redeemed. */
    grant: Signed.optional(),
    inviter: z.looseObject({ id: SiteId, addresses: Addresses }).optional(),
    /** In the order in which they were taken. */
    roster: z.array(Signed).default([]),
    /** The grants redeemed at this site. */
    admitted: z.array(z.looseObject({ serial: z.string(), id: SiteId, name: SiteName, at: Time })),
  })
  .refine((file) => file.chain !== undefined || file.grant !== undefined, 'expected a chain or a grant')
export type MembershipFile = z.infer<typeof MembershipFile>
