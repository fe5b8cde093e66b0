/** What a review adds to the job's history besides its purchases: late sites, and instances that are let go early. */
import { counted, formatDuration } from '../../../protocols/units.ts'
import { currentAttempt } from '../../home/state/task-states.ts'
import type { Plan, Situation } from '../../policy/burst/situation.ts'
import type { Fleet, PlanGroup } from '../state/fleet.ts'

/** A start is late once it has been overdue for this long, and for a task's run time. */
const LEAST_DELAY_MS = 10_000

/** Once for each delay. The survey has already allowed for it. */
export function noteDelays({ home, context }: Fleet, { job, told }: PlanGroup): void {
  for (const { host, tally } of job.shares.values()) {
    if (tally.running > 0) told.delete(host.id)
    if (tally.running > 0 || tally.queued === 0 || told.has(host.id)) continue
    const promisedMs = [...job.tasks.values()]
      .filter(({ state, site }) => state === 'queued' && site === host.name)
      .reduce((earliest, task) => Math.min(earliest, currentAttempt(task)?.expectedStartMs ?? Infinity), Infinity)
    const lateMs = context.nowMs - promisedMs
    if (lateMs < Math.max(LEAST_DELAY_MS, job.meanRunMs ?? 0)) continue
    told.add(host.id)
    const text = `planning again, as the queue at ${host.name} is ${formatDuration(lateMs / 1000)} behind its offer`
    home.note(job, { type: 'replanned', text })
  }
}

export function noteReleases(
  { home }: Fleet,
  { job, needs, told }: PlanGroup,
  { waiting, rented, deadlineMs = Infinity }: Situation,
  { spare }: Plan,
): void {
  const early = rented.filter(({ paidUntilMs }) => paidUntilMs < deadlineMs).map(({ key }) => key)
  const released = early.filter((key) => spare.includes(key) && needs.has(key) && !told.has(key))
  if (waiting === 0 || released.length === 0) return
  for (const key of released) told.add(key)
  const text = `letting ${counted(released.length, 'instance')} go once the time that is paid for ends, as the rest meet the deadline`
  home.note(job, { type: 'replanned', text })
}
