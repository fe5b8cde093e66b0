import type { Member } from '../../../protocols/ids.ts'
import { limitMsOf } from '../../../protocols/job-parts.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { parseDuration } from '../../../protocols/units.ts'
import { graceMsOf } from '../../model/jobs/checkpoints.ts'
import { type OpenAttempt, type TaskRecord, tallyAt } from '../../model/records/home.ts'
import { RULES } from '../../model/rules.ts'
import { leastStayMs } from '../../policy/estimates/run-time.ts'
import { runMsAt } from '../../policy/objectives/pace.ts'
import type { Home } from '../state/home.ts'
import type { LiveAttempt } from '../state/host-link.ts'
import type { Job, JobView } from '../state/job.ts'
import { callOff, refresh } from '../state/task-states.ts'

/** A task that is told to stop may take this long to do so. */
const STOPPING_MS = 2_000
const LEAST_ALLOWED_MS = 500
/** A task is sent only if it can be allowed this many times what it should take. */
const MARGIN = 1.5
/** All that an attempt was allowed is gone if its worker vanishes, so that is at most this multiple, or an hour. */
const MOST_ALLOWED = { times: 20, ms: 3_600_000 }
/** Until a site has finished a task, this many probes share what is left. */
const PROBES = 4

export function capMsAt(job: JobView, site: string): number {
  const { siteCaps = {} } = job.record.spec
  return Object.hasOwn(siteCaps, site) ? 1000 * parseDuration(siteCaps[site] as string) : Infinity
}

export function cpusOf({ record }: JobView): number {
  const { cpus = 1, nodes = 1 } = record.spec.resources
  return cpus * nodes
}

function stoppingMsOf({ record }: JobView): number {
  const graceMs = graceMsOf(record.spec)
  return STOPPING_MS + (graceMs === undefined ? 0 : RULES.warningDelayMs + graceMs)
}

/** The longest that the attempt can hold its CPUs. */
function mostMsOf(job: JobView, { allowedMs }: OpenAttempt): number {
  return (allowedMs ?? limitMsOf(job.record.spec)) + stoppingMsOf(job)
}

function usedMsAt(job: JobView, site: string): number {
  return job.submitted.progress.sites.find(({ name }) => name === site)?.cpuMs ?? 0
}

function attemptsUnderCap(home: Home, job: Job, host: Member): LiveAttempt[] {
  return [...(home.links.get(host.id)?.byJob.get(job.submitted) ?? [])].filter((live) => !live.attempt.isRented)
}

function unreservedMs(job: Job, site: string, attempts: LiveAttempt[]): number {
  const reservedMs = attempts.reduce((sum, { job, attempt }) => sum + cpusOf(job) * mostMsOf(job, attempt), 0)
  return capMsAt(job, site) - usedMsAt(job, site) - reservedMs
}

/** What would be left of the cap if every task there ended now. */
export function unusedMs(home: Home, job: Job, host: Member): number {
  const capMs = capMsAt(job, host.name)
  if (capMs === Infinity) return capMs
  const { nowMs } = home.context
  const spentMs = ({ job, task, attempt }: LiveAttempt): number => {
    if (attempt.standing === 'lost') return cpusOf(job) * mostMsOf(job, attempt)
    return attempt.phase === 'running' ? cpusOf(job) * (nowMs - (task.startedMs ?? nowMs)) : 0
  }
  return attemptsUnderCap(home, job, host).reduce(
    (leftMs, live) => leftMs - spentMs(live),
    capMs - usedMsAt(job, host.name),
  )
}

/** Shares out what is left of a cap among tasks that are about to be assigned. It changes nothing of the job. */
export class CapAllowance {
  readonly #job: Job
  readonly #expectedMs: number
  readonly #isProbing: boolean
  /** For one task, however many CPUs that has. */
  #leftMs: number
  /** How many more tasks the site may come to hold at once. */
  #places: number

  static at(home: Home, job: Job, host: Member): CapAllowance | undefined {
    return capMsAt(job, host.name) < Infinity ? new CapAllowance(home, job, host) : undefined
  }

  private constructor(home: Home, job: Job, host: Member) {
    const attempts = attemptsUnderCap(home, job, host)
    // Only a bag learns how many slots a site has.
    const slots = job.shares.get(host.id)?.slots || PROBES
    this.#job = job
    this.#expectedMs = (job.bag && runMsAt(job.bag.paces, host.name, home.context.nowMs)) ?? job.meanRunMs ?? 0
    this.#isProbing = job.bag
      ? !job.bag.paces.sites.some(({ site }) => site === host.name)
      : job.meanRunMs === undefined
    this.#leftMs = unreservedMs(job, host.name, attempts) / cpusOf(job)
    const places = this.#isProbing ? Math.min(PROBES, slots) : RULES.tasksPerSlot * slots
    const otherStages = job.kind === 'stage' ? Math.max(0, job.submitted.open.size - 1) : 0
    this.#places = Math.min(places, job.unfinished + otherStages) - attempts.length
  }

  /** How long the task may run there, if there is room for it. Without a task, for one of the mean size. */
  take(task?: TaskRecord): number | undefined {
    const limitMs = limitMsOf(this.#job.record.spec)
    const stoppingMs = stoppingMsOf(this.#job)
    const expectedMs = this.#expectedMs * (task ? this.#job.sizeOf(task.task) : 1)
    const neededMs = Math.min(
      limitMs,
      Math.max(leastStayMs(this.#job.shape, MARGIN * expectedMs), 2 * (task?.cutMs ?? 0), LEAST_ALLOWED_MS),
    )
    const partMs = this.#leftMs / Math.max(1, this.#places) - stoppingMs
    const probeMs = limitMs + stoppingMs <= this.#leftMs ? limitMs : this.#places > 0 ? partMs : undefined
    const wantedMs = this.#isProbing
      ? probeMs
      : Math.min(partMs, Math.max(MOST_ALLOWED.times * expectedMs, MOST_ALLOWED.ms))
    if (wantedMs === undefined || !(neededMs + stoppingMs <= this.#leftMs)) return undefined
    const allowedMs = Math.floor(Math.min(limitMs, Math.max(neededMs, wantedMs)))
    this.#leftMs -= allowedMs + stoppingMs
    this.#places--
    return allowedMs
  }
}

/** How many more tasks the cap has room for, counted up to `most`. */
export function roomUnderCap(home: Home, job: Job, host: Member, most: number): number {
  const capAllowance = CapAllowance.at(home, job, host)
  if (!capAllowance) return most
  let room = 0
  for (const task of job.waiting) {
    if (room >= most) break
    if (capAllowance.take(task) !== undefined) room++
  }
  for (let left = job.untouched; left > 0 && room < most && capAllowance.take() !== undefined; left--) room++
  return room
}

/** Books an attempt that is closed. Without word of how long it ran, it is taken to have used all that it could. */
export function spend(home: Home, { job, task, attempt }: LiveAttempt, ranMs: number | undefined): void {
  if (attempt.isRented) return
  const mostMs = mostMsOf(job, attempt)
  const seenMs = home.context.nowMs - (task.startedMs ?? home.context.nowMs)
  const usedMs = ranMs ?? (attempt.allowedMs === undefined ? Math.min(mostMs, seenMs) : mostMs)
  // A workflow's own tally, as its sum over stages would be a turn behind.
  const tally = tallyAt(job.submitted.progress, attempt.host.name)
  tally.cpuMs = (tally.cpuMs ?? 0) + cpusOf(job) * usedMs
}

/** Whether it was the cap that ended the attempt, and not the task's own limit. */
export function wasCut({ job, attempt: { allowedMs } }: LiveAttempt, { result, reason, ranMs = 0 }: Outcome): boolean {
  if (allowedMs === undefined || allowedMs + 1 > limitMsOf(job.record.spec)) return false
  return result === 'failed' && reason?.startsWith('time limit') === true && ranMs >= 0.95 * allowedMs
}

export function reviewCaps(home: Home, job: Job): void {
  const { self, neighbours } = home.context
  job.caps.timer?.cancel()
  for (const site of job.caps.reachedAt) if (capMsAt(job, site) === Infinity) job.caps.reachedAt.delete(site)
  const names = Object.keys(job.record.spec.siteCaps ?? {})
  if (names.length === 0 || job.unfinished === 0) return
  const known = [self, ...neighbours.permittedBy({ only: names }), ...[...job.shares.values()].map(({ host }) => host)]
  let dueMs = Infinity
  for (const host of new Map(known.map((host) => [host.name, host])).values()) {
    if (!names.includes(host.name)) continue
    const attempts = attemptsUnderCap(home, job, host)
    if (unreservedMs(job, host.name, attempts) < 0) dueMs = Math.min(dueMs, cutBack(home, job, host, attempts))
    if (attempts.length === 0 && job.waiting.size + job.untouched > 0) noteRoom(home, job, host)
  }
  if (dueMs < Infinity) job.caps.timer = home.context.after(dueMs, () => home.changed.add(job))
}

/**
 * The cap was lowered below what attempts had been allowed. Those that wait are called off, and those that run once it
 * is about to be reached. Returns how long that will be.
 */
function cutBack(home: Home, job: Job, host: Member, attempts: LiveAttempt[]): number {
  const current = attempts.filter(({ attempt }) => attempt.standing === 'current')
  const running = current.filter(({ attempt }) => attempt.phase === 'running')
  const cpus = running.reduce((sum, live) => sum + cpusOf(live.job), 0)
  const leftMs = unusedMs(home, job, host) / Math.max(1, cpus) - stoppingMsOf(job) - RULES.roundMs
  const isReached = !(leftMs >= 1)
  for (const live of current) {
    if (!isReached && live.attempt.phase === 'running') continue
    callOff(home, live)
    refresh(home, live.job, live.task)
  }
  return isReached || cpus === 0 ? Infinity : leftMs
}

function noteRoom(home: Home, job: Job, host: Member): void {
  const site = host.name
  if (roomUnderCap(home, job, host, 1) > 0) return void job.caps.reachedAt.delete(site)
  if (job.caps.reachedAt.has(site)) return
  job.caps.reachedAt.add(site)
  home.note(job, { type: 'capped', site, usedMs: usedMsAt(job, site), capMs: capMsAt(job, site) })
  home.wake(job)
}
