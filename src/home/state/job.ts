/** The kinds of work at a home. Users submit plain jobs and workflows. Plain jobs and stages are what gets placed. */

import { needsOf } from '../../model/jobs/needed-capabilities.ts'
import type { ReadOnly } from '../../model/read-only.ts'
import type { StageQueue } from './stage-queue.ts'
import { TaskSet } from './task-set.ts'
import type { StageJob, Workflow } from './workflow.ts'

export type Job = PlainJob | StageJob
export type Submitted = PlainJob | Workflow

/** A job without steps. */
export class PlainJob extends TaskSet {
  readonly kind = 'plain'
  readonly submitted: PlainJob = this
  protected readonly specNeeds = needsOf(this.record.spec)
}

export type JobView = ReadOnly<Job>
export type WorkflowQueue = StageQueue<StageJob>

/** The name of a stage's step. A plain job has none. */
export function stepOf(job: JobView): string | undefined {
  return job.kind === 'stage' ? job.stage.step : undefined
}
