/** Where a home writes a task's outputs when the task ends. */
import { z } from 'zod'
import { LIMITS } from './limits.ts'
import { AbsolutePath, TaskPath } from './mounts.ts'
import { PlainText } from './notation.ts'

const Patterns = z.array(PlainText.min(1).max(LIMITS.pathLength)).max(LIMITS.outputPatterns)

export const DeliveryTarget = z.strictObject({
  from: TaskPath.default('.').describe(
    "A file or folder in the task's folder, or `.` for all. An output goes by the innermost entry that holds it",
  ),
  to: AbsolutePath.describe('The absolute path that it gets at home. Missing folders are made'),
  replace: z
    .boolean()
    .optional()
    .describe('Overwrite the files that are there. Otherwise they are moved to a hidden folder, and the job says so'),
  onlyNew: z
    .boolean()
    .optional()
    .describe('Change nothing that is there. The job names the outputs that this leaves out'),
  except: Patterns.optional().describe('Patterns, relative to `from`, for outputs that are left out too'),
  append: Patterns.optional().describe(
    'Patterns, relative to `from`, for files that tasks append to. Each adds its part to the file at home',
  ),
})
export type DeliveryTarget = z.infer<typeof DeliveryTarget>

export const Deliver = z
  .array(DeliveryTarget)
  .max(LIMITS.deliveryTargets)
  .refine(
    (targets) => new Set(targets.map(({ from }) => from)).size === targets.length,
    'two entries have the same from',
  )
