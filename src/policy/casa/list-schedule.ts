/**
 * List scheduling over one round's offers: each task in turn gets the slot from which its outputs would be home
 * soonest. Only the bookings that cannot be put off are made. The others just keep their slots from the
 * tasks behind them, and are thought out afresh in a later round.
 */
import TinyQueue from 'tinyqueue'
import type { Member } from '../../../protocols/ids.ts'
import type { Bid } from './assign.ts'

export interface Listed {
  runMs: number
  /** Whether it may take a slot that is only about to come free. */
  mayQueue: boolean
  /** Infinity where it may not run. It is asked anew after each booking, which may have brought files there. */
  stagingMs(site: Member): number
  /** How long its outputs would take to come home, were it to end there this long from now. */
  returningMs(site: Member, inMs: number): number
}

export interface Booking {
  site: Member
  startMs: number
}

export interface Leftovers<T> {
  booked: number
  /** When the first task that was put off should be thought about again. Infinity if none was. */
  nextMs: number
  /** Whether a slot that is free now went unused. */
  hasSpare: boolean
  unplaceable: T[]
}

interface Slot {
  freeMs: number
  /** It stands in the offer, and is not merely expected to follow a task of this list. */
  isOffered: boolean
}

/** A slot that opens this soon must be taken now, or it would stand idle for a round. */
const LOOKAHEAD_MS = 500
const SOONEST_AGAIN_MS = 250

/** `held` is how many tasks of this list's kind a site has already. */
export function listSchedule<T extends Listed>(
  tasks: T[],
  bids: (Bid & { held: number })[],
  book: (task: T, booking: Booking) => void,
): Leftovers<T> {
  const sites = bids.map(({ site, offer, held }) => {
    const startsMs = offer.waves.flatMap(({ count, startMs }) =>
      Array<number>(Math.min(count, tasks.length)).fill(startMs),
    )
    const slots = startsMs.slice(0, offer.slots).map((freeMs): Slot => ({ freeMs, isOffered: true }))
    return { site, room: offer.slots - held, slots: new TinyQueue(slots, (a, b) => a.freeMs - b.freeMs) }
  })
  const left: Leftovers<T> = { booked: 0, nextMs: Infinity, hasSpare: false, unplaceable: [] }

  for (const task of tasks) {
    let best: { at: (typeof sites)[number]; stagingMs: number; readyMs: number; doneMs: number } | undefined
    for (const at of sites) {
      const stagingMs = task.stagingMs(at.site)
      const readyMs = Math.max(at.slots.peek()?.freeMs ?? Infinity, stagingMs)
      const doneMs = readyMs + task.returningMs(at.site, readyMs + task.runMs)
      const isBetter = doneMs === best?.doneMs ? stagingMs < best.stagingMs : doneMs < (best?.doneMs ?? Infinity)
      if (isBetter) best = { at, stagingMs, readyMs, doneMs }
    }
    if (!best) {
      left.unplaceable.push(task)
      continue
    }
    const { at, stagingMs, readyMs } = best
    const { freeMs, isOffered } = at.slots.pop() as Slot
    at.slots.push({ freeMs: readyMs + task.runMs, isOffered: false })
    const spareMs = freeMs - stagingMs - LOOKAHEAD_MS
    // Where others' work holds slots, a place in the queue is worth having.
    if (isOffered && (at.room > 0 || freeMs === 0 || (spareMs <= 0 && task.mayQueue))) {
      at.room--
      left.booked++
      book(task, { site: at.site, startMs: freeMs })
    } else left.nextMs = Math.min(left.nextMs, Math.max(spareMs, SOONEST_AGAIN_MS))
  }
  left.hasSpare = sites.some(({ slots }) => slots.peek()?.freeMs === 0)
  return left
}
