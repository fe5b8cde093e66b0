/** CASA as nodes run it. */
import type { Shape } from '../../../protocols/peer.ts'
import { RULES } from '../../model/rules.ts'
import type { CasaPolicy } from './policy.ts'

/** Starts this close to the best are as good as the best, for all that an estimate can tell. */
const NEAR_BEST = { factor: 1.1, plusMs: 1_000 }

export const DEFAULT_CASA: CasaPolicy = {
  prefersHome: true,
  sitesPerRound: 6,
  sample: (neighbours, count, _self, random) => random.sample(neighbours, count),
  bids: 'forecast',
  takesTurns: true,
  learnsRunTimes: true,

  /**
   * The home, unless leaving it is worthwhile. Otherwise those that could start about soonest, and if some of them are
   * free now, the tightest fits, which keeps wide holes for wide tasks.
   */
  finalists(contenders) {
    const bestMs = Math.min(...contenders.map(({ readyMs }) => readyMs))
    const home = contenders.find(({ isHome }) => isHome)
    if (home && !isWorthwhile(home.readyMs, bestMs)) return [home]
    const near = contenders.filter(({ readyMs }) => readyMs <= bestMs * NEAR_BEST.factor + NEAR_BEST.plusMs)
    const free = near.filter(({ startMs }) => startMs === 0)
    const tightest = Math.min(...free.map(({ slack }) => slack))
    return free.length > 0 ? free.filter(({ slack }) => slack === tightest) : near
  },

  toleratedStartMs: (offeredMs) => (offeredMs === 0 ? 0 : 1.5 * offeredMs + NEAR_BEST.plusMs),
  informs: 'standing',
  isWorthMoving: (waitMs, offeredMs, stagingMs) => isWorthwhile(waitMs, Math.max(offeredMs, stagingMs)),
}

/** Estimates are rough, so only a wait that at least halves is a real gain. */
function isWorthwhile(waitMs: number, newWaitMs: number): boolean {
  return 2 * newWaitMs <= waitMs && waitMs - newWaitMs >= RULES.leastGainMs
}

/** How long the inputs take to reach another site, over a link of which nothing is known. */
export function assumedStagingMs(shape: Shape): number {
  return (shape.inputBytes ?? 0) / RULES.bytesPerMs
}
