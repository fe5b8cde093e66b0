/** Deletes all that is left of a guest's work: of jobs that were deleted at home, or of a home that was revoked. */

import { jobOf, type Member } from '../../protocols/ids.ts'
import type { Delete } from '../../protocols/peer.ts'
import { drop, end } from './attempts/attempt-states.ts'
import { attemptsOf, type Guest } from './state/attempt.ts'
import type { Host } from './state/host.ts'

export function onDelete(host: Host, from: Member, { jobs }: Delete): void {
  const { effects } = host.context
  const guest = host.guests.get(from.id)
  if (guest) {
    const deleted = new Set(jobs)
    for (const attempt of [...attemptsOf(guest)]) {
      if (deleted.has(jobOf(attempt.placement.record.job))) drop(host, attempt)
    }
    for (const job of deleted) effects.write({ kind: 'delete-guest-job', record: { home: from.id, job } })
  }
  effects.send(from.id, { type: 'deleted', jobs })
}

/** For a home that has left the federation. */
export function dropAllOf(host: Host, guest: Guest): void {
  for (const attempt of [...attemptsOf(guest)]) {
    end(host, attempt, { result: 'cancelled', reason: 'its home and this site no longer share a federation' })
    drop(host, attempt)
  }
  host.pendingReports.delete(guest)
}
