/** The points on which CASA as published and CASA as nodes run it differ. docs/algorithms.md measures both. */
import type { Member } from '../../../protocols/ids.ts'
import type { Random } from '../../model/random.ts'

/** One site's next wave of starts, as the home compares it with the others'. */
export interface Contender {
  startMs: number
  /** The start, or the time that the inputs need to get there if that is longer. */
  readyMs: number
  slack: number
  isHome: boolean
}

export interface CasaPolicy {
  /** Whether a single job that can start at home asks nobody else, and a task that moves goes home if that is as soon. */
  prefersHome: boolean
  /** How many neighbours hear a request or an inform. */
  sitesPerRound: number
  /** Which of them. */
  sample(neighbours: Member[], count: number, self: Member, random: Random): Member[]
  /** `forecast` plays the backfilling rule forward. `backlog` divides the queued work by the CPUs. */
  bids: 'forecast' | 'backlog'
  /** Whether a host serves its own users first and the rest in turn, rather than all in order of arrival. */
  takesTurns: boolean
  /** Whether estimates use how long like jobs ran, rather than the limit alone. */
  learnsRunTimes: boolean
  /** Those among which the winner is drawn. */
  finalists<T extends Contender>(contenders: T[]): T[]
  /** The latest start at which an offer still counts as kept. Undefined: the host takes the tasks regardless. */
  toleratedStartMs(offeredMs: number): number | undefined
  /**
   * `standing`: neighbours remember an inform, and call back when they have room.
   * `periodic`: each period, tasks that have waited at least the site's mean wait are offered again.
   */
  informs: 'standing' | 'periodic' | 'never'
  /** `stagingMs` is how long the inputs would take to get to the site that offers. */
  isWorthMoving(waitMs: number, offeredMs: number, stagingMs: number): boolean
}
