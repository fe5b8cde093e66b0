/** A host's share of a job: how many of its tasks the host has, and how they are doing there. */

import type { Member } from '../../../protocols/ids.ts'
import type { SiteTally } from '../../model/records/home.ts'

export interface Share {
  host: Member
  tally: SiteTally
  /** From the host's latest offer: how many such tasks it has room for, and when it would start the first. */
  slots: number
  offeredStartMs: number
  /** How many of the job's tasks it runs at once; 0 if it would take none. */
  width: number
  /** The most that it has run at once in the present period, which becomes its next `width`. */
  lately: { peak: number; sinceMs: number }
  /** Its tasks are taking long at present, whatever the job's mean says. */
  runsLong: boolean
  /** A task has started or succeeded there since it was last topped up. */
  needsTopUp: boolean
  /** Failures and faults since its last success, and when the latest came. */
  setbacks: number
  setbackMs: number
  /** When it last started a task, or got one while it had none. */
  activeMs: number
  setAside: boolean
  /** Its disk has had too little room since its last success, and it gets no tasks until then. */
  noRoom?: { pauseMs: number; untilMs: number }
  /** When it last refused the job because its administrator had stopped it. */
  stoppedMs?: number
}

/** How many of the job's tasks the host has now. */
export function heldIn(share: Share | undefined): number {
  return share ? share.tally.queued + share.tally.running : 0
}

export function newShare(host: Member, tally: SiteTally, nowMs: number): Share {
  return {
    host,
    tally,
    slots: 0,
    offeredStartMs: nowMs,
    width: 0,
    lately: { peak: 0, sinceMs: nowMs },
    runsLong: false,
    needsTopUp: false,
    setbacks: 0,
    setbackMs: 0,
    activeMs: nowMs,
    setAside: false,
  }
}
