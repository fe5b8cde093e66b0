/** Who uses the site, who has used it, and who did what. */
import { z } from 'zod'
import { LIMITS } from '../limits.ts'
import { Count, Cursor, type Methods, NextCursor, PageSize, Time } from './method.ts'

const Moment = z.iso.datetime({ offset: true, error: 'expected a time with its zone, as in 2027-03-01T00:00:00Z' })
const Name = z.string().max(LIMITS.nameLength)
const Selection = z.strictObject({
  since: Moment.optional().describe('A time with its zone, at which the period starts'),
  until: Moment.optional().describe('Likewise, its end'),
  site: Name.optional().describe('Only this site'),
  user: Name.optional().describe('Only this user'),
})

export const UsageKind = z.enum(['home', 'lent', 'borrowed', 'bought'])
export type UsageKind = z.infer<typeof UsageKind>

export const UsageRow = z.object({
  kind: UsageKind,
  site: z.string().describe('The site that was lent to or borrowed from, else this one'),
  user: z.string().describe("For what was lent, a name that the guest's site gave; else a user of this site"),
  cpuHours: z.number(),
  gpuHours: z.number(),
  attempts: Count.describe('Those that ended in the period'),
})
export type UsageRow = z.infer<typeof UsageRow>

export const GuestJob = z.object({
  site: z.string(),
  user: z.string(),
  jobId: z.string(),
  queued: Count,
  running: Count,
  cpus: Count.describe('In use now, as are gpus'),
  gpus: Count,
  acceptedAt: Time.describe('Of the oldest tasks that are still here'),
  program: z.string().describe('The start of its command or script'),
})
export type GuestJob = z.infer<typeof GuestJob>

export const AuditEntry = z.object({
  at: Time,
  site: z.string().nullable().describe("A guest's home; null for this site's own users"),
  user: z.string(),
  action: z.string().describe("A method's name, guest.run, batch.submit or site.start"),
  details: z.record(z.string(), z.unknown()),
})
export type AuditEntry = z.infer<typeof AuditEntry>

export const USAGE_METHODS = {
  'site.usage': {
    summary: 'What ended attempts used in the UTC hours that the period touches. A user sees only their own.',
    access: 'user',
    params: Selection,
    result: z.object({ usage: z.array(UsageRow), cpuHours: z.record(UsageKind, z.number()).describe('In all') }),
  },
  'guest.list': {
    summary: "Other sites' jobs that have tasks waiting or running here, and who is barred.",
    access: 'owner',
    audited: false,
    params: z.strictObject({}),
    result: z.object({
      jobs: z.array(GuestJob),
      barred: z.array(z.object({ site: z.string(), user: z.string().nullable() })),
      stopped: z
        .array(z.object({ site: z.string(), user: z.string().nullable(), jobId: z.string() }))
        .describe('The jobs that guest.stop has shut out, oldest first'),
      drained: z.enum(['guests', 'all']).nullable().describe('Whose tasks site.drain keeps from starting'),
      lends: z.boolean().describe('False while the site is drained, or if site.yaml lends to nobody'),
    }),
  },
  'audit.list': {
    summary: 'The audit log, oldest first. A page may be short or empty before the last.',
    access: 'owner',
    audited: false,
    params: Selection.extend({ action: Name.optional().describe('Only this action'), limit: PageSize, cursor: Cursor }),
    result: z.object({ entries: z.array(AuditEntry), nextCursor: NextCursor }),
  },
} as const satisfies Methods
