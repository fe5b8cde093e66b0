/**
 * The burst planner that nodes run. With a deadline it rents the least that keeps the deadline likely, and as late as
 * costs nothing. Without one, once tasks have waited `burstAfter`, it rents what ends the job soonest within the budget.
 * The goal `safest` rents the fastest type at once, with wider margins, and `fastest` waits for nothing but a result.
 */
import type { WorkerId } from '../../../protocols/ids.ts'
import { HOUR_MS } from './billing.ts'
import { type Capacity, capacityBy, finishMs, newSlots } from './capacity.ts'
import { priceOfWork } from './prices.ts'
import { firstProbe, probesFor } from './probes.ts'
import { cheapestInTime, commitmentUsd, fastestInTime, type InTime, soonest } from './purchases.ts'
import type { BurstPolicy, Plan, Purchase, RunEstimate, Situation, Slots } from './situation.ts'

/** Margins on capacity, in its standard deviations. They differ so that noise does not buy and release in turn. */
const MARGINS = {
  cheapest: { toBuyMore: 0.4, toBuy: 0.9, toRelease: 1.3 },
  /** Each of many corrections can only add instances, which is a margin in itself. */
  oftenCorrected: { toBuyMore: 0, toBuy: 0.4, toRelease: 1.3 },
  safest: { toBuyMore: 0.4, toBuy: 0.9, toRelease: 5 },
}
/** How many deviations below the mean a first purchase aims, for what part of the time, and how quick results must be. */
const PATIENCE = { deviations: 1.5, part: 0.4, results: 10 }
const GOOD_VALUE = 1.2
/** A purchase for speed must shorten the job by this part. */
const LEAST_GAIN = { asked: 0.01, unasked: 0.1 }
/** Only this near is a later price the same: any more, and small steps would add up to a dear wait. */
const SAME_PRICE = 1.002

export const DEFAULT_BURST: BurstPolicy = {
  planner: plan,

  /**
   * A clock rate says little about one program: in the InterS paper the faster type ran its tasks slower. So a type is
   * not believed to be faster, nor slower by less than a fifth, until it shows so, and its run times are in more doubt.
   */
  scale({ runMs, deviationMs }, speed) {
    const believed = speed < 0.8 ? speed : 1
    return { runMs: runMs / believed, deviationMs: (1.5 * deviationMs) / believed }
  },
}

/**
 * A stage plans for the rest of its workflow as one bag, by a deadline that leaves time for what cannot be done side by
 * side. So one fleet serves all stages, and the budget lasts to the end.
 */
function plan(stage: Situation): Plan {
  const { goal, later, isOverdue, evidence, grid } = stage
  const situation = inSmallerTasks({ ...stage, waiting: stage.waiting + later.tasks })
  if (situation.waiting === 0) return { buy: [], spare: sparesAtEnd(stage) }
  const serialMs = later.chainMs + later.bags * barrierMs(stage)
  const deadlineMs = stage.deadlineMs === undefined ? undefined : stage.deadlineMs - serialMs
  if (goal === 'fastest') {
    const awaitsResult = evidence === 'none' && grid.length > 0 && stage.ageMs < stage.bootMs
    return { buy: awaitsResult ? [] : hurry(situation, LEAST_GAIN.asked), spare: [] }
  }
  if (deadlineMs !== undefined && deadlineMs > 0) {
    const { miss, ...plan } = meetDeadline(situation, deadlineMs)
    return { ...plan, miss: miss && { ...miss, finishMs: miss.finishMs + serialMs } }
  }
  return { buy: isOverdue || deadlineMs !== undefined ? hurry(situation, LEAST_GAIN.unasked) : [], spare: [] }
}

/** Single tasks that follow would wait for a boot if no site can run them, so the instance that is busy longest stays. */
function sparesAtEnd({ rented, grid, later }: Situation): WorkerId[] {
  const busyMs = ({ free }: Slots): number => Math.max(...free.map(({ atMs }) => atMs))
  const kept = later.chainMs > 0 && grid.length === 0 ? 1 : 0
  return rented
    .toSorted((a, b) => busyMs(b) - busyMs(a))
    .slice(kept)
    .map(({ key }) => key)
}

/** Once only small tasks are left, slots can start them later than they could a mean one. */
function inSmallerTasks(situation: Situation): Situation {
  const { largestSize: size, lastSize, waiting, later, grid, rented, options } = situation
  if (size >= 1 || later.tasks > 0) return situation
  const scaled = <T extends RunEstimate>(all: T[]): T[] =>
    all.map((each) => ({ ...each, runMs: size * each.runMs, deviationMs: size * each.deviationMs }))
  const slots = { grid: scaled(grid), rented: scaled(rented), options: scaled(options) }
  return { ...situation, ...slots, waiting: waiting / size, lastSize: Math.min(1, lastSize / size) }
}

/** At the end of a bag each slot idles for about half a task. This is the loss to all, by their parts of the work. */
function barrierMs({ options, grid, waiting, later, deadlineMs = 0 }: Situation): number {
  const [likely] = options.toSorted((a, b) => priceOfWork(a) - priceOfWork(b))
  const parts = grid.map((slots) => ({ ...slots, part: capacityBy(deadlineMs, slots).mean / (waiting + later.tasks) }))
  const gridPart = parts.reduce((sum, { part }) => sum + part, 0)
  const gridMs = parts.reduce((sum, { part, runMs }) => sum + part * runMs, 0) / Math.max(1, gridPart)
  return (gridMs + Math.max(0, 1 - gridPart) * (likely?.runMs ?? 0)) / 2
}

function marginsOf(situation: Situation, deadlineMs: number): typeof MARGINS.cheapest {
  if (situation.goal === 'safest') return MARGINS.safest
  return hasQuickResults(situation, deadlineMs) ? MARGINS.oftenCorrected : MARGINS.cheapest
}

function hasQuickResults({ evidence, grid, options }: Situation, deadlineMs: number): boolean {
  return evidence !== 'none' && [...grid, ...options].some(({ runMs }) => PATIENCE.results * runMs < deadlineMs)
}

function capacityOfAll({ lastSize }: Situation, deadlineMs: number, all: Slots[]): Capacity {
  return all
    .map((slots) => capacityBy(deadlineMs, slots, lastSize))
    .reduce((a, b) => ({ mean: a.mean + b.mean, variance: a.variance + b.variance }), { mean: 0, variance: 0 })
}

/** How many tasks the slots are likely to leave undone at the deadline. */
function shortfall(situation: Situation, deadlineMs: number, all: Slots[], margin: number): number {
  const { mean, variance } = capacityOfAll(situation, deadlineMs, all)
  const { waiting, doubt } = situation
  const patient = patience(situation, deadlineMs)
  const heldBack = patient * PATIENCE.deviations * doubt * waiting
  return waiting - mean + (1 - patient) * margin * Math.sqrt(variance) - heldBack - 0.1
}

function meetDeadline(situation: Situation, deadlineMs: number): Plan {
  const { grid, rented, evidence, waiting, bootMs } = situation
  const all = [...grid, ...rented]
  const margins = marginsOf(situation, deadlineMs)
  if (shortfall(situation, deadlineMs, all, rented.length > 0 ? margins.toBuyMore : margins.toBuy) <= 0) {
    const mayRelease = evidence !== 'none' && patience(situation, deadlineMs) === 0
    return { buy: [], spare: mayRelease ? spares(situation, deadlineMs) : [] }
  }
  if (situation.isUntried && waiting > 1 && situation.options.length > 0 && situation.availableUsd > 0)
    return { buy: firstProbe(situation), spare: [] }
  // The rest of the first wave is about to tell far more.
  const runMs = Math.max(...all.map((slots) => slots.runMs))
  if (evidence === 'early' && deadlineMs > bootMs + 2 * runMs) return { buy: [], spare: [] }

  const tasks = Math.min(waiting, shortfall(situation, deadlineMs, all, margins.toBuy))
  const freeUsd = unclaimedUsd(situation, deadlineMs)
  const safest = situation.goal === 'safest' ? fastestInTime(situation, tasks, deadlineMs, freeUsd) : undefined
  if (safest) return { buy: withoutLast(situation, deadlineMs, safest), spare: [] }
  const isEarly = patience(situation, deadlineMs) > 0
  const purchase =
    (isEarly ? cheapestInTime(withBestValue(situation), tasks, deadlineMs) : undefined) ??
    cheapestInTime(situation, tasks, deadlineMs)
  if (purchase && commitmentUsd(situation, purchase) <= freeUsd) {
    if (canWait(situation, tasks, deadlineMs, purchase)) return { buy: [], spare: [] }
    const likelyTasks = Math.min(waiting, shortfall({ ...situation, doubt: 0 }, deadlineMs, all, margins.toBuy))
    return {
      buy: probesFor(situation, likelyTasks, deadlineMs) ?? withoutLast(situation, deadlineMs, purchase),
      spare: [],
    }
  }
  const expectedMs = finishMs(all, waiting)
  const isLikely = expectedMs <= deadlineMs || shortfall(situation, deadlineMs, all, 0) <= 0
  if (isLikely && !purchase) return { buy: [], spare: [] }
  // A long billing period is not worth beginning for less time than a boot takes.
  const leastMs = 1000 * situation.billing.periodSeconds > bootMs ? bootMs : 0
  const rush = soonest(situation, all, freeUsd, Math.max(LEAST_GAIN.unasked, leastMs / expectedMs))
  const neededUsd = purchase && commitmentUsd(situation, purchase) - freeUsd
  return { buy: rush ? [rush] : [], spare: [], miss: { finishMs: rush?.finishMs ?? expectedMs, neededUsd } }
}

/**
 * An instance too many cannot be given back, but one too few can be added. So while results come quickly against the
 * time that is left, only what is surely needed is rented. Returns 1 at the start, and 0 once there is no time for that.
 */
function patience(situation: Situation, deadlineMs: number): number {
  const { ageMs, bootMs } = situation
  return hasQuickResults(situation, deadlineMs)
    ? Math.max(0, 1 - ageMs / PATIENCE.part / Math.max(1, ageMs + deadlineMs - bootMs))
    : 0
}

/** A small type may be the cheapest way to fill a small gap, but not one that is going to widen. */
function withBestValue(situation: Situation): Situation {
  const { options } = situation
  const least = Math.min(...options.map(priceOfWork))
  return { ...situation, options: options.filter((option) => priceOfWork(option) <= GOOD_VALUE * least) }
}

/** Each result makes the estimate better, and the grid may yet do more, so a purchase that is no dearer later waits. */
function canWait(situation: Situation, tasks: number, deadlineMs: number, now: InTime): boolean {
  const { grid, nextReviewMs, evidence } = situation
  const latestMs = latestLaunchMs(situation, deadlineMs, now)
  if (grid.length === 0 || evidence === 'none' || latestMs < nextReviewMs) return false
  return [nextReviewMs, latestMs / 2, (3 * latestMs) / 4, (7 * latestMs) / 8].some((delayMs) => {
    const later = delayMs >= nextReviewMs ? cheapestInTime(situation, tasks, deadlineMs, delayMs) : undefined
    return (
      later !== undefined &&
      later.usdPerTask <= SAME_PRICE * now.usdPerTask &&
      later.count <= situation.availableInstances / 2
    )
  })
}

/**
 * When one billing period covers the time that is left, an instance costs as much for one task as for many. So the last
 * of a purchase waits for as long as it could still fill its gap, were that a deviation wider. The gap may close instead.
 */
function withoutLast(situation: Situation, deadlineMs: number, purchase: Purchase): Purchase[] {
  const { grid, rented, waiting, doubt, ageMs, bootMs, nextReviewMs, billing, lastSize } = situation
  const mayWait =
    1000 * billing.periodSeconds >= deadlineMs &&
    hasQuickResults(situation, ageMs + deadlineMs) &&
    latestLaunchMs(situation, deadlineMs, purchase) >= nextReviewMs
  if (!mayWait) return [purchase]

  const count = purchase.count - 1
  const others = [...grid, ...rented, newSlots(purchase.option, count, bootMs)]
  const { mean, variance } = capacityOfAll(situation, deadlineMs, others)
  const widerGap = waiting - mean + Math.sqrt(variance + (doubt * waiting) ** 2)
  const last = capacityBy(deadlineMs, newSlots(purchase.option, 1, bootMs, nextReviewMs), lastSize)
  if (last.mean < widerGap) return [purchase]
  return count > 0 ? [{ ...purchase, count, costUsd: (purchase.costUsd * count) / purchase.count }] : []
}

/** It leaves time for a launch that fails, or a slow boot. */
function latestLaunchMs({ bootMs }: Situation, deadlineMs: number, { option }: Purchase): number {
  return deadlineMs - 3 * bootMs - option.runMs
}

/** The dearest first, for as long as the rest suffice. */
function spares(situation: Situation, deadlineMs: number): WorkerId[] {
  const rented = situation.rented.toSorted((a, b) => b.usdPerHour - a.usdPerHour || a.paidUntilMs - b.paidUntilMs)
  const stopped = (count: number): Slots[] =>
    rented.map((slots, at) => (at < count ? { ...slots, untilMs: Math.min(slots.untilMs, slots.paidUntilMs) } : slots))
  const { toRelease } = marginsOf(situation, deadlineMs)
  const canSpare = (count: number): boolean =>
    shortfall(situation, deadlineMs, [...situation.grid, ...stopped(count)], toRelease) <= 0
  let count = 0
  while (count < rented.length && canSpare(count + 1)) count++
  return rented.slice(0, count).map(({ key }) => key)
}

function hurry(situation: Situation, leastGain: number): Purchase[] {
  const all = [...situation.grid, ...situation.rented]
  const purchase = soonest(situation, all, unclaimedUsd(situation, finishMs(all, situation.waiting)), leastGain)
  return purchase ? [purchase] : []
}

/** What is left once the job's present instances have been kept until then. */
function unclaimedUsd({ rented, availableUsd }: Situation, untilMs: number): number {
  const renewalsUsd = rented.reduce(
    (sum, slots) =>
      sum + (slots.usdPerHour * Math.max(0, Math.min(untilMs, slots.untilMs) - slots.leasedUntilMs)) / HOUR_MS,
    0,
  )
  return Math.max(0, availableUsd - renewalsUsd)
}
