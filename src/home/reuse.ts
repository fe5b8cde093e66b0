/** Gives a new job's tasks the results of an earlier job's. They are copied, so that either job can be deleted alone. */
import { jobOf } from '../../protocols/ids.ts'
import type { Stage } from '../model/jobs/stages.ts'
import type { ReusedTasks } from '../model/records/home.ts'
import { addUsage } from '../model/records/usage-totals.ts'
import type { Home } from './state/home.ts'
import type { Submitted } from './state/job.ts'
import { conclude, refresh } from './state/task-states.ts'
import { open } from './workflow/open-stages.ts'

/** Tasks get their records in order, so those in between get theirs now, and wait. */
export function takeOver(home: Home, submitted: Submitted, { stage = 0, files, tasks }: ReusedTasks): void {
  const job = submitted.kind === 'plain' ? submitted : open(home, submitted, submitted.stages[stage] as Stage, files)
  const taskNeeds = job.kind === 'stage' ? job.taskNeeds : undefined
  for (const [position, { task: earlier, results }] of tasks) {
    while (job.progress.untouchedFrom < position) {
      const between = job.touchNext()
      taskNeeds?.await(between)
      refresh(home, job, between)
    }
    const task = job.touchNext()
    conclude(home, job, task, 'succeeded', undefined)
    // The site is named only now, so that it is not credited with work on this job.
    const { site, started, exitCode, decidedBy, startedMs, endedMs, ranMs, usage } = earlier
    Object.assign(task, { site, started, exitCode, decidedBy, startedMs, endedMs, ranMs, usage })
    task.reusedFrom = earlier.reusedFrom ?? jobOf(earlier.job)
    task.results = results.length
    job.progress.ranMs += (ranMs ?? 0) / job.sizeOf(position)
    for (const result of results) {
      home.context.effects.write({
        kind: 'result',
        record: { ...result, job: task.job, task: position, startedMs: undefined },
      })
      addUsage(job.progress, result)
    }
  }
}
