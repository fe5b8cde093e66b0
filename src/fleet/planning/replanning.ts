/** The events that call for a new plan at once. The job's history names each, before whatever the new plan changes. */
import { formatDuration } from '../../../protocols/units.ts'
import type { Job } from '../../home/state/job.ts'
import type { Finding } from '../../policy/burst/run-time-monitor.ts'
import { type Fleet, type Instance, OWN_MACHINES, type Watched } from '../state/fleet.ts'
import { reviewIn, SHORTEST_REVIEW_MS } from './reviews.ts'

function planAgain(fleet: Fleet, watched: Watched, job: Job, cause: string): void {
  if (job.whole.unfinished === 0) return
  fleet.home.note(job.unfinished > 0 ? job : job.whole, { type: 'replanned', text: `planning again, as ${cause}` })
  watched.surveyed = undefined
  reviewIn(fleet, watched, SHORTEST_REVIEW_MS)
}

export function adaptToFinding(fleet: Fleet, watched: Watched, job: Job, type: string, finding: Finding): void {
  const where = type === OWN_MACHINES ? `at ${fleet.context.self.name}` : `on ${type}`
  const [expected, found] = [finding.expectedMs, finding.foundMs].map((ms) => formatDuration(ms / 1000))
  const change = finding.foundMs > finding.expectedMs ? 'slowed down' : 'sped up'
  const cause =
    finding.kind === 'wrong-estimate'
      ? `the estimate was wrong: tasks ${where} take ${found}, not ${expected}`
      : `tasks ${where} have ${change}, from ${expected} to ${found}`
  planAgain(fleet, watched, job, cause)
}

/** `how` follows the instance's name. */
export function adaptToLoss(fleet: Fleet, { record }: Instance, how: string): void {
  for (const watched of fleet.watched.values()) {
    if (!watched.needs.delete(record.request.key) && watched.job.whole.record.id !== record.job) continue
    planAgain(
      fleet,
      watched,
      watched.job,
      `instance ${record.id ?? 'that was starting'} (${record.request.type}) ${how}`,
    )
  }
}
