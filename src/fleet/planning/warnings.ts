/** What a review tells a job's user: a deadline at risk and what would help, late sites, and instances let go early. */

import { counted, formatDuration, formatUsd } from '../../../protocols/units.ts'
import type { JobView } from '../../home/state/job.ts'
import { currentAttempt } from '../../home/state/task-states.ts'
import { RENTED } from '../../model/records/home.ts'
import type { Plan, Situation } from '../../policy/burst/situation.ts'
import { availableUsd } from '../budget/ledger.ts'
import { pauseOf } from '../instances/market.ts'
import { quotaRefusal } from '../instances/quotas.ts'
import type { Fleet, PlanGroup } from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'
import { survey } from './survey.ts'

interface Warning {
  kind: 'passed' | 'deadline' | 'limit' | 'stranded'
  text: string
}

/** The job's status has the latest words. Its history gets a line only when the kind of warning changes. */
export function warn(fleet: Fleet, group: PlanGroup, situation: Situation, plan: Plan): void {
  const { job } = group
  const warning = warningOf(fleet, job, situation, plan) ?? warningByLimit(fleet, group, situation)
  if (warning?.text === job.progress.warning) return
  if (warning && warning.kind !== group.warned) fleet.home.note(job, { type: 'warning', text: warning.text })
  group.warned = warning?.kind
  fleet.home.setWarning(job, warning?.text)
}

function warningOf(fleet: Fleet, job: JobView, situation: Situation, { miss, buy }: Plan): Warning | undefined {
  const { deadlineMs, waiting, grid, rented } = situation
  if (deadlineMs !== undefined && deadlineMs <= 0)
    return { kind: 'passed', text: 'the deadline has passed; the job goes on' }
  if (miss) {
    const lateMs = miss.finishMs - (deadlineMs ?? 0)
    const by =
      lateMs > 0 && lateMs < Infinity ? `will be missed by about ${formatDuration(lateMs / 1000)}` : 'is at risk'
    return { kind: 'deadline', text: `the deadline ${by}: ${remedy(fleet, job, situation, miss.neededUsd)}` }
  }
  const isStranded =
    waiting > 0 &&
    situation.isOverdue &&
    grid.length + buy.length === 0 &&
    !rented.some((slots) => slots.untilMs > slots.runMs)
  if (!isStranded || !job.record.spec.budgetUsd || job.progress.counts.running > 0) return undefined
  return {
    kind: 'stranded',
    text: `the cloud cannot take it: ${obstacleOf(fleet, job, situation) ?? moreMoney(fleet, job, undefined)}`,
  }
}

/** Nothing is rented on a guessed run time, but the user is warned if tasks that use their whole limit would be late. */
function warningByLimit(fleet: Fleet, group: PlanGroup, { evidence, deadlineMs }: Situation): Warning | undefined {
  const { job } = group
  const { limitMs } = job.shape
  if (evidence !== 'none' || deadlineMs === undefined || limitMs === undefined) return undefined
  const worst = survey(fleet, group, FLEET_RULES.longestReviewMs, limitMs)
  const warning = warningOf(fleet, job, worst, fleet.context.settings.burst.planner(worst))
  return warning?.kind === 'deadline'
    ? { kind: 'limit', text: `if its tasks take their whole time limit, ${warning.text}` }
    : undefined
}

function remedy(fleet: Fleet, job: JobView, situation: Situation, neededUsd: number | undefined): string {
  const obstacle = obstacleOf(fleet, job, situation)
  if (obstacle) return obstacle
  return neededUsd === undefined
    ? (quotaRefusal(fleet) ?? 'no instances that this site may rent would end it in time')
    : moreMoney(fleet, job, neededUsd)
}

function obstacleOf(fleet: Fleet, job: JobView, { options }: Situation): string | undefined {
  const failure = job.progress.cannotStart?.find(({ site }) => site.endsWith(RENTED))
  if (failure) return `its instances ${failure.reason}`
  const { homePath, hasLocalInstances } = job.record
  if (homePath && !hasLocalInstances) return `it names ${homePath}, which an instance would lack`
  if (!job.mayRent(fleet.context.self)) return 'its placement keeps it out of the cloud'
  if (job.record.spec.placement.cloud === 'private' && fleet.catalog?.zones.private.length === 0) {
    return 'this site has no private network; `peerbatch cloud network up` makes one'
  }
  const pause = pauseOf(fleet)
  if (pause || options.length > 0) return pause
  const lack = 'no type of instance that fits its tasks can be had'
  const refusal = quotaRefusal(fleet)
  if (refusal) return `${lack}: ${refusal}`
  return job.record.spec.budgetUsd ? lack : `no site can end it in time, and a budget would not help, as ${lack}`
}

function moreMoney(fleet: Fleet, job: JobView, neededUsd: number | undefined): string {
  const { cap } = availableUsd(fleet, job)
  if (cap !== 'job') return `the ${cap}'s monthly budget is too small${neededUsd ? `, by ${formatUsd(neededUsd)}` : ''}`
  const { id, spec } = job.submitted.record
  if (neededUsd === undefined)
    return `what is left of its budget pays for no task; raise it with \`peerbatch update ${id} --budget\``
  // A tenth more, as estimates move.
  const budgetUsd = Math.ceil(100 * ((spec.budgetUsd ?? 0) + 1.1 * neededUsd)) / 100
  return `a budget of $${budgetUsd.toFixed(2)} should meet it (\`peerbatch update ${id} --budget ${budgetUsd}\`)`
}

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
