/** What users ask of their home. */
import type { JobId } from '../../protocols/ids.ts'
import type { Resources } from '../../protocols/job-spec.ts'
import { append } from '../effects.ts'
import type { Event } from '../events.ts'
import { changedCaps } from './caps.ts'
import { Job } from './job.ts'
import { hasEnded, type JobRecord, type StoredJob } from './records.ts'
import { recall } from './set-aside.ts'
import { type Home, keyOf } from './state.ts'
import { close, conclude, flightsOf, reopen } from './tasks.ts'

export function submit(home: Home, record: JobRecord): void {
  const job = new Job(record, home.experience)
  home.jobs.set(record.id, job)
  home.context.effects.write({ kind: 'job', record })
  home.note(job, { type: 'submitted', tasks: job.list.count })
  home.wake(job)
}

/** Untouched tasks are cancelled by the one flag, however many they are. */
export function cancel(home: Home, id: JobId): void {
  const job = home.jobs.get(id)
  if (!job || job.progress.cancelled) return
  const { counts } = job.progress
  if (job.unfinished === 0) return
  counts.pending -= job.untouched
  counts.cancelled += job.untouched
  job.progress.cancelled = true
  for (const task of [...job.tasks.values()]) {
    if (hasEnded(task.state)) continue
    task.reason = undefined
    conclude(home, job, task, 'cancelled', task.site)
  }
  home.changed.add(job)
}

export function retry(home: Home, stored: StoredJob, resources: Resources | undefined): void {
  const job = home.jobs.get(stored.record.id) ?? new Job(stored.record, home.experience, stored.progress)
  // New resources also go to tasks that are pending, perhaps for want of a site that fits the old ones.
  const resizes = job.progress.counts.pending > 0 && resources !== undefined
  if (job.progress.cancelled || (stored.tasks.length === 0 && !resizes && !job.progress.held)) return
  home.jobs.set(job.record.id, job)
  if (resources) {
    const { spec } = job.record
    job.record = { ...job.record, spec: { ...spec, resources: { ...spec.resources, ...resources } } }
    home.context.effects.write({ kind: 'job', record: job.record })
  }
  job.progress.held = job.progress.firstFailure = job.progress.endedMs = undefined
  for (const share of job.shares.values()) share.setbacks = 0
  for (const task of stored.tasks) reopen(home, job, job.tasks.get(task.task) ?? task)
  home.note(job, { type: 'retried', tasks: stored.tasks.length })
  home.wake(job)
}

export function update(home: Home, event: Event & { type: 'update' }): void {
  const { job: id, deadlineMs, budgetUsd, goal, siteCaps } = event
  const job = home.jobs.get(id)
  if (!job || job.unfinished === 0) return
  const { tenancy } = job.shape
  const { record } = job
  if (deadlineMs !== undefined) record.deadlineMs = deadlineMs ?? undefined
  if (budgetUsd !== undefined) record.spec = { ...record.spec, budgetUsd }
  if (goal) record.spec = { ...record.spec, goal }
  if (siteCaps) record.spec = { ...record.spec, siteCaps: changedCaps(record.spec.siteCaps, siteCaps) }
  home.context.effects.write({ kind: 'job', record })
  const deadlineInMs = deadlineMs && deadlineMs - home.context.nowMs
  home.note(job, { type: 'updated', deadlineInMs, budgetUsd, goal, siteCaps })
  if (siteCaps) home.wake(job)
  // Tasks that are queued carry the old word on whether they may use instances.
  if (job.shape.tenancy !== tenancy) for (const share of job.shares.values()) recall(home, job, share)
}

/** For a job that has ended. It is in memory only if hosts have yet to confirm a cancel. */
export function remove(home: Home, id: JobId): void {
  const job = home.jobs.get(id)
  for (const task of job?.tasks.values() ?? []) {
    for (const flight of flightsOf(home, task)) {
      close(home, flight)
      append(home.settled, flight.attempt.host.id, keyOf(flight))
    }
  }
  if (job) home.changed.delete(job)
  home.jobs.delete(id)
  home.context.effects.write({ kind: 'delete-job', record: { id } })
}
