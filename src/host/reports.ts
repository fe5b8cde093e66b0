/** What a host tells homes about their attempts. It repeats itself until they settle. */
import type { AttemptReport } from '../../protocols/peer.ts'
import { append } from '../effects.ts'
import { listingBytes, pages } from '../paging.ts'
import { highestSeen } from './seen.ts'
import type { Attempt, Guest, Host } from './state.ts'

export function tell(host: Host, guest: Guest, report: AttemptReport): void {
  append(host.news, guest, report)
}

export function report(host: Host, { record, placement }: Attempt): void {
  const key = { job: placement.record.job, placement: record.placement, task: record.task.task }
  const { state } = record
  tell(
    host,
    placement.guest,
    state.phase === 'ended'
      ? { ...key, phase: 'ended', outcome: state.outcome, referral: state.referral }
      : { ...key, phase: state.phase === 'running' ? 'running' : 'queued' },
  )
}

/** Makes sure that the home gets a report this turn, if only an empty one. */
export function answer(host: Host, guest: Guest): void {
  if (!host.news.has(guest)) host.news.set(guest, [])
}

export function sendReports(host: Host): void {
  for (const [{ record }, reports] of host.news) {
    for (const attempts of reports.length > 0 ? pages(reports, reportBytes) : [[]]) {
      host.context.effects.send(record.home.id, { type: 'report', seen: highestSeen(record), attempts })
    }
  }
  host.news.clear()
}

function reportBytes(report: AttemptReport): number {
  return report.phase === 'ended' ? listingBytes(report.outcome.outputs) : 0
}
