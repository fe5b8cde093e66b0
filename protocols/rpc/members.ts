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
        z.object({ name: z.string(), id: z.string(), connected: z.boolean(), addresses: z.array(z.string()) }),
      ),
    }),
  },
  'site.invite': {
    summary: 'Make a single-use invite for a new site. Only an admin site can.',
    access: 'owner',
    params: z.strictObject({ name: SiteName }),
    result: z.object({ invite: z.string(), expiresAt: Time }),
  },
} as const satisfies Methods
