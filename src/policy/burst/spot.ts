/** Whether a task is better off on a spot instance, which is cheaper by the hour but may be taken back under it. */
import { RULES } from '../../model/rules.ts'

/** Far more often than most types are interrupted, as a provider's own figures are only monthly means. */
const MEAN_LIFE_MS = 24 * 3_600_000
/** Costs this close count as equal. */
const TIE = 1.01
/** The most that a task may risk of failing for the faults that it meets. */
const FAILURE_CHANCE = 0.01

export interface SpotQuestion {
  spotUsdPerHour: number
  usdPerHour: number
  /** The most work that one interruption undoes: all of the task, or what it does between two checkpoints. */
  atRiskMs: number
  /** Those that it has met already. */
  faults: number
}

export function suitsSpot({ spotUsdPerHour, usdPerHour, atRiskMs, faults }: SpotQuestion): boolean {
  const lives = Math.max(1, atRiskMs) / MEAN_LIFE_MS
  // Work that starts again after each interruption takes this many times as long, on average.
  const stretch = Math.expm1(lives) / lives
  const failureChance = (-Math.expm1(-lives)) ** (RULES.faultsPerTask - faults)
  return spotUsdPerHour * stretch <= TIE * usdPerHour && failureChance <= FAILURE_CHANCE
}
