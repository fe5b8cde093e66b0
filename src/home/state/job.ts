/** The kinds of work at a home. Users submit plain jobs and workflows. Plain jobs and stages are what gets placed. */

import type { JobId } from '../../../protocols/ids.ts'
import { needsOf } from '../../model/jobs/needed-capabilities.ts'
import { TaskList } from '../../model/jobs/parameters.ts'
import type { ReadOnly } from '../../model/read-only.ts'
import type { StageQueue } from './stage-queue.ts'
import { TaskNeeds } from './task-needs.ts'
import { TaskSet } from './task-set.ts'
import type { StageJob, Workflow } from './workflow.ts'

export type Job = PlainJob | StageJob
export type Submitted = PlainJob | Workflow

const NONE_FOLLOWED: ReadonlyMap<JobId, TaskList> = new Map()

/** A job without steps. */
export class PlainJob extends TaskSet {
  readonly kind = 'plain'
  readonly submitted: PlainJob = this
  protected readonly specNeeds = needsOf(this.record.spec)
  /** The tasks of the arrays that it comes after task by task. See following-arrays.ts. */
  readonly followed: ReadonlyMap<JobId, TaskList> = this.record.followed
    ? new Map(this.record.followed.map(([job, array]) => [job, new TaskList({ array })]))
    : NONE_FOLLOWED
  readonly taskNeeds = this.record.followed && new TaskNeeds()
  /** Whether tasks of those arrays are being read from disk. */
  isReading = false

  /** Tasks that follow others get their records as those do, and not as they are placed. */
  override get untouched(): number {
    return this.progress.following ? 0 : super.untouched
  }

  override get unready(): number {
    const { awaiting, following, counts } = this.progress
    return following && !awaiting ? counts.pending - this.waiting.size : super.unready
  }
}

export type JobView = ReadOnly<Job>
export type WorkflowQueue = StageQueue<StageJob>

/** The name of a stage's step. A plain job has none. */
export function stepOf(job: JobView): string | undefined {
  return job.kind === 'stage' ? job.stage.step : undefined
}
