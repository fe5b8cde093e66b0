/** The federation's sites. */
import { z } from 'zod'
import { SiteName } from '../ids.ts'
import { type Methods, Time } from './method.ts'

export const MEMBER_METHODS = {
  'peer.list': {
    summary: 'The other sites that this one knows.',
    access: 'user',
    params: z.strictObject({}),
    result: z.object({
      peers: z.array(
        z.object({
          name: z.string(),
          id: z.string(),
          connected: z.boolean(),
          via: z.string().nullable().describe('The site that relays the link, if one does'),
          addresses: z.array(z.string()),
          roundTripMs: z.number().nullable().describe('As last measured'),
          bytesPerSecondTo: z.number().nullable().describe('How fast files go there, once enough have gone to tell'),
          bytesPerSecondFrom: z.number().nullable().describe('How fast files come from there'),
        }),
      ),
    }),
  },
  'member.list': {
    summary: 'Every site that the federation has admitted, this one included.',
    access: 'user',
    params: z.strictObject({}),
    result: z.object({
      members: z.array(
        z.object({
          name: z.string(),
          id: z.string(),
          admin: z.boolean(),
          state: z.enum(['member', 'expired', 'left', 'revoked']),
          admittedBy: z.string().nullable().describe('null for the founder'),
          expiresAt: Time.nullable().describe('null for an admin, and for a site that is out'),
        }),
      ),
    }),
  },
  'member.invite': {
    summary: 'Make a single-use invite for a new site. Only an admin site can.',
    access: 'owner',
    params: z.strictObject({
      name: SiteName.describe("The site's name"),
      admin: z.boolean().optional().describe('The new site may itself invite, renew and revoke'),
      expiresInSeconds: z.number().positive().optional().describe('How long the invite can be used. Default: 7 days'),
    }),
    result: z.object({ invite: z.string(), expiresAt: Time }),
  },
  'member.revoke': {
    summary: 'Put a site out of the federation for good. Only an admin site can.',
    access: 'owner',
    params: z.strictObject({ name: SiteName.describe("The site's name") }),
    result: z.object({
      admitted: z.array(z.string()).describe('The members that it had admitted, which stay'),
      told: z.int().describe('How many connected sites the revocation was sent to'),
    }),
  },
  'member.renew': {
    summary: "Renew a site's certificate, even one that has expired. Only an admin site can.",
    access: 'owner',
    params: z.strictObject({ name: SiteName.describe("The site's name") }),
    result: z.object({ expiresAt: Time.nullable() }),
  },
  'site.leave': {
    summary: 'Take this site out of the federation for good. Answers once another site has confirmed it.',
    access: 'owner',
    params: z.strictObject({ force: z.boolean().optional().describe('Leave even as the last admin site') }),
    result: z.object({}),
  },
} as const satisfies Methods
