/** What a method declares, and the fields that many share. */
import { z } from 'zod'
import { JobId } from '../ids.ts'
import { LIMITS } from '../limits.ts'

interface Declaration {
  summary: string
  /** Who may call it: every user of the site, or its owner alone. */
  access: 'user' | 'owner'
  /** Whether a call goes into the audit log: by default, those only the owner may make. Jobs have their service's rule. */
  audited?: boolean
  params: z.ZodObject
  result: z.ZodType
}
export type Methods = Record<string, Declaration>

export const Count = z.int().nonnegative()
export const Time = z.iso.datetime()
export const Cursor = z
  .string()
  .max(LIMITS.nameLength)
  .nullish()
  .describe('The `nextCursor` of the page before, which is null on the last page')
export const NextCursor = z.string().nullable().describe('null on the last page')
export const PageSize = z
  .int()
  .positive()
  .max(LIMITS.tasksPerPage)
  .default(1_000)
  .describe('The most entries in a page')
export const Remarks = z.array(z.string()).describe('What may not turn out as asked, in words')
export const History = z.array(z.object({ at: Time, type: z.string(), text: z.string() }))
export const ofJob = z.strictObject({ jobId: JobId.describe('The id that `job.submit` returned') })

export const State = z.enum(['pending', 'queued', 'running', 'succeeded', 'failed', 'cancelled'])
export type State = z.infer<typeof State>
