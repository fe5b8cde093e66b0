/** The cheapest instances that get a job done: by a deadline, or as soon as money and caps allow. */

import { LEASE_MARGIN_SECONDS } from '../../../protocols/cloud.ts'
import { leastStayMs } from '../estimates/run-time.ts'
import { costUsd, HOUR_MS } from './billing.ts'
import { capacityBy, finishMs, newSlots } from './capacity.ts'
import { distance, purchaseOf } from './prices.ts'
import type { Option, Purchase, Situation, Slots } from './situation.ts'

/** Costs, and finish times, this close count as equal. */
const TIE = 1.01
/** Types whose run times are this close are one class. */
const SAME_CLASS = 1.1
/** Under long billing periods, stopping after one of the first few may be cheaper than running on. */
const PERIODS_TRIED = 3

/** Cost decides, and distance from the task's shape breaks ties. */
function cheapest<T extends Purchase>({ shape }: Situation, purchases: T[]): T | undefined {
  const leastUsd = Math.min(...purchases.map((purchase) => purchase.costUsd))
  return purchases
    .filter((purchase) => purchase.costUsd <= leastUsd * TIE)
    .sort((a, b) => distance(shape, a.option.type) - distance(shape, b.option.type))[0]
}

export type InTime = Purchase & { usdPerTask: number }

/** For `tasks` more tasks by the deadline, if launched after `delayMs`. It ignores the budget. */
export function cheapestInTime(
  situation: Situation,
  tasks: number,
  deadlineMs: number,
  delayMs = 0,
): InTime | undefined {
  const { options, bootMs, billing, availableInstances } = situation
  const periodMs = billing.periodSeconds * 1000
  const limitsMs = Array.from({ length: periodMs > bootMs ? PERIODS_TRIED : 0 }, (_, at) => (at + 1) * periodMs)
  const purchases = options.flatMap((option) =>
    [...limitsMs, Infinity].flatMap((limitMs): InTime[] => {
      const slots = { ...newSlots(option, 1, bootMs, delayMs), untilMs: delayMs + limitMs }
      const each = capacityBy(deadlineMs, slots, situation.lastSize).mean
      // Slots that will probably be too late themselves are no help in any number.
      if (each < 0.8 * option.slots) return []
      const count = Math.ceil(tasks / each)
      if (count > Math.min(availableInstances, option.most ?? Infinity)) return []
      const rentedMs = (waves: number): number => Math.min(limitMs, bootMs + Math.ceil(waves) * option.runMs)
      const usdPerTask = costUsd(billing, option.usdPerHour, rentedMs(each / option.slots - 0.2)) / each
      return [{ ...purchaseOf(situation, option, count, rentedMs(tasks / count / option.slots)), usdPerTask }]
    }),
  )
  return cheapest(situation, purchases)
}

/** Of the fastest class that the budget pays for. Where results do not tell types apart, their nominal speeds do. */
export function fastestInTime(
  situation: Situation,
  tasks: number,
  deadlineMs: number,
  budgetUsd: number,
): InTime | undefined {
  const purchases = situation.options
    .flatMap((option) => cheapestInTime({ ...situation, options: [option] }, tasks, deadlineMs) ?? [])
    .filter((purchase) => commitmentUsd(situation, purchase) <= budgetUsd)
  const likelyMs = ({ option }: Purchase): number =>
    option.runMs / (option.isMeasured ? 1 : Math.max(1, option.type.speed))
  const leastMs = Math.min(...purchases.map(likelyMs))
  return cheapest(
    situation,
    purchases.filter((purchase) => likelyMs(purchase) <= SAME_CLASS * leastMs),
  )
}

/** What must be free to commit for a purchase. */
export function commitmentUsd({ billing }: Situation, { option, count, forMs }: Purchase): number {
  return count * costUsd(billing, option.usdPerHour, forMs + 1000 * LEASE_MARGIN_SECONDS)
}

export type Timed = Purchase & { finishMs: number }

/** The earliest finish that the money buys, and then no more instances than that finish takes. Undefined if none helps. */
export function soonest(
  situation: Situation,
  existing: Slots[],
  budgetUsd: number,
  leastGain = 0.1,
): Timed | undefined {
  const withoutMs = finishMs(existing, situation.waiting)
  const best = situation.options.flatMap((option) => fewestForSoonest(situation, existing, option, budgetUsd) ?? [])
  const soonestMs = Math.min(...best.map((purchase) => purchase.finishMs))
  if (!(soonestMs < (1 - leastGain) * withoutMs)) return undefined
  return cheapest(
    situation,
    best.filter((purchase) => purchase.finishMs <= soonestMs * TIE),
  )
}

function fewestForSoonest(
  situation: Situation,
  existing: Slots[],
  option: Option,
  budgetUsd: number,
): Timed | undefined {
  const { waiting, bootMs, billing, availableInstances } = situation
  const periodMs = billing.periodSeconds * 1000
  const oneWave = { option, count: 1, forMs: bootMs + option.runMs, costUsd: 0 }
  const oneSlice = { ...oneWave, forMs: bootMs + leastStayMs(situation.shape, option.runMs) }
  const most = Math.min(
    availableInstances,
    option.most ?? Infinity,
    Math.ceil(waiting / option.slots),
    // What a checkpointing task gets done is kept, so one instance is worth having for whatever the money buys.
    Math.max(
      Math.floor(budgetUsd / commitmentUsd(situation, oneWave)),
      Number(commitmentUsd(situation, oneSlice) <= budgetUsd),
    ),
  )
  const timed = (count: number): Timed => {
    const periods = Math.floor((HOUR_MS * budgetUsd) / count / option.usdPerHour / periodMs)
    const affordedMs = periods * periodMs - 1000 * LEASE_MARGIN_SECONDS
    const slots = { ...newSlots(option, count, bootMs), untilMs: affordedMs }
    // With nowhere else to run, a job gets as far as its money goes.
    const endMs = finishMs([...existing, existing.length > 0 ? slots : { ...slots, untilMs: Infinity }], waiting)
    return { ...purchaseOf(situation, option, count, Math.min(endMs, affordedMs)), finishMs: endMs }
  }
  if (most < 1) return undefined
  let best = timed(most)
  // When money is short, fewer instances may be sooner, as less of it goes on boots.
  for (let count = most >> 1; count >= 1; count >>= 1) {
    const fewer = timed(count)
    if (fewer.finishMs < best.finishMs) best = fewer
  }
  const soonestMs = best.finishMs
  for (let tooFew = 0; best.count - tooFew > 1; ) {
    const middle = timed((tooFew + best.count) >> 1)
    if (middle.finishMs <= soonestMs * TIE) best = middle
    else tooFew = middle.count
  }
  return best
}
