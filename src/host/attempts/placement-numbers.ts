/** Which of a home's placement numbers are used up. A late or repeated assignment with a used number starts nothing. */

import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import type { ReadOnly } from '../../model/read-only.ts'
import type { GuestRecord } from '../../model/records/host.ts'
import type { Guest } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'

export function hasSeen({ seenBelow, seenAlso }: ReadOnly<GuestRecord>, placement: number): boolean {
  return placement < seenBelow || seenAlso.includes(placement)
}

export function highestSeen({ seenBelow, seenAlso }: GuestRecord): number {
  return seenAlso.reduce((highest, number) => Math.max(highest, number), seenBelow - 1)
}

export function markSeen(host: Host, guest: Guest, placement: number): void {
  const { record } = guest
  if (hasSeen(record, placement)) return
  record.seenAlso.push(placement)
  // To use up the gaps is always safe: a late assignment is then reported gone, and its home places it again.
  if (record.seenAlso.length > PEER_LIMITS.placementsAhead) record.seenBelow = highestSeen(record) + 1
  if (placement <= record.seenBelow) compact(host, record)
  else host.context.effects.write({ kind: 'guest', record })
}

/** Closes the gaps left by assignments that never arrived and that the home has given up. */
export function markSeenBelow(host: Host, guest: Guest, floor: number): void {
  if (floor <= guest.record.seenBelow) return
  guest.record.seenBelow = floor
  compact(host, guest.record)
}

function compact(host: Host, record: GuestRecord): void {
  const ahead = new Set(record.seenAlso)
  while (ahead.has(record.seenBelow)) record.seenBelow++
  record.seenAlso = record.seenAlso.filter((number) => number > record.seenBelow)
  host.context.effects.write({ kind: 'guest', record })
}
