/**
 * The life of a task at its home. Nothing else changes a task's state.
 *
 *   pending ⇄ queued ⇄ running → succeeded | failed | cancelled
 *
 * Until it ends, a task's state follows from its current attempt, and it is running while its outputs are delivered.
 * It ends once; only a user's retry reopens it.
 */

import type { State } from '../../../protocols/rpc.ts'
import { assert } from '../../model/assert.ts'
import { addTo, append, getOrAdd } from '../../model/collections/multimap.ts'
import type { ReadOnly } from '../../model/read-only.ts'
import {
  hasEnded,
  isDecided,
  isLive,
  type OpenAttempt,
  RENTED,
  type TaskRecord,
  tallyAt,
} from '../../model/records/home.ts'
import type { Home } from './home.ts'
import { keyOf, type Link, type LiveAttempt } from './host-link.ts'
import type { Job } from './job.ts'

export function currentAttempt(task: ReadOnly<TaskRecord>): Readonly<OpenAttempt> | undefined {
  return task.open.find((attempt) => attempt.standing === 'current')
}

/** A task is placed again only once every host that had it has let go of it, or has been silent for too long. */
export function isPlaceable(task: ReadOnly<TaskRecord>): boolean {
  return task.state === 'pending' && !task.awaits && task.open.every((attempt) => attempt.standing === 'lost')
}

/** Indexes an attempt that is in `task.open`. */
export function track(job: Job, task: TaskRecord, attempt: OpenAttempt, link: Link): LiveAttempt {
  const live = { job, task, attempt, link }
  getOrAdd(link.placements, attempt.placement, () => new Map()).set(task.task, live)
  addTo(link.byJob, job.submitted, live)
  return live
}

export function open(home: Home, job: Job, task: TaskRecord, attempt: OpenAttempt): LiveAttempt {
  assert(attempt.standing !== 'current' || !currentAttempt(task), 'a task has at most one current attempt')
  if (job.record.spec.checkpoint && attempt.standing === 'current') {
    attempt.generation = task.generation = (task.generation ?? 0) + 1
    attempt.usedMs = task.usedMs
  }
  task.open.push(attempt)
  refresh(home, job, task)
  return track(job, task, attempt, home.linkTo(attempt.host))
}

/** The home is done with the attempt. The caller refreshes or concludes its task. */
export function close(home: Home, live: LiveAttempt): void {
  const { job, task, attempt, link } = live
  home.transfers.cancel(live.collecting)
  home.transfers.cancel(live.fetchingCheckpoint)
  task.open = task.open.filter((other) => other !== attempt)
  const attempts = link.placements.get(attempt.placement)
  attempts?.delete(task.task)
  if (attempts?.size === 0) link.placements.delete(attempt.placement)
  const ofJob = link.byJob.get(job.submitted)
  ofJob?.delete(live)
  if (ofJob?.size === 0) link.byJob.delete(job.submitted)
}

export function attemptsOfTask(home: Home, task: TaskRecord): LiveAttempt[] {
  return task.open.flatMap(({ host, placement }) => home.linkTo(host).placements.get(placement)?.get(task.task) ?? [])
}

/** The attempt stays open until its host confirms, which brings its logs home. */
export function callOff(home: Home, live: LiveAttempt): void {
  live.attempt.standing = 'cancelled'
  append(home.cancelled, live.attempt.host.id, keyOf(live))
}

/** Brings the task's state in line with its attempts. */
export function refresh(home: Home, job: Job, task: TaskRecord): void {
  const current = currentAttempt(task)
  if (isDecided(task)) become(home, job, task, task.state, task.site)
  else if (!current) become(home, job, task, 'pending', undefined)
  else become(home, job, task, current.phase === 'running' ? 'running' : 'queued', current.host.name)
}

/** Gives the task its one result. */
export function conclude(home: Home, job: Job, task: TaskRecord, state: State, site: string | undefined): void {
  assert(!hasEnded(task.state), 'a task ends once')
  for (const live of attemptsOfTask(home, task)) callOff(home, live)
  task.endedMs = home.context.nowMs
  if (state === 'failed') {
    job.progress.firstFailure ??=
      job.list.count > 1 ? `task ${job.list.indexOf(task.task)}: ${task.reason}` : task.reason
  }
  if (state === 'succeeded' && task.checkpoint) {
    task.checkpoint = undefined
    home.context.effects.write({ kind: 'checkpoint-files', record: { job: task.job, task: task.task, files: [] } })
  }
  task.awaits = undefined
  become(home, job, task, state, site)
  for (const follower of home.followers.get(job.record.id) ?? []) {
    const position = follower.list.positionOf(job.list.indexOf(task.task))
    if (position !== undefined) follower.taskNeeds?.recheck(follower.tasks.get(position))
  }
  if (job.kind !== 'stage') return
  for (const follower of job.followers()) follower.taskNeeds?.recheck(follower.tasks.get(task.task))
}

/** Has the node write a result's outputs to their places. src/home/delivery.ts ends the task once it has. */
export function beginDelivery(
  home: Home,
  job: Job,
  task: TaskRecord,
  delivery: NonNullable<TaskRecord['delivery']>,
  site: string | undefined,
): void {
  for (const live of attemptsOfTask(home, task)) callOff(home, live)
  task.delivery = delivery
  become(home, job, task, delivery.state ? 'running' : task.state, site)
  orderDelivery(home, job, task)
}

export function orderDelivery(home: Home, job: Job, { task, delivery }: TaskRecord): void {
  if (!delivery) return
  const { id, user, spec } = job.record
  const inputs = [job.inputs.shared, job.inputsOf(task)]
  home.context.effects.actions.push({ type: 'deliver', job: id, task, result: delivery.result, user, spec, inputs })
}

/**
 * Makes a failed task pending, with all its retries and time. Its results and its checkpoint stay.
 * One whose only failure was its delivery is delivered again instead.
 */
export function reopen(home: Home, job: Job, task: TaskRecord): void {
  if (task.isUndelivered && task.decidedBy !== undefined) {
    task.isUndelivered = task.reason = task.endedMs = undefined
    job.tasks.set(task.task, task)
    return beginDelivery(home, job, task, { result: task.decidedBy, state: 'succeeded' }, task.site)
  }
  task.failures = task.faults = task.moves = 0
  task.usedMs = task.idleSlices = undefined
  task.queuedMs = undefined
  task.reason = task.firstCause = task.exitCode = task.decidedBy = task.startedMs = task.endedMs = undefined
  task.cannotStart = task.ranMs = task.usage = undefined
  job.tasks.set(task.task, task)
  if (job.kind === 'stage' && !task.inputs) job.taskNeeds?.await(task)
  if (job.progress.following && task.state === 'cancelled') job.taskNeeds?.await(task)
  become(home, job, task, 'pending', undefined)
}

function become(home: Home, job: Job, task: TaskRecord, state: State, site: string | undefined): void {
  count(job, task, -1)
  const current = currentAttempt(task)
  if (current || site !== task.site) task.isFed = current?.fedTo && true
  task.state = state
  task.site = site
  count(job, task, +1)
  job.waiting.delete(task)
  if (isPlaceable(task)) job.waiting.add(task)
  if (!isLive(task)) {
    job.tasks.delete(task.task)
    job.taskNeeds?.forget(task)
  }
  home.context.effects.write({ kind: 'task', record: task })
  home.changed.add(job)
}

function count(job: Job, { state, site, isFed }: TaskRecord, change: number): void {
  job.progress.counts[state] += change
  if (site === undefined || state === 'pending' || state === 'cancelled') return
  tallyAt(job.progress, isFed ? `${site}${RENTED}` : site)[state] += change
}
