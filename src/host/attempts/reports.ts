/** What a host tells homes about their attempts. It repeats itself until they settle. */
import { treeOf } from '../../../protocols/outcome.ts'
import type { AttemptReport } from '../../../protocols/peer.ts'
import { append } from '../../model/collections/multimap.ts'
import { listingBytes, pages } from '../../model/collections/paging.ts'
import type { Attempt, Guest } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import { highestSeen } from './placement-numbers.ts'

export function sendReport(host: Host, guest: Guest, report: AttemptReport): void {
  append(host.pendingReports, guest, report)
}

export function report(host: Host, { record, placement }: Attempt): void {
  const { job, number } = placement.record
  const { state } = record
  const { task } = record.task
  const checkpoint = record.checkpoints?.offered
  sendReport(
    host,
    placement.guest,
    state.phase === 'ended'
      ? { job, placement: number, task, phase: 'ended', outcome: state.outcome, referral: state.referral, checkpoint }
      : {
          job,
          placement: number,
          task,
          phase: state.phase === 'running' ? 'running' : 'queued',
          ...(checkpoint && { checkpoint }),
        },
  )
}

/** Makes sure that the home gets a report this turn, if only an empty one. */
export function ensureReport(host: Host, guest: Guest): void {
  if (!host.pendingReports.has(guest)) host.pendingReports.set(guest, [])
}

export function sendReports(host: Host): void {
  for (const [guest, reports] of host.pendingReports) {
    const { record } = guest
    host.pendingReports.delete(guest)
    for (const attempts of reports.length > 0 ? pages(reports, reportBytes) : [[]]) {
      host.context.effects.send(record.home.id, { type: 'report', seen: highestSeen(record), attempts })
    }
  }
}

function reportBytes(report: AttemptReport): number {
  const checkpointBytes = 'checkpoint' in report ? listingBytes(report.checkpoint?.tree) : 0
  return checkpointBytes + (report.phase === 'ended' ? listingBytes(treeOf(report.outcome)) : 0)
}
