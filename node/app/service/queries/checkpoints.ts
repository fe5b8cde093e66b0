/** The checkpoints that a job's unfinished tasks would resume from. */

import { specOfStep } from '../../../../protocols/job-parts.ts'
import type { CheckpointStatus } from '../../../../protocols/rpc/tasks.ts'
import type { Result } from '../../../../protocols/rpc.ts'
import { isFile } from '../../../../protocols/tree.ts'
import { hasEnded, type StoredCheckpoint } from '../../../../src/model/records/home.ts'
import { isoTime, noSuchJob, type OfJob, type QueryComponents } from '../lookup.ts'
import { groupsOf, nameIn } from './task-groups.ts'

const TASKS = { read: 1_000, listed: 100 }

export function checkpoints(site: QueryComponents, { jobId }: OfJob): Result<'job.checkpoints'> {
  const spec = site.storage.jobs.recentSpec(jobId) ?? noSuchJob(site, jobId)
  const groups = groupsOf(site, jobId).filter(({ stage }) => (stage ? specOfStep(spec, stage.step) : spec).checkpoint)
  if (groups.length === 0) return { tasks: [] }
  const started = site.storage.jobs
    .liveTasks(jobId, TASKS.read)
    .filter((task) => task.started > 0 && !hasEnded(task.state))
  const tasks = groups.flatMap((group) =>
    started
      .filter(({ job }) => job === group.id)
      .map(({ task, started, checkpoint }) => ({
        ...nameIn(group, task),
        attempts: started,
        checkpoint: checkpointStatus(checkpoint),
      })),
  )
  return { tasks: tasks.slice(0, TASKS.listed) }
}

export function checkpointStatus(checkpoint: StoredCheckpoint | undefined): CheckpointStatus | null {
  if (!checkpoint) return null
  const { tree, atMs, site, attempt } = checkpoint
  const files = tree.filter(isFile)
  const sizeBytes = files.reduce((sum, file) => sum + file.sizeBytes, 0)
  return { savedAt: isoTime(atMs), sizeBytes, files: files.length, site, attempt }
}
