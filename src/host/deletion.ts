/** Deletes all that is left of a guest's jobs, which their user has deleted at home. */
import { jobOf, type Member } from '../../protocols/ids.ts'
import type { Delete } from '../../protocols/peer.ts'
import { drop } from './attempts.ts'
import { attemptsOf, type Host } from './state.ts'

export function onDelete(host: Host, from: Member, { jobs }: Delete): void {
  const { effects } = host.context
  const guest = host.guests.get(from.id)
  const deleted = new Set(guest ? jobs : [])
  for (const attempt of guest ? [...attemptsOf(guest)] : []) {
    if (deleted.has(jobOf(attempt.placement.record.job))) drop(host, attempt)
  }
  for (const job of deleted) effects.write({ kind: 'delete-guest-job', record: { home: from.id, job } })
  effects.send(from.id, { type: 'deleted', jobs })
}
