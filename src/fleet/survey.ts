/** Gathers, for the burst planner, what the home, the host and the fleet know about one job. */
import { type InstanceType, LEASE_MARGIN_SECONDS } from '../../protocols/cloud.ts'
import { HOUR_MS } from '../burst/billing.ts'
import { newSlots } from '../burst/capacity.ts'
import { estimateRun, Results, remainder } from '../burst/run-estimate.ts'
import type { Option, Rented, RunEstimate, Situation, Slots } from '../burst/situation.ts'
import { mismatch } from '../casa/matching.ts'
import { append } from '../effects.ts'
import { give, roomFor, timesFitting } from '../estimates/room.ts'
import { expectedEndMs, expectedRunMs } from '../estimates/run-time.ts'
import type { Job } from '../home/job.ts'
import type { Pool } from '../host/pool.ts'
import { permits } from '../neighbours.ts'
import { runMsAt } from '../objectives/pace.ts'
import { RULES } from '../settings.ts'
import { affordedSeconds, availableUsd } from './ledger.ts'
import { machineOf, pauseOf, sourceFor } from './market.ts'
import { FLEET_RULES } from './rules.ts'
import { type Fleet, isUsable, type Watched } from './state.ts'
import { paidUntilMs, workByWorker } from './tending.ts'

/** A guess from a type's speed counts as this many results. */
const SPEED_WEIGHT = 1
/** At the last chance to act with no result yet, a task is taken to run this many times as long as the oldest has. */
const UNFINISHED_FACTOR = 2
const PER_SECOND = { periodSeconds: 1, minimumSeconds: 60 }

/** `supposedMs` stands in for a run time that is not known yet. */
export function survey(fleet: Fleet, watched: Watched, nextReviewMs: number, supposedMs?: number): Situation {
  const { job } = watched
  const { nowMs, settings, self } = fleet.context
  const { counts } = job.progress
  const { shape } = job
  const ages = agesByType(fleet, job)
  const { base, evidence } = baseEstimate(fleet, watched, ages, supposedMs)
  const estimates = new Map<string, RunEstimate>()
  const onType = ({ name, speed }: Pick<InstanceType, 'name' | 'speed'>): RunEstimate => {
    const results = watched.results.get(name)
    const scaled = settings.burst.scale(base, speed)
    const estimate =
      estimates.get(name) ??
      (results ? estimateRun(results, ages.get(name) ?? [], { ...scaled, weight: SPEED_WEIGHT }) : scaled)
    estimates.set(name, estimate)
    return estimate
  }

  const own = [...fleet.host.pools.values()].filter((pool) => !fleet.instances.has(pool.worker) && pool.untilMs > nowMs)
  const atHome = permits(job.sites(self), self.name) ? own.map((pool) => poolSlots(fleet, job, pool, base)) : []
  const grid = [...atHome, ...peerSlots(fleet, job, base)].filter(({ free }) => free.length > 0)
  const funds = availableUsd(fleet, job).usd
  const burstAfterMs = settings.cloud?.burstAfterMs ?? Infinity
  const patienceMs = grid.length > 0 ? burstAfterMs : Math.min(burstAfterMs, FLEET_RULES.unplacedMs)
  const { deadlineMs, submittedMs } = job.record
  return {
    shape,
    waiting: job.progress.held ? 0 : counts.pending + counts.queued - startingCount(fleet, job),
    evidence,
    deadlineMs: deadlineMs === undefined ? undefined : deadlineMs - nowMs,
    isOverdue: nowMs - submittedMs >= patienceMs,
    grid,
    rented: rentedSlots(fleet, watched, funds, onType),
    options: optionsFor(fleet, job, onType),
    bootMs: fleet.bootMs,
    billing: fleet.catalog?.billing ?? PER_SECOND,
    availableUsd: funds,
    availableInstances: pauseOf(fleet) ? 0 : (settings.cloud?.maxInstances ?? 0) - fleet.instances.size,
    nextReviewMs,
  }
}

/** Tasks that have their slot here, though the home counts them as queued until their worker has prepared them. */
export function startingCount({ host }: Fleet, job: Job): number {
  return [...host.pools.values()]
    .flatMap(({ occupants }) => occupants)
    .filter(({ attempt: { placement, record } }) => {
      const task = placement.record.job === job.record.id ? job.tasks.get(record.task.task) : undefined
      const current = task?.state === 'queued' ? task.open.find(({ standing }) => standing === 'current') : undefined
      return current?.host.id === record.home && current.placement === record.placement
    }).length
}

/** Of the job's tasks that run here, by the type of their machine. */
function agesByType(fleet: Fleet, job: Job): Map<string, number[]> {
  const ages = new Map<string, number[]>()
  for (const { worker, occupants } of fleet.host.pools.values()) {
    const type = fleet.instances.get(worker)?.record.request.type ?? ''
    for (const { attempt, startedMs } of occupants) {
      if (attempt.placement.record.job === job.record.id) append(ages, type, fleet.context.nowMs - startedMs)
    }
  }
  return ages
}

/** A task's run time on the site's own machines. */
function baseEstimate(
  fleet: Fleet,
  { job, results }: Watched,
  ages: Map<string, number[]>,
  supposedMs: number | undefined,
): { base: RunEstimate; evidence: Situation['evidence'] } {
  const local = results.get('')
  const localAges = ages.get('') ?? []
  if (local) {
    const base = estimateRun(local, localAges, { runMs: 0, weight: 0 })
    const lateComers = localAges.filter((ageMs) => ageMs > base.runMs - 2 * base.deviationMs).length
    return { base, evidence: local.count < 16 && lateComers > local.count ? 'early' : 'settled' }
  }
  const { nowMs } = fleet.context
  const { meanRunMs } = job
  const oldestMs = [...job.tasks.values()].reduce(
    (oldest, { state, startedMs = nowMs }) => (state === 'running' ? Math.max(oldest, nowMs - startedMs) : oldest),
    0,
  )
  const runMs =
    meanRunMs === undefined ? (supposedMs ?? guessMs(fleet, job, oldestMs)) : Math.max(meanRunMs, oldestMs / 2)
  const base = estimateRun(new Results(), [], { runMs: Math.max(runMs, 1), weight: 1 })
  return { base, evidence: meanRunMs === undefined ? 'none' : 'settled' }
}

/**
 * With no result to go by, a deadline is judged by the least that a task can take, so that no money goes on a guess.
 * Only when a result might come too late to act on does the limit count.
 */
function guessMs(fleet: Fleet, job: Job, oldestMs: number): number {
  const { context, bootMs } = fleet
  const { record, shape } = job
  const unseenMs = shape.limitMs ?? Math.min(expectedRunMs(shape), trialMs(fleet, job))
  if (record.deadlineMs === undefined) return Math.max(oldestMs, unseenMs)
  const leftMs = record.deadlineMs - context.nowMs
  if (oldestMs === 0) return Math.min(unseenMs, (leftMs - bootMs) / 2)
  const { limitMs = 0 } = shape
  const isLastChance = limitMs > 0 && leftMs <= limitMs + 3 * bootMs && oldestMs >= leftMs / 4
  return isLastChance ? Math.min(limitMs, UNFINISHED_FACTOR * oldestMs) : oldestMs
}

/** A budget too small for the usual guess still buys a try, for as long as it pays for the cheapest instance. */
function trialMs(fleet: Fleet, job: Job): number {
  const prices = optionsFor(fleet, job, () => ({ runMs: 0, deviationMs: 0 })).map(({ usdPerHour }) => usdPerHour)
  if (prices.length === 0) return Infinity
  const affordedMs = (HOUR_MS * availableUsd(fleet, job).usd) / Math.min(...prices)
  return Math.max(RULES.leastTrialMs, 0.9 * affordedMs - 1000 * LEASE_MARGIN_SECONDS - fleet.bootMs)
}

/** The slots that the job has in a pool, and those that it should get as other work ends. */
function poolSlots(fleet: Fleet, job: Job, pool: Pool, estimate: RunEstimate): Slots {
  const { nowMs } = fleet.context
  const { shape } = job
  const slots: Slots = { ...estimate, free: [], untilMs: Infinity }
  if (mismatch(shape, pool.machine) || (pool.reservedFor ?? shape.renter) !== shape.renter) return slots
  const need = roomFor(shape)
  const room = { ...pool.free }
  let fitting = 0
  const open = (atMs: number, deviationMs: number): void => {
    const count = timesFitting(need, room) - fitting
    if (count > 0) slots.free.push({ count, atMs, deviationMs })
    fitting += Math.max(0, count)
  }
  open(0, 0)
  const isOwn = ({ attempt }: Pool['occupants'][number]): boolean => attempt.placement.record.job === job.record.id
  for (const { startedMs } of pool.occupants.filter(isOwn))
    slots.free.push({ count: 1, ...remainder(estimate, nowMs - startedMs) })
  const others = pool.occupants.filter((occupant) => !isOwn(occupant))
  const ends = others.map(({ shape, startedMs, need }) => ({
    need,
    atMs: expectedEndMs(shape, startedMs, nowMs) - nowMs,
  }))
  const backlogMs = others.length > 0 ? backlogAheadMs(fleet, job) : 0
  for (const { need: held, atMs } of ends.sort((a, b) => a.atMs - b.atMs)) {
    give(room, held)
    open(atMs + backlogMs, atMs / 4)
  }
  return slots
}

function backlogAheadMs({ host }: Fleet, job: Job): number {
  const cpus = [...host.pools.values()].reduce((sum, pool) => sum + pool.capacity.cpus, 0)
  let cpuMs = 0
  for (const { placement } of host.queue) {
    if (placement.record.job === job.record.id) break
    cpuMs += placement.need.cpus * expectedRunMs(placement.shape)
  }
  return cpuMs / cpus
}

function peerSlots({ context, home }: Fleet, job: Job, base: RunEstimate): Slots[] {
  const { nowMs, neighbours } = context
  return [...job.shares.values()].flatMap(({ host, tally, width, offeredStartMs, activeMs, setAside }) => {
    if (home.isOwn(host) || setAside || !neighbours.get(host.id)) return []
    const runMs = (job.paces && tally.succeeded > 0 && runMsAt(job.paces, host.name, nowMs)) || base.runMs
    const estimate = { runMs, deviationMs: (base.deviationMs * runMs) / base.runMs }
    const there = [...job.tasks.values()].filter((task) => task.site === host.name)
    const free = there.flatMap(({ state, startedMs = nowMs }) =>
      state === 'running' ? [{ count: 1, ...remainder(estimate, nowMs - startedMs) }] : [],
    )
    const count = Math.max(width, Math.min(tally.queued, 1)) - free.length
    const promisedMs = there[0]?.open[0]?.expectedStartMs ?? offeredStartMs
    // A start that is overdue is expected to take as long again.
    const atMs =
      free.length > 0 ? 0 : Math.max(promisedMs - nowMs, tally.queued > 0 ? nowMs - Math.max(activeMs, promisedMs) : 0)
    if (count > 0) free.push({ count, atMs, deviationMs: atMs / 4 })
    return [{ ...estimate, free, untilMs: Infinity }]
  })
}

/** The job counts on what it launched, and on the room that is free on other jobs' instances. */
function rentedSlots(
  fleet: Fleet,
  { job, needs }: Watched,
  fundsUsd: number,
  onType: (type: Pick<InstanceType, 'name' | 'speed'>) => RunEstimate,
): Rented[] {
  const { nowMs } = fleet.context
  const work = fleet.instances.size > 0 ? workByWorker(fleet) : undefined
  return [...fleet.instances].flatMap(([key, instance]) => {
    const { request, launchedMs, leaseSeconds, joined } = instance.record
    const type = fleet.catalog?.types.find(({ name }) => name === request.type)
    const pool = fleet.host.pools.get(key)
    const isOwn = instance.record.job === job.record.id
    if (!type || !isUsable(instance) || !job.shape.tenancy || !(pool || (isOwn && (!joined || work?.has(key)))))
      return []
    const option = { type, ...onType(type), usdPerHour: request.usdPerHour, slots: slotsOn(fleet, job, type) }
    const slots = pool
      ? poolSlots(fleet, job, pool, option)
      : newSlots(option, 1, Math.max(fleet.bootMs - (nowMs - launchedMs), fleet.bootMs / 4))
    const free = isOwn || needs.has(key) ? slots.free : slots.free.filter(({ atMs }) => atMs === 0)
    if (free.length === 0) return []
    const untilMs = launchedMs + 1000 * affordedSeconds(instance.record, fundsUsd / Math.max(1, needs.size)) - nowMs
    const paidMs = paidUntilMs(fleet, instance, work?.get(key) ?? []) - nowMs
    const { runMs, deviationMs } = option
    return [
      {
        runMs,
        deviationMs,
        free,
        untilMs,
        key,
        usdPerHour: request.usdPerHour,
        paidUntilMs: paidMs,
        leasedUntilMs: launchedMs + 1000 * leaseSeconds - nowMs,
      },
    ]
  })
}

function slotsOn(fleet: Fleet, job: Job, type: InstanceType): number {
  const { shape } = job
  if (mismatch(shape, machineOf(type, fleet.context.settings.cloud?.labels ?? {}))) return 0
  return Math.min(job.list.maxParallel, timesFitting(roomFor(shape), type))
}

export function optionsFor(fleet: Fleet, job: Job, onType: (type: InstanceType) => RunEstimate): Option[] {
  return (job.mayRent(fleet.context.self) ? (fleet.catalog?.types ?? []) : []).flatMap((type) => {
    const source = sourceFor(fleet, job, type)
    const slots = slotsOn(fleet, job, type)
    return source && slots > 0 ? [{ type, slots, usdPerHour: source.usdPerHour, ...onType(type) }] : []
  })
}
