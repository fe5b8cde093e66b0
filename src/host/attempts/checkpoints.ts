/** A running attempt's checkpoints at its host, which offers them to its home one at a time. */
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { AttemptId, Member } from '../../../protocols/ids.ts'
import type { Checkpointed } from '../../../protocols/peer.ts'
import type { Host } from '../state/host.ts'
import { findAttempt } from './reconcile.ts'
import { report } from './reports.ts'

/** A worker tells of its latest again on each connection. */
export function noteCheckpoint(host: Host, id: AttemptId, latest: Checkpoint): void {
  const attempt = host.attempts.get(id)
  if (!attempt?.placement.record.template.checkpoint) return
  const { record } = attempt
  if (record.state.phase !== 'running' || latest.number <= (record.checkpoints?.latest.number ?? 0)) return
  const offered = record.checkpoints?.offered
  record.checkpoints = { latest, offered: offered ?? latest }
  host.context.effects.write({ kind: 'attempt', record })
  if (!offered) report(host, attempt)
}

export function onCheckpointed(host: Host, from: Member, { number, ...key }: Checkpointed): void {
  const attempt = findAttempt(host.guests.get(from.id), key)
  const { latest, offered } = attempt?.record.checkpoints ?? {}
  if (attempt?.record.state.phase !== 'running' || !latest || offered?.number !== number) return
  const { record } = attempt
  record.checkpoints = { latest, offered: latest.number > number ? latest : undefined }
  host.context.effects.write({ kind: 'attempt', record })
  if (latest.number > number) report(host, attempt)
}
