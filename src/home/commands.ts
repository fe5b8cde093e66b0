/** What users ask of their home. */

import { SAME_FILES } from '../../protocols/capabilities.ts'
import type { JobId } from '../../protocols/ids.ts'
import type { Neighbours } from '../context/neighbours.ts'
import { append } from '../model/collections/multimap.ts'
import type { Event } from '../model/events.ts'
import { withResources } from '../model/jobs/batch-script.ts'
import { changedCaps } from '../model/jobs/placement-change.ts'
import type { JobEvent } from '../model/records/history.ts'
import type { EarlierJob, ReusedTasks } from '../model/records/home.ts'
import { freshProgress, hasEnded, type JobProgress, type JobRecord, type StoredJob } from '../model/records/home.ts'
import { awaitJobs, followAgain, noteFollowed, type Unmet } from './job-dependencies.ts'
import { recall } from './placement/failing-hosts.ts'
import { reconsiderSites, relocated } from './placement/retry-sites.ts'
import { beginSearch } from './placement/search.ts'
import { takeOver } from './reuse.ts'
import type { Home } from './state/home.ts'
import { keyOf } from './state/host-link.ts'
import { type Job, PlainJob, type Submitted } from './state/job.ts'
import { attemptsOfTask, close, conclude, reopen } from './state/task-states.ts'
import { cancelUnopened, loadWorkflow, retryWorkflow } from './workflow/commands.ts'

export function submit(home: Home, record: JobRecord, earlier: EarlierJob[] = [], reused: ReusedTasks[] = []): void {
  noteFollowed(record, earlier)
  const job = load(home, record)
  home.context.effects.write({ kind: 'job', record })
  home.note(job, { type: 'submitted', tasks: job.unfinished })
  for (const happening of keptAtHome(record, home.context.neighbours)) home.note(job, happening)
  for (const tasks of reused) takeOver(home, job, tasks)
  if (job.kind === 'plain' && job.unfinished > 0) beginSearch(home, job)
  cancelUnmet(home, awaitJobs(home, job, earlier))
}

function load(home: Home, record: JobRecord, progress?: JobProgress): Submitted {
  if (record.spec.steps) return loadWorkflow(home, { record, progress })
  const job = new PlainJob(record, home.runTimes, progress)
  home.jobs.set(record.id, job)
  return job
}

function keptAtHome({ homePath, homePathsOfSteps = [] }: JobRecord, neighbours: Neighbours): JobEvent[] {
  const kept = homePath ? [{ path: homePath }] : homePathsOfSteps.map(([step, path]) => ({ step, path }))
  if (kept.length === 0) return []
  const isShared = neighbours.permittedBy({ needs: [SAME_FILES] }).length > 0
  return kept.map((what) => ({ type: 'kept-at-home', ...what, isShared }))
}

export function cancel(home: Home, id: JobId): void {
  const workflow = home.workflows.get(id)
  const jobs = home.jobsOf(id).filter((job) => !job.progress.cancelled && job.unfinished > 0)
  if (workflow && !workflow.progress.cancelled && workflow.unfinished > 0) cancelUnopened(home, workflow)
  for (const job of jobs) cancelTasks(home, job)
}

/** Untouched tasks are cancelled by the one flag, however many they are. */
function cancelTasks(home: Home, job: Job): void {
  const { counts, untouchedFrom } = job.progress
  counts.pending -= job.list.count - untouchedFrom
  counts.cancelled += job.list.count - untouchedFrom
  job.progress.cancelled = true
  for (const task of [...job.tasks.values()]) {
    if (hasEnded(task.state)) continue
    task.reason = undefined
    conclude(home, job, task, 'cancelled', task.site)
  }
  home.changed.add(job)
}

export function cancelUnmet(home: Home, unmet: Unmet): void {
  for (const [job, reason] of unmet) {
    job.progress.unmet = reason
    home.note(job, { type: 'unmet', reason })
    cancel(home, job.record.id)
  }
}

/** Has a job wait again that was cancelled for want of another. None of its tasks has been touched. */
function awaitAgain(home: Home, { record, progress }: StoredJob, earlier: EarlierJob[]): void {
  const { counts, stages, historyLength } = progress
  const job = load(home, record, { ...freshProgress(record.id, counts.cancelled), stages, historyLength })
  home.note(job, { type: 'retried', tasks: counts.cancelled })
  cancelUnmet(home, awaitJobs(home, job, earlier))
}

export function retry(home: Home, event: Event & { type: 'retry' }): void {
  const { job: stored, resources, placement, earlier = [] } = event
  if (stored.progress.unmet) {
    if (home.submitted(stored.record.id)) return
    return awaitAgain(home, { ...stored, record: amended(home, event) }, earlier)
  }
  if (stored.record.spec.steps) return retryWorkflow(home, event)
  const job = home.jobs.get(stored.record.id) ?? new PlainJob(stored.record, home.runTimes, stored.progress)
  // The changes also go to tasks that are pending, perhaps for want of a site that would do before.
  const changesPending = (resources && job.progress.counts.pending > 0) || (placement && job.unfinished > 0)
  if (job.progress.cancelled || (stored.tasks.length === 0 && !changesPending && !job.progress.held)) return
  home.jobs.set(job.record.id, job)
  if (!event.continues) job.record = amended(home, event)
  const { startedMs, endedMs } = job.progress
  if (startedMs !== undefined && endedMs !== undefined)
    job.progress.startedMs = startedMs + home.context.nowMs - endedMs
  job.progress.held = job.progress.firstFailure = job.progress.endedMs = undefined
  reconsiderSites(home, job, placement)
  if (job.kind === 'plain') followAgain(home, job, earlier)
  const { failed, cancelled } = job.progress.counts
  for (const task of stored.tasks) reopen(home, job, job.tasks.get(task.task) ?? task)
  if (!event.continues) home.note(job, { type: 'retried', tasks: failed + cancelled })
  home.wake(job)
}

function amended(home: Home, { job: stored, resources, placement }: Event & { type: 'retry' }): JobRecord {
  if (!resources && !placement) return stored.record
  const moved = placement ? relocated(stored, placement, home.context.self.name) : stored.record
  const record = resources ? { ...moved, spec: withResources(moved.spec, resources) } : moved
  home.context.effects.write({ kind: 'job', record })
  return record
}

export function update(home: Home, event: Event & { type: 'update' }): void {
  const { job: id, deadlineMs, budgetUsd, goal, siteCaps } = event
  const job = home.submitted(id)
  if (!job || job.unfinished === 0) return
  const tenancies = new Map(home.jobsOf(id).map((each) => [each, each.shape.tenancy]))
  const { record } = job
  if (deadlineMs !== undefined) record.deadlineMs = deadlineMs ?? undefined
  if (budgetUsd !== undefined) record.spec = { ...record.spec, budgetUsd }
  if (goal) record.spec = { ...record.spec, goal }
  if (siteCaps) record.spec = { ...record.spec, siteCaps: changedCaps(record.spec.siteCaps, siteCaps) }
  home.context.effects.write({ kind: 'job', record })
  const deadlineInMs = deadlineMs && deadlineMs - home.context.nowMs
  home.note(job, { type: 'updated', deadlineInMs, budgetUsd, goal, siteCaps })
  home.workflows.get(id)?.refreshStages()
  for (const [each, tenancy] of tenancies) {
    home.changed.add(each)
    const rentsOtherwise = each.shape.tenancy !== tenancy
    if (siteCaps || (rentsOtherwise && each.placeable > 0)) home.wake(each)
    // Tasks that are queued carry the old word on whether they may use instances.
    if (rentsOtherwise) for (const share of each.shares.values()) recall(home, each, share)
  }
}

/** For a job that has ended. It is in memory only if hosts have yet to confirm a cancel. */
export function remove(home: Home, id: JobId, sites: string[]): void {
  for (const { record } of home.links.values()) {
    const { host, issued } = record
    if (issued > 0 && sites.includes(host.name) && !home.isOwn(host)) home.deletions.add(host.id, id)
  }
  for (const job of home.jobsOf(id)) {
    for (const live of [...job.tasks.values()].flatMap((task) => attemptsOfTask(home, task))) {
      close(home, live)
      append(home.settled, live.attempt.host.id, keyOf(live))
    }
    home.changed.delete(job)
    home.jobs.delete(job.record.id)
  }
  const workflow = home.workflows.get(id)
  if (workflow) home.changedWorkflows.delete(workflow)
  home.workflows.delete(id)
  home.context.effects.write({ kind: 'delete-job', record: { id } })
}
