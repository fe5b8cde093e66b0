/** The events that call for a new plan at once. Each is entered in the job's history before the changes that it causes. */

import { formatDuration } from '../../../protocols/units.ts'
import type { JobView } from '../../home/state/job.ts'
import { OWN_MACHINES } from '../../home/state/run-times.ts'
import type { Finding } from '../../policy/burst/run-time-monitor.ts'
import type { Fleet, Instance, PlanGroup } from '../state/fleet.ts'
import { reviewIn, SHORTEST_REVIEW_MS } from './reviews.ts'

function planAgain(fleet: Fleet, group: PlanGroup, job: JobView, cause: string): void {
  if (job.submitted.unfinished === 0) return
  fleet.home.note(job.unfinished > 0 ? job : job.submitted, { type: 'replanned', text: `planning again, as ${cause}` })
  group.surveyed = undefined
  reviewIn(fleet, group, SHORTEST_REVIEW_MS)
}

export function replanAfterFinding(fleet: Fleet, group: PlanGroup, job: JobView, type: string, finding: Finding): void {
  const where = type === OWN_MACHINES ? `at ${fleet.context.self.name}` : `on ${type}`
  const [expected, found] = [finding.expectedMs, finding.foundMs].map((ms) => formatDuration(ms / 1000))
  const change = finding.foundMs > finding.expectedMs ? 'slowed down' : 'sped up'
  const cause =
    finding.kind === 'wrong-estimate'
      ? `the estimate was wrong: tasks ${where} take ${found}, not ${expected}`
      : `tasks ${where} have ${change}, from ${expected} to ${found}`
  planAgain(fleet, group, job, cause)
}

/** `how` follows the instance's name. */
export function replanAfterLoss(fleet: Fleet, { record }: Instance, how: string): void {
  for (const group of fleet.groups.values()) {
    if (!group.needs.delete(record.request.key) && group.job.submitted.record.id !== record.job) continue
    planAgain(fleet, group, group.job, `instance ${record.id ?? 'that was starting'} (${record.request.type}) ${how}`)
  }
}
