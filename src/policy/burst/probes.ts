/**
 * A type's speed on one program is a guess until a task has run on it. Before a large purchase that can wait for the
 * answer, one instance of the type is rented as a probe, and one of each close rival. They do real tasks meanwhile.
 */
import { LEASE_MARGIN_SECONDS } from '../../../protocols/cloud.ts'
import { HOUR_MS } from './billing.ts'
import { priceOfWork, purchaseOf } from './prices.ts'
import { cheapestInTime } from './purchases.ts'
import type { Option, Purchase, Situation } from './situation.ts'

const LARGE_PURCHASE = 3
const RIVALS = 2
/** A rival costs at most this many times as much, going by the guesses. */
const RIVAL_PRICE = 1.3
/** The wait may add this part to the cost, and so may each rival's probe. */
const PREMIUM = 0.04

/** What to rent in place of a purchase for these tasks: nothing while probes are out, and undefined when it should go ahead. */
export function probesFor(situation: Situation, tasks: number, deadlineMs: number): Purchase[] | undefined {
  const { options, rented, bootMs, nextReviewMs } = situation
  const now = cheapestInTime(situation, tasks, deadlineMs)
  if (!now || now.count < LARGE_PURCHASE || now.option.isMeasured) return undefined
  const answerMs = bootMs + 1.5 * now.option.runMs + nextReviewMs
  const later = cheapestInTime(situation, tasks, deadlineMs, answerMs)
  const isAffordable = later && later.usdPerTask <= (1 + PREMIUM) * now.usdPerTask && later.count <= 1.5 * now.count
  if (!isAffordable || 3 * answerMs > deadlineMs) return undefined
  if (rented.some(({ type }) => type === now.option.type.name)) return []

  const probe = (option: Option): Purchase => probeOf(situation, option)
  const isRival = (option: Option): boolean =>
    !option.isMeasured &&
    priceOfWork(option) <= RIVAL_PRICE * priceOfWork(now.option) &&
    probe(option).costUsd <= PREMIUM * now.costUsd
  // The sizes of one family have the same processor.
  const families = new Set([familyOf(now.option.type.name), ...rented.map(({ type }) => familyOf(type))])
  const rivals = options
    .filter(isRival)
    .sort((a, b) => priceOfWork(a) - priceOfWork(b) || a.usdPerHour - b.usdPerHour)
    .filter(({ type }) => !families.has(familyOf(type.name)) && families.add(familyOf(type.name)))
  return [now.option, ...rivals.slice(0, rented.length > 0 ? 0 : RIVALS)].map(probe)
}

/** With no site to start a task soon, one instance finds out how long they take. */
export function firstProbe(situation: Situation): Purchase[] {
  const { options, rented, bootMs, deadlineMs = Infinity, availableUsd } = situation
  const [option] = options.toSorted((a, b) => priceOfWork(a) - priceOfWork(b) || a.usdPerHour - b.usdPerHour)
  if (!option || rented.length > 0) return []
  const affordedMs = (0.9 * HOUR_MS * availableUsd) / option.usdPerHour - 1000 * LEASE_MARGIN_SECONDS
  const runMs = Math.max(0, Math.min(option.runMs, deadlineMs - bootMs, affordedMs - bootMs))
  return [probeOf(situation, { ...option, runMs })]
}

function probeOf(situation: Situation, option: Option): Purchase {
  return { ...purchaseOf(situation, option, 1, situation.bootMs + option.runMs), isProbe: true }
}

const familyOf = (type: string): string => type.split('.')[0] as string
