/** The published rules, to reproduce and to measure against. All keep an instance until it is idle. */
import { cometPurchases } from './comet-planner.ts'
import { distance, purchaseOf } from './prices.ts'
import type { BurstPolicy, Option, Plan, Purchase, Situation, Slots } from './situation.ts'

export const PAPER_BURST: BurstPolicy = {
  planner: plan,
  scale: ({ runMs, deviationMs }, speed) => ({ runMs: runMs / speed, deviationMs: deviationMs / speed }),
}

function plan(situation: Situation): Plan {
  const { waiting, later, rented } = situation
  return { buy: purchases(situation), spare: waiting + later.tasks === 0 ? rented.map(({ key }) => key) : [] }
}

/** Only CometCloud knows of goals. */
function purchases(situation: Situation): Purchase[] {
  const { goal, deadlineMs, later } = situation
  if (goal) return cometPurchases(situation)
  return deadlineMs === undefined ? watchdog(situation) : extendResources(situation, deadlineMs * later.ownPart)
}

const width = (all: Slots[]): number => all.flatMap(({ free }) => free).reduce((sum, { count }) => sum + count, 0)
const busy = (all: Slots[]): number =>
  width(all.map((slots) => ({ ...slots, free: slots.free.filter(({ atMs }) => atMs > 0) })))

/** The greedy watchdog of Virtual Organization Clusters: a slot for each task that has none, of the broker's nearest type. */
function watchdog(situation: Situation): Purchase[] {
  const { shape, options, waiting, rented, isOverdue, bootMs, availableInstances } = situation
  const [option] = options.toSorted((a, b) => distance(shape, a.type) - distance(shape, b.type))
  if (!option || !isOverdue) return []
  const count = Math.min(availableInstances, Math.ceil((waiting - width(rented)) / option.slots))
  return count > 0 ? [purchaseOf(situation, option, count, bootMs + option.runMs)] : []
}

/**
 * InterS's Algorithm 1. Its listing never updates the best cost, and leaves out instances that it already has,
 * which would buy them again each minute; both are mended.
 */
function extendResources(situation: Situation, remainingMs: number): Purchase[] {
  const { grid, rented, waiting, evidence, options, availableUsd, availableInstances } = situation
  if (evidence === 'none' || remainingMs <= 0) return []
  const all = [...grid, ...rented]
  const fitting = all.reduce((sum, slots) => sum + (width([slots]) * remainingMs) / slots.runMs, 0)
  const excess = Math.min(waiting, waiting + busy(all) - Math.floor(fitting))
  if (excess <= 0) return []

  const total = (mix: Purchase[], of: 'costUsd' | 'count'): number =>
    mix.reduce((sum, purchase) => sum + purchase[of], 0)
  const mixes = [...new Set(options.map(({ type }) => type.speed))].map((speed) => {
    const types = options.filter(({ type }) => type.speed === speed)
    const runMs = Math.min(...types.map((option) => option.runMs))
    return cheapestMix(situation, types, Math.min(excess, Math.ceil((excess * runMs) / remainingMs)), remainingMs)
  })
  const allowed = mixes.filter(
    (mix) => total(mix, 'costUsd') <= availableUsd && total(mix, 'count') <= availableInstances,
  )
  return allowed.sort((a, b) => total(a, 'costUsd') - total(b, 'costUsd'))[0] ?? []
}

/** The cheapest instances with this many slots in all, and of equally cheap ones the largest. */
function cheapestMix(situation: Situation, types: Option[], slots: number, forMs: number): Purchase[] {
  const best: { usdPerHour: number; option?: Option }[] = [{ usdPerHour: 0 }]
  for (let wanted = 1; wanted <= slots; wanted++) {
    const ways = types.map((option) => ({
      option,
      usdPerHour: option.usdPerHour + (best[Math.max(0, wanted - option.slots)]?.usdPerHour ?? 0),
    }))
    best.push(ways.reduce(betterOf))
  }
  const counts = new Map<Option, number>()
  for (let left = slots, option = best[left]?.option; option; option = best[left]?.option) {
    counts.set(option, (counts.get(option) ?? 0) + 1)
    left -= option.slots
  }
  return [...counts].map(([option, count]) => purchaseOf(situation, option, count, forMs))
}

function betterOf<Way extends { usdPerHour: number; option: Option }>(a: Way, b: Way): Way {
  if (Math.abs(a.usdPerHour - b.usdPerHour) < 1e-9) return a.option.slots > b.option.slots ? a : b
  return a.usdPerHour < b.usdPerHour ? a : b
}
