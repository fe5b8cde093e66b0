/**
 * The job spec. `JobSpec` reads every spelling that users may write and yields the canonical form,
 * which it also accepts unchanged.
 */
import type { z } from 'zod'
import { conflictsOf } from './job-conflicts.ts'
import { JobFields } from './job-fields.ts'

const CONFLICTS_TOLD = 100

export function checkConflicts(spec: JobFields, context: z.RefinementCtx): void {
  for (const [path, message] of conflictsOf(spec)) {
    context.addIssue({ code: 'custom', path, message })
    if (context.issues.length >= CONFLICTS_TOLD) return
  }
}

export const JobSpec = JobFields.superRefine(checkConflicts)
export type JobSpec = JobFields
/** A spec in any spelling. */
export type JobSpecInput = z.input<typeof JobSpec>
