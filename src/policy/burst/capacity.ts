/** How many more tasks a set of slots gets through. It counts whole tasks, one wave after another. */
import { chanceBelow, density } from './normal-distribution.ts'
import type { Option, Slots } from './situation.ts'

/** A boot's time varies by about this part of it. */
const BOOT_SPREAD = 0.5
/** A task is in time if it starts this many of its deviations early. */
const EARLY_BY = 1.6
/** When a start is uncertain by this many waves, the sum over waves is as good as its integral. */
const BLURRED_FROM = 4

export interface Capacity {
  mean: number
  variance: number
}

export function newSlots({ slots, runMs, deviationMs }: Option, count: number, bootMs: number, delayMs = 0): Slots {
  const free = [{ count: count * slots, atMs: delayMs + bootMs, deviationMs: BOOT_SPREAD * bootMs }]
  return { free, runMs, deviationMs, untilMs: Infinity }
}

/** The tasks that the slots start in time to end by the deadline, as a random number. */
export function capacityBy(deadlineMs: number, { free, runMs, deviationMs, untilMs }: Slots, lastSize = 1): Capacity {
  // A slot leaves half of its last task's time unused, on average, so small last tasks give it more.
  const lastEndMs = deadlineMs - EARLY_BY * deviationMs * lastSize + ((1 - lastSize) * runMs) / 2
  const lastStartMs = Math.min(lastEndMs, untilMs) - runMs
  const capacity = { mean: 0, variance: 0 }
  if (lastStartMs < 0) return capacity
  for (const { count, atMs, deviationMs: firstMs } of free) {
    const waves = (lastStartMs - atMs) / runMs
    const spread = Math.hypot(firstMs, deviationMs * Math.sqrt(Math.max(0, waves))) / runMs
    if (spread > BLURRED_FROM) {
      // The faint chance that a late slot comes early, times many short tasks, would pass for real capacity.
      if (waves < 0) continue
      const z = (waves + 0.5) / spread
      capacity.mean += count * spread * (z * chanceBelow(z) + density(z))
      capacity.variance += count * spread ** 2 * chanceBelow(z)
      continue
    }
    // Waves far before the last are certain, and those far after it are not to be had.
    const certain = Math.max(0, Math.floor(waves - 4 * spread))
    capacity.mean += count * certain
    for (let wave = certain; wave <= waves + 4 * spread; wave++) {
      const chance = chanceBelow(
        (lastStartMs - atMs - wave * runMs) / (Math.hypot(firstMs, deviationMs * Math.sqrt(wave)) || 1e-9),
      )
      capacity.mean += count * chance
      capacity.variance += count * chance * (1 - chance)
    }
  }
  return capacity
}

/** When the last of the waiting tasks should end, if each takes the next free slot. Infinity if some never start. */
export function finishMs(all: Slots[], waiting: number): number {
  const startsBy = ({ free, runMs, untilMs }: Slots, atMs: number): number =>
    free.reduce(
      (sum, slot) =>
        sum + slot.count * Math.max(0, Math.floor((Math.min(atMs, untilMs - runMs) - slot.atMs) / runMs) + 1),
      0,
    )
  const suffices = (atMs: number): boolean => all.reduce((sum, slots) => sum + startsBy(slots, atMs), 0) >= waiting
  let lateMs = 1
  for (; !suffices(lateMs); lateMs *= 4) if (lateMs > 1e14) return Infinity
  for (let earlyMs = 0; lateMs - earlyMs > Math.max(1, lateMs / 2_000); ) {
    const middleMs = (earlyMs + lateMs) / 2
    if (suffices(middleMs)) lateMs = middleMs
    else earlyMs = middleMs
  }
  const lastEndMs = ({ free, runMs, untilMs }: Slots): number[] =>
    free.map(({ atMs }) => {
      const waves = Math.floor((Math.min(lateMs, untilMs - runMs) - atMs) / runMs) + 1
      return waves > 0 ? atMs + waves * runMs : 0
    })
  return all.flatMap(lastEndMs).reduce((latest, endMs) => Math.max(latest, endMs), 0)
}
