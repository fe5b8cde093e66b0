/**
 * The burst planner that nodes run. With a deadline it rents the least that keeps the deadline likely, and as late as
 * costs nothing. Without one, once tasks have waited `burstAfter`, it rents what ends the job soonest within the budget.
 */
import type { WorkerId } from '../../protocols/ids.ts'
import { HOUR_MS } from './billing.ts'
import { capacityBy, finishMs } from './capacity.ts'
import { cheapestInTime, commitmentUsd, type InTime, soonest } from './purchases.ts'
import type { BurstPolicy, Plan, Purchase, Situation, Slots } from './situation.ts'

/** Margins on capacity, in its standard deviations. They differ so that noise does not buy and release in turn. */
const MARGIN = { toBuyMore: 0.4, toBuy: 0.9, toRelease: 1.3 }
/** Only this near is a later price the same: any more, and small steps would add up to a dear wait. */
const SAME_PRICE = 1.002

export const DEFAULT_BURST: BurstPolicy = {
  planner: plan,

  /**
   * A clock rate says little about one program: in the InterS paper the faster type ran its tasks slower. So a type is
   * not believed to be faster, nor slower by less than a fifth, until it shows so, and its run times are in more doubt.
   */
  scale({ runMs, deviationMs }, speed) {
    const believed = Math.min(1, 1.2 * speed)
    return { runMs: runMs / believed, deviationMs: (1.5 * deviationMs) / believed }
  },
}

function plan(situation: Situation): Plan {
  const { waiting, deadlineMs, rented, isOverdue } = situation
  if (waiting === 0) return { buy: [], spare: rented.map(({ key }) => key) }
  if (deadlineMs !== undefined && deadlineMs > 0) return meetDeadline(situation, deadlineMs)
  return { buy: isOverdue || deadlineMs !== undefined ? hurry(situation) : [], spare: [] }
}

/** How many tasks the slots are likely to leave undone at the deadline. */
function shortfall({ waiting }: Situation, deadlineMs: number, all: Slots[], margin: number): number {
  const capacities = all.map((slots) => capacityBy(deadlineMs, slots))
  const mean = capacities.reduce((sum, capacity) => sum + capacity.mean, 0)
  const variance = capacities.reduce((sum, capacity) => sum + capacity.variance, 0)
  return waiting - mean + margin * Math.sqrt(variance) - 0.1
}

function meetDeadline(situation: Situation, deadlineMs: number): Plan {
  const { grid, rented, evidence, waiting, bootMs } = situation
  const all = [...grid, ...rented]
  if (shortfall(situation, deadlineMs, all, rented.length > 0 ? MARGIN.toBuyMore : MARGIN.toBuy) <= 0) {
    return { buy: [], spare: evidence === 'none' ? [] : spares(situation, deadlineMs) }
  }
  // The rest of the first wave is about to tell far more.
  const runMs = Math.max(...all.map((slots) => slots.runMs))
  if (evidence === 'early' && deadlineMs > bootMs + 2 * runMs) return { buy: [], spare: [] }

  const tasks = Math.min(waiting, shortfall(situation, deadlineMs, all, MARGIN.toBuy))
  const purchase = cheapestInTime(situation, tasks, deadlineMs)
  const freeUsd = unclaimedUsd(situation, deadlineMs)
  if (purchase && commitmentUsd(situation, purchase) <= freeUsd) {
    return { buy: canWait(situation, tasks, deadlineMs, purchase) ? [] : [purchase], spare: [] }
  }
  const expectedMs = finishMs(all, waiting)
  if (expectedMs <= deadlineMs && !purchase) return { buy: [], spare: [] }
  const rush = soonest(situation, all, freeUsd)
  const neededUsd = purchase && commitmentUsd(situation, purchase) - freeUsd
  return { buy: rush ? [rush] : [], spare: [], miss: { finishMs: rush?.finishMs ?? expectedMs, neededUsd } }
}

/** Each result makes the estimate better, and the grid may yet do more, so a purchase that is no dearer later waits. */
function canWait(situation: Situation, tasks: number, deadlineMs: number, now: InTime): boolean {
  const { grid, bootMs, nextReviewMs, evidence } = situation
  const latestMs = deadlineMs - 3 * bootMs - now.option.runMs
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

/** The dearest first, for as long as the rest suffice. */
function spares(situation: Situation, deadlineMs: number): WorkerId[] {
  const rented = situation.rented.toSorted((a, b) => b.usdPerHour - a.usdPerHour || a.paidUntilMs - b.paidUntilMs)
  const stopped = (count: number): Slots[] =>
    rented.map((slots, at) => (at < count ? { ...slots, untilMs: Math.min(slots.untilMs, slots.paidUntilMs) } : slots))
  let count = 0
  while (
    count < rented.length &&
    shortfall(situation, deadlineMs, [...situation.grid, ...stopped(count + 1)], MARGIN.toRelease) <= 0
  )
    count++
  return rented.slice(0, count).map(({ key }) => key)
}

function hurry(situation: Situation): Purchase[] {
  const all = [...situation.grid, ...situation.rented]
  const purchase = soonest(situation, all, unclaimedUsd(situation, finishMs(all, situation.waiting)))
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
