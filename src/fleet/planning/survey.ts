/** Gathers, for the burst planner, what the home, the host and the fleet know about one job. */

import { EC2_BILLING } from '../../../protocols/cloud.ts'
import { jobOf, type Member } from '../../../protocols/ids.ts'
import { permits } from '../../context/neighbours.ts'
import { capMsAt, cpusOf } from '../../home/placement/site-caps.ts'
import type { JobView } from '../../home/state/job.ts'
import type { Submission } from '../../home/state/task-set.ts'
import type { PoolState } from '../../host/fleet-access.ts'
import { cpuMsOf } from '../../host/state/queue.ts'
import type { ReadOnly } from '../../model/read-only.ts'
import { newSlots } from '../../policy/burst/capacity.ts'
import { remainder } from '../../policy/burst/run-estimate.ts'
import {
  NO_LATER_WORK,
  type Rented,
  type RunEstimate,
  type Situation,
  type Slots,
} from '../../policy/burst/situation.ts'
import { copyOf, give, roomFor, timesFitting } from '../../policy/estimates/room.ts'
import { expectedEndMs, expectedRunMs } from '../../policy/estimates/run-time.ts'
import { mismatch } from '../../policy/matching.ts'
import { runMsAt } from '../../policy/objectives/pace.ts'
import { affordedSeconds, availableUsd, paidUntilMs } from '../budget/ledger.ts'
import { optionsFor, pauseOf, slotsOn } from '../instances/market.ts'
import {
  type Fleet,
  isUsable,
  leaseEndMs,
  type PlanGroup,
  readyCount,
  typeNamed,
  weightOf,
  workByWorker,
} from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'
import { laterWork } from './later-stages.ts'
import { type RunEstimates, runEstimatesOf } from './run-estimates.ts'

/**
 * Later stages count only for a review, which gives a `nextReviewMs` above zero.
 * `supposedMs` stands in for a run time that is not known yet.
 */
export function survey(fleet: Fleet, group: PlanGroup, nextReviewMs: number, supposedMs?: number): Situation {
  const { job } = group
  const { nowMs, settings, self } = fleet.context
  const { base, evidence, doubt, onType } = runEstimatesOf(fleet, group, supposedMs)
  const own = [...fleet.host.view.pools.values()].filter(
    (pool) => !fleet.instances.has(pool.worker) && pool.untilMs > nowMs,
  )
  const atHome = permits(job.sites(self), self.name) ? own.map((pool) => poolSlots(fleet, group, pool, base)) : []
  const grid = [
    ...withinCap(fleet, job, self, atHome),
    ...peerSlots(fleet, job, base),
    ...siblingSlots(fleet, group, base),
  ].filter(({ free }) => free.length > 0)
  const funds = availableUsd(fleet, job).usd
  const burstAfterMs = settings.cloud?.burstAfterMs ?? Infinity
  const patienceMs = grid.length > 0 ? burstAfterMs : Math.min(burstAfterMs, FLEET_RULES.unplacedMs)
  const { deadlineMs, spec } = job.submitted.record
  const waiters = [...group.members].filter((member) => readyCount(member) > 0)
  const sinceMs = waiters.reduce((earliest, member) => Math.min(earliest, releasedMs(member)), releasedMs(job))
  return {
    shape: job.rentingShape,
    goal: spec.goal ?? (spec.siteCaps && 'cheapest'),
    waiting: waiters.reduce((sum, member) => sum + weightOf(group, member) * waitingWork(fleet, member), 0),
    ...sizesLeft(group, grid),
    later: nextReviewMs > 0 ? laterWork(fleet, group, base.runMs) : NO_LATER_WORK,
    ageMs: nowMs - releasedMs(job.submitted),
    evidence,
    isUntried: evidence === 'none' && job.progress.counts.running === 0 && job.shape.limitMs === undefined,
    doubt,
    deadlineMs: deadlineMs === undefined ? undefined : deadlineMs - nowMs,
    isOverdue: nowMs - sinceMs >= patienceMs,
    grid,
    rented: rentedSlots(fleet, group, funds, onType),
    options: optionsFor(fleet, job, onType),
    bootMs: fleet.bootMs,
    billing: fleet.catalog?.billing ?? EC2_BILLING,
    availableUsd: funds,
    availableInstances: pauseOf(fleet) ? 0 : (settings.cloud?.maxInstances ?? 0) - fleet.instances.size,
    nextReviewMs,
  }
}

/** From when its tasks could be placed. */
export function releasedMs({ progress, record }: ReadOnly<Submission>): number {
  return progress.releasedMs ?? record.submittedMs
}

/** In tasks of the mean size. */
function waitingWork(fleet: Fleet, job: JobView): number {
  const { pending, queued } = job.progress.counts
  const count = readyCount(job) - (queued > 0 ? startingCount(fleet, job) : 0)
  if (!job.sizes || count === 0) return count
  let work = job.untouched
  for (const { task, state } of job.tasks.values())
    if (state === 'pending' || state === 'queued') work += job.sizeOf(task)
  return (work * count) / (pending + queued)
}

/** With no site to take the largest tasks to the end, instances do, and leave the smallest for last. */
function sizesLeft({ job, members }: PlanGroup, grid: Slots[]): Pick<Situation, 'largestSize' | 'lastSize'> {
  const left = job.sizes && members.size === 1 ? [...job.tasks.values()] : []
  const sizes = left.flatMap(({ task, state }) => (state === 'pending' || state === 'queued' ? [job.sizeOf(task)] : []))
  if (sizes.length === 0 || job.untouched > 0) return { largestSize: 1, lastSize: 1 }
  const lastSize = grid.every(({ untilMs }) => untilMs < Infinity) ? sizes.reduce((a, b) => Math.min(a, b), 1) : 1
  return { largestSize: sizes.reduce((a, b) => Math.max(a, b)), lastSize }
}

/** A site's slots stay for as long as its cap lasts, and only as many of them as can each run a task. */
function withinCap({ home }: Fleet, job: JobView, host: Member, all: Slots[]): Slots[] {
  const leftMs = home.unusedCapMs(job, host) / cpusOf(job)
  const [{ runMs = 1 } = {}] = all
  if (leftMs === Infinity) return all
  if (job.caps.reachedAt.has(host.name)) return []
  const offered = all.flatMap(({ free }) => free).reduce((sum, { count }) => sum + count, 0)
  let room = Math.max(0, Math.floor(leftMs / runMs))
  const eachMs = leftMs / Math.max(1, Math.min(offered, room))
  return all.map((slots) => {
    const free = slots.free.flatMap((group) => {
      const count = Math.min(group.count, room)
      room -= count
      return count > 0 ? [{ ...group, count }] : []
    })
    const isRunning = (job.shares.get(host.id)?.tally.running ?? 0) > 0
    const fromMs = isRunning ? 0 : Math.min(...free.map(({ atMs }) => atMs))
    return { ...slots, free, untilMs: fromMs + Math.max(eachMs, runMs) }
  })
}

function remainderOf({ runMs, deviationMs }: RunEstimate, size: number, ageMs: number): Slots['free'][number] {
  return { count: 1, ...remainder({ runMs: size * runMs, deviationMs: size * deviationMs }, ageMs) }
}

/** Tasks that have their slot here, though the home counts them as queued until their worker has prepared them. */
export function startingCount({ host }: Fleet, job: JobView): number {
  return [...host.view.pools.values()]
    .flatMap(({ occupants }) => occupants)
    .filter(({ attempt: { placement, record } }) => {
      const task = placement.record.job === job.record.id ? job.tasks.get(record.task.task) : undefined
      const current = task?.state === 'queued' ? task.open.find(({ standing }) => standing === 'current') : undefined
      return current?.host.id === record.home && current.placement === record.placement
    }).length
}

/** The slots that the job has in a pool, and those that it should get as other work ends. */
function poolSlots(fleet: Fleet, group: PlanGroup, pool: PoolState, estimate: RunEstimate): Slots {
  const { job, members } = group
  const { nowMs } = fleet.context
  const shape = job.rentingShape
  const slots: Slots = { ...estimate, free: [], untilMs: Infinity }
  if (mismatch(shape, pool.machine) || (pool.reservedFor ?? shape.renter) !== shape.renter) return slots
  const need = roomFor(shape)
  const room = copyOf(pool.free)
  let fitting = 0
  const open = (atMs: number, deviationMs: number): void => {
    const count = timesFitting(need, room) - fitting
    if (count > 0) slots.free.push({ count, atMs, deviationMs })
    fitting += Math.max(0, count)
  }
  // In a batch system, other people's waiting jobs go first.
  const behindMs = pool.othersWaiting.reduce((sum, waiting) => sum + cpuMsOf(waiting) / pool.capacity.cpus, 0)
  open(behindMs, behindMs / 4)
  // What has no limit there may be a host that is down.
  const others = pool.others.filter((other) => other.shape.limitMs !== undefined)
  for (const occupant of pool.occupants) {
    const { placement, record } = occupant.attempt
    const member = fleet.home.view.jobs.get(placement.record.job)
    if (!member || !members.has(member)) others.push(occupant)
    else slots.free.push(remainderOf(estimate, weightOf(group, member, record.task.task), nowMs - occupant.startedMs))
  }
  const ends = others.map(({ shape, startedMs, need }) => ({
    need,
    atMs: expectedEndMs(shape, startedMs, nowMs) - nowMs,
  }))
  const backlogMs = others.length > 0 ? backlogAheadMs(fleet, job) : 0
  for (const { need: held, atMs } of ends.sort((a, b) => a.atMs - b.atMs)) {
    give(room, held)
    open(atMs + behindMs + backlogMs, (atMs + behindMs) / 4)
  }
  return slots
}

function backlogAheadMs({ host }: Fleet, job: JobView): number {
  const cpus = [...host.view.pools.values()].reduce((sum, pool) => sum + pool.capacity.cpus, 0)
  let cpuMs = 0
  for (const { placement } of host.view.queue) {
    if (jobOf(placement.record.job) === job.submitted.record.id) break
    cpuMs += placement.need.cpus * expectedRunMs(placement.shape)
  }
  return cpuMs / cpus
}

function peerSlots(fleet: Fleet, job: JobView, base: RunEstimate): Slots[] {
  const { context, home } = fleet
  const { nowMs, neighbours } = context
  return [...job.shares.values()].flatMap(({ host, tally, width, offeredStartMs, activeMs, setAside }) => {
    if (home.view.isOwn(host) || setAside || !neighbours.get(host.id)) return []
    const runMs = (job.bag && tally.succeeded > 0 && runMsAt(job.bag.paces, host.name, nowMs)) || base.runMs
    const estimate = { runMs, deviationMs: (base.deviationMs * runMs) / base.runMs }
    const there = [...job.tasks.values()].filter((task) => task.site === host.name)
    const free = there.flatMap(({ task, state, startedMs = nowMs }) =>
      state === 'running' ? [remainderOf(estimate, job.sizeOf(task), nowMs - startedMs)] : [],
    )
    const count = Math.max(width, Math.min(tally.queued, 1)) - free.length
    const promisedMs = there[0]?.open[0]?.expectedStartMs ?? offeredStartMs
    // A start that is overdue is expected to take as long again.
    const atMs =
      free.length > 0 ? 0 : Math.max(promisedMs - nowMs, tally.queued > 0 ? nowMs - Math.max(activeMs, promisedMs) : 0)
    if (count > 0) free.push({ count, atMs, deviationMs: atMs / 4 })
    return withinCap(fleet, job, host, [{ ...estimate, free, untilMs: Infinity }])
  })
}

/** A slot at a peer that runs another member's task is the plan's when that ends. */
function siblingSlots({ context }: Fleet, group: PlanGroup, base: RunEstimate): Slots[] {
  const { nowMs, self } = context
  const { job, members } = group
  const counted = new Set([
    self.name,
    ...[...job.shares.values()].flatMap(({ host, width }) => (width > 0 ? [host.name] : [])),
  ])
  const free = [...members].flatMap((member) =>
    [...(member === job ? [] : member.tasks.values())]
      .filter(({ state, site = '' }) => state === 'running' && !counted.has(site) && capMsAt(job, site) === Infinity)
      .map(({ task, startedMs = nowMs }) => remainderOf(base, weightOf(group, member, task), nowMs - startedMs)),
  )
  return [{ ...base, free, untilMs: Infinity }]
}

/** The job counts on what it launched, and on the room that is free on other jobs' instances. */
function rentedSlots(fleet: Fleet, group: PlanGroup, fundsUsd: number, onType: RunEstimates['onType']): Rented[] {
  const { job, needs } = group
  const { nowMs } = fleet.context
  const work = fleet.instances.size > 0 ? workByWorker(fleet) : undefined
  return [...fleet.instances].flatMap(([key, instance]) => {
    const { request, launchedMs, joined } = instance.record
    const type = typeNamed(fleet, request.type)
    const pool = fleet.host.view.pools.get(key)
    const isOwn = instance.record.job === job.submitted.record.id
    if (!type || !isUsable(instance) || !job.rentingShape.tenancy || !(pool || (isOwn && (!joined || work?.has(key)))))
      return []
    const option = { type, ...onType(type), usdPerHour: request.usdPerHour, slots: slotsOn(fleet, job, type) }
    const slots = pool
      ? poolSlots(fleet, group, pool, option)
      : newSlots(option, 1, Math.max(fleet.bootMs - (nowMs - launchedMs), fleet.bootMs / 4))
    const free = isOwn || needs.has(key) ? slots.free : slots.free.filter(({ atMs }) => atMs === 0)
    if (free.length === 0) return []
    const untilMs = launchedMs + 1000 * affordedSeconds(instance.record, fundsUsd / Math.max(1, needs.size)) - nowMs
    const times = {
      untilMs,
      paidUntilMs: paidUntilMs(fleet, instance, work?.get(key) ?? []) - nowMs,
      leasedUntilMs: leaseEndMs(instance) - nowMs,
    }
    const { runMs, deviationMs, usdPerHour } = option
    return [{ key, type: type.name, usdPerHour, runMs, deviationMs, free, ...times }]
  })
}
