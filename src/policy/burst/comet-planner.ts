/**
 * CometCloud's scheduler (Kim and others, sections 3.2 and 4.3). It gives each stage its part of the deadline, only ever
 * adds instances, and keeps them to the end of their hour. Its benchmarks are the types' speeds, and cost it nothing.
 * It sizes a purchase by the tasks and the time that are left, with no allowance for a boot or for chance.
 */
import { costUsd } from './billing.ts'
import { priceOfWork, purchaseOf } from './prices.ts'
import type { Purchase, Situation, Slots } from './situation.ts'

/** Instances are ended just before their hour is. */
const LEAST_RENT_MS = 55 * 60_000

export function cometPurchases(situation: Situation): Purchase[] {
  const { goal, deadlineMs, later, waiting, evidence, grid, rented } = situation
  if (waiting === 0 || (evidence === 'none' && grid.length + rented.length > 0)) return []
  if (goal === 'fastest' || deadlineMs === undefined) return withinBudget(situation)
  return byDeadline(situation, deadlineMs * later.ownPart)
}

/** As many as the budget pays for a billing period, of the class that does most for its price, and then of the next. */
function withinBudget(situation: Situation): Purchase[] {
  const { options, rented, billing, bootMs, availableUsd, availableInstances } = situation
  if (rented.length > 0) return []
  let leftUsd = availableUsd
  let room = availableInstances
  return options
    .toSorted((a, b) => priceOfWork(a) - priceOfWork(b))
    .flatMap((option) => {
      const forMs = Math.max(bootMs + option.runMs, LEAST_RENT_MS)
      const eachUsd = costUsd(billing, option.usdPerHour, forMs)
      const count = Math.min(room, Math.floor(leftUsd / eachUsd))
      leftUsd -= count * eachUsd
      room -= count
      return count > 0 ? [{ option, count, forMs, costUsd: count * eachUsd }] : []
    })
}

/** The greedy deadline takes the fastest class that the budget allows, and the economical one the cheapest. */
function byDeadline(situation: Situation, remainingMs: number): Purchase[] {
  const { goal, grid, rented, waiting, options } = situation
  const excess = waiting - [...grid, ...rented].reduce((sum, slots) => sum + tasksBy(remainingMs, slots), 0)
  // The adaptor acts only on a gap that is large, which we take to mean beyond the doubt of the results.
  const toleratedTasks = rented.length > 0 ? situation.doubt * waiting : 0
  if (excess <= toleratedTasks) return []
  const purchases = options
    .filter(({ runMs, type }) => runMs <= remainingMs && (rented[0]?.type ?? type.name) === type.name)
    .map((option) => {
      const count = Math.ceil((excess * option.runMs) / remainingMs / option.slots)
      return purchaseOf(situation, option, count, remainingMs)
    })
    .filter(({ count, costUsd }) => costUsd <= situation.availableUsd && count <= situation.availableInstances)
  return purchases
    .sort((a, b) => (goal === 'safest' ? a.option.runMs - b.option.runMs : 0) || a.costUsd - b.costUsd)
    .slice(0, 1)
}

function tasksBy(remainingMs: number, { free, runMs, untilMs }: Slots): number {
  const endMs = Math.min(remainingMs, untilMs)
  return free.reduce((sum, { count, atMs }) => sum + (count * Math.max(0, endMs - atMs)) / runMs, 0)
}
