/** A host's stored records in memory, linked up: each home has placements, and each placement has attempts. */

import type { Sha256 } from '../../../protocols/ids.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import type { Multiset } from '../../model/collections/multiset.ts'
import type { ReadOnly } from '../../model/read-only.ts'
import type { AttemptRecord, GuestRecord, Lodging, PlacementRecord } from '../../model/records/host.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'

/** One home, as this host sees it. The site's own home is one too. */
export interface Guest {
  record: GuestRecord
  placements: Map<number, Placement>
  /** How many of its attempts wait. */
  queued: number
  /** The files that its ended attempts made, by job and hash. */
  outputs: Multiset<string>
  /** An upper bound on what is held for it. It only grows, and is counted afresh when it reaches a limit. */
  heldAtMost?: HeldAmount
  reminder?: Timer
}

export interface HeldAmount {
  attempts: number
  bytes: number
}

export interface Placement extends Demand {
  record: PlacementRecord
  guest: Guest
  attempts: Map<number, Attempt>
  /** The ticket of the transfer, while the inputs are on their way. */
  staging?: number
  waitLimit?: Timer
  /** The size of its assignment, as JSON. */
  bytes?: number
  /** The audit log has been told of its tasks that differ only in their index. */
  audited?: boolean
  /** The same for placements that are alike in submitter, needs and permitted sites. */
  kind: string
}

export interface Attempt {
  record: AttemptRecord
  placement: Placement
  /** Read from disk at boot, and not yet named by its home since. */
  unconfirmed?: boolean
  /** Its place in the queue's order. */
  arrival: number
  /** Since when it has waited, here and in other queues. */
  sinceMs: number
  /** A younger task has started before it, and whether one such had fewer CPUs. */
  passedBy?: 'narrower' | 'other'
  /** Since when a batch system has left it waiting beside room that would hold it. */
  passedOverMs?: number
  inputHashes?: Set<Sha256>
}

export function* attemptsOf(guest: Guest): Generator<Attempt> {
  for (const placement of guest.placements.values()) yield* placement.attempts.values()
}

/** Whether a queued attempt may take a slot, or go to a batch system. */
export function isReady(attempt: ReadOnly<Attempt>): boolean {
  return attempt.placement.staging === undefined && !attempt.unconfirmed && !lodgingOf(attempt)
}

export function lodgingOf({ record: { state } }: ReadOnly<Attempt>): Lodging | undefined {
  return state.phase === 'queued' ? state.lodging : undefined
}

export function takesCheckpoints({ placement }: ReadOnly<Attempt>): boolean {
  return placement.record.template.checkpoint !== undefined
}
