/** A job's search for offers. One sweep asks wider and wider samples, until the tasks are placed or no site is left. */

import type { SiteId } from '../../../protocols/ids.ts'
import type { Refusal } from '../../../protocols/peer.ts'
import type { Timer } from '../../model/collections/agenda.ts'

export class SearchState {
  roundIsOpen = false
  /** There is news since the sweep began, so the next round begins a new sweep. */
  restart = true
  readonly asked = new Set<SiteId>()
  /** Sites to ask even if they are not neighbours. */
  readonly leads: SiteId[] = []
  /** By name, the sites that have declined in this sweep, and those whose offers it could use. */
  declines = new Map<string, Refusal>()
  readonly offering = new Set<string>()
  /** Assignments refused in a row. */
  refusals = 0
  /** How many rescheduling periods its next rest lasts, and the timer that ends the present one. */
  restPeriods = 1
  rest: Timer | undefined
}
