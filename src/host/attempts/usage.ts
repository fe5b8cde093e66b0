/** What a host records of its attempts for its administrator. Each record shares a commit with the change that it tells of. */
import { jobOf } from '../../../protocols/ids.ts'
import { usageOf } from '../../model/records/usage.ts'
import type { Attempt } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'

/** For an attempt that is about to end. Where its worker could not say how long it ran, it counts until now. */
export function noteEnding({ context }: Host, { record, placement }: Attempt, reportedMs?: number): void {
  const { state } = record
  const { user, shape, acceptedMs } = placement.record
  const measuredMs = reportedMs ?? (state.phase === 'running' ? context.nowMs - state.sinceMs : undefined)
  if (state.phase === 'ended' || measuredMs === undefined) return
  const isRented = state.phase !== 'queued' && state.rented
  const kind = placement.isGuest ? 'lent' : isRented ? 'bought' : 'home'
  const ranMs = Math.min(measuredMs, context.nowMs - acceptedMs)
  context.effects.write({
    kind: 'usage',
    record: usageOf({ kind, site: placement.home, user, ranMs }, shape.asked ?? shape),
  })
}

/** Tasks of one placement that differ only in their index share one entry in the audit log. */
export function noteGuestRun({ context }: Host, { record: { task }, placement }: Attempt): void {
  const { user, job, template } = placement.record
  if (!task.parameters && !task.inputs) {
    if (placement.audited) return
    placement.audited = true
  }
  context.effects.write({ kind: 'guest-run', record: { site: placement.home, user, job: jobOf(job), template, task } })
}
