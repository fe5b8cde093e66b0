/** Stopping and starting to lend. */
import { z } from 'zod'
import { Count, type Methods } from './method.ts'

export const LENDING_METHODS = {
  'site.drain': {
    summary: 'Take no guests until site.resume, across restarts too. Those that wait are sent home.',
    access: 'owner',
    params: z.strictObject({
      now: z.boolean().default(false).describe('End the running ones too. They start afresh elsewhere.'),
    }),
    result: z.object({ queued: Count, running: Count }).describe("The guests' tasks that were here"),
  },
  'site.resume': {
    summary: 'Lend again, as site.yaml allows.',
    access: 'owner',
    params: z.strictObject({}),
    result: z.object({ lends: z.boolean().describe('False if the site lends to nobody anyway') }),
  },
} as const satisfies Methods
