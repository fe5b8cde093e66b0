/**
 * The life of a task at its home. Nothing else changes a task's state.
 *
 *   pending ⇄ queued ⇄ running → succeeded | failed | cancelled
 *
 * Until it ends, a task's state follows from its current attempt. It ends once; only a user's retry reopens it.
 */
import type { State } from '../../../protocols/rpc.ts'
import { append } from '../../model/collections/multimap.ts'
import { hasEnded, isLive, type OpenAttempt, RENTED, type TaskRecord, tallyAt } from '../../model/records/home.ts'
import { type Flight, type Home, keyOf, type Link } from './home.ts'
import type { Job } from './job.ts'

export function currentAttempt(task: TaskRecord): OpenAttempt | undefined {
  return task.open.find((attempt) => attempt.standing === 'current')
}

/** A task is placed again only once every host that had it has let go of it, or has been silent for too long. */
export function isPlaceable(task: TaskRecord): boolean {
  return task.state === 'pending' && !task.awaits && task.open.every((attempt) => attempt.standing === 'lost')
}

/** Indexes an attempt that is in `task.open`. */
export function track(job: Job, task: TaskRecord, attempt: OpenAttempt, link: Link): Flight {
  const flight = { job, task, attempt, link }
  const flights = link.placements.get(attempt.placement) ?? new Map<number, Flight>()
  link.placements.set(attempt.placement, flights.set(task.task, flight))
  link.byJob.set(job.whole, (link.byJob.get(job.whole) ?? new Set()).add(flight))
  return flight
}

export function open(home: Home, job: Job, task: TaskRecord, attempt: OpenAttempt): Flight {
  task.open.push(attempt)
  refresh(home, job, task)
  return track(job, task, attempt, home.link(attempt.host))
}

/** The home is done with the attempt. The caller refreshes or concludes its task. */
export function close(home: Home, flight: Flight): void {
  const { job, task, attempt, link } = flight
  home.transfers.cancel(flight.collecting)
  task.open = task.open.filter((other) => other !== attempt)
  const flights = link.placements.get(attempt.placement)
  flights?.delete(task.task)
  if (flights?.size === 0) link.placements.delete(attempt.placement)
  const ofJob = link.byJob.get(job.whole)
  ofJob?.delete(flight)
  if (ofJob?.size === 0) link.byJob.delete(job.whole)
}

export function flightsOf(home: Home, task: TaskRecord): Flight[] {
  return task.open.flatMap(({ host, placement }) => home.link(host).placements.get(placement)?.get(task.task) ?? [])
}

/** The attempt stays open until its host confirms, which brings its logs home. */
export function callOff(home: Home, flight: Flight): void {
  flight.attempt.standing = 'cancelled'
  append(home.cancelled, flight.attempt.host.id, keyOf(flight))
}

/** Brings the task's state in line with its attempts. */
export function refresh(home: Home, job: Job, task: TaskRecord): void {
  const current = currentAttempt(task)
  if (hasEnded(task.state)) become(home, job, task, task.state, task.site)
  else if (!current) become(home, job, task, 'pending', undefined)
  else become(home, job, task, current.phase === 'running' ? 'running' : 'queued', current.host.name)
}

/** Gives the task its one result. */
export function conclude(home: Home, job: Job, task: TaskRecord, state: State, site: string | undefined): void {
  for (const flight of flightsOf(home, task)) callOff(home, flight)
  task.endedMs = home.context.nowMs
  if (state === 'failed') {
    job.progress.firstFailure ??=
      job.list.count > 1 ? `task ${job.list.indexOf(task.task)}: ${task.reason}` : task.reason
  }
  task.awaits = undefined
  become(home, job, task, state, site)
  for (const follower of job.followers()) follower.following?.recheck(follower.tasks.get(task.task))
}

/** Makes a failed task pending, with all its retries. Its results stay. */
export function reopen(home: Home, job: Job, task: TaskRecord): void {
  task.failures = task.faults = task.moves = 0
  task.reason = task.firstCause = task.exitCode = task.decidedBy = task.startedMs = task.endedMs = undefined
  task.cannotStart = undefined
  job.tasks.set(task.task, task)
  if (!task.inputs) job.following?.await(task)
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
    job.following?.forget(task)
  }
  home.context.effects.write({ kind: 'task', record: task })
  home.changed.add(job)
}

function count(job: Job, { state, site, isFed }: TaskRecord, change: number): void {
  job.progress.counts[state] += change
  if (site === undefined || state === 'pending' || state === 'cancelled') return
  tallyAt(job.progress, isFed ? `${site}${RENTED}` : site)[state] += change
}
