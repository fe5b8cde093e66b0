/** Stopping and starting to lend. */
import { z } from 'zod'
import { LIMITS } from '../limits.ts'
import { Count, type Methods } from './method.ts'

const Name = z.string().min(1).max(LIMITS.nameLength)
const Now = z.boolean().default(false).describe('End the running ones too. They start afresh elsewhere')
const Party = z.strictObject({
  site: Name.describe("The guest's site"),
  user: Name.optional().describe('Only this one of its users'),
})
const Tasks = z.object({ queued: Count, running: Count }).describe("The guests' tasks that were here")

export const LENDING_METHODS = {
  'site.drain': {
    summary: 'Take no guests until site.resume, across restarts too. Those that wait are sent home.',
    access: 'owner',
    params: z.strictObject({
      now: Now,
      all: z.boolean().optional().describe("Treat the site's own tasks as guests, and rent nothing"),
    }),
    result: Tasks,
  },
  'site.resume': {
    summary: 'Lend again, as site.yaml allows.',
    access: 'owner',
    params: z.strictObject({}),
    result: z.object({ lends: z.boolean().describe('False if the site lends to nobody anyway') }),
  },
  'guest.stop': {
    summary: "End a guest job's tasks here, and take no more of them. They start afresh elsewhere.",
    access: 'owner',
    params: z.strictObject({ guestJobId: Name.describe('A jobId from guest.list') }),
    result: Tasks,
  },
  'guest.bar': {
    summary: 'Take no tasks of a site, or of one of its users, until guest.allow. Those that wait are sent home.',
    access: 'owner',
    params: Party.extend({ now: Now }),
    result: Tasks,
  },
  'guest.allow': {
    summary: 'Lift the bars on a site and its users, or on one user, and take their stopped jobs again.',
    access: 'owner',
    params: Party,
    result: z.object({ lifted: Count }),
  },
} as const satisfies Methods
