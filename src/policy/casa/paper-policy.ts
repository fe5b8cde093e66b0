/** CASA as published (Huang and others), to reproduce and to measure against. */
import { digest } from '../../model/digest.ts'
import type { CasaPolicy } from './policy.ts'

export const PAPER_CASA: CasaPolicy = {
  prefersHome: false,
  sitesPerRound: 6,

  /** A site's neighbours are an arbitrary few, and always the same. */
  sample(neighbours, count, self) {
    const ranked = neighbours.map((site) => ({ site, rank: digest(`${site.id} ${self.id} ${site.id}`) }))
    return ranked
      .sort((a, b) => a.rank - b.rank)
      .slice(0, count)
      .map(({ site }) => site)
  },

  bids: 'backlog',
  takesTurns: false,
  learnsRunTimes: false,
  finalists: (contenders) => contenders,
  toleratedStartMs: () => undefined,
  informs: 'periodic',
  isWorthMoving: (waitMs, offeredMs) => offeredMs < waitMs,
}
