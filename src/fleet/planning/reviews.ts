/** Reviews each job that has a deadline or a budget: asks the planner, launches what it proposes, and warns in time. */

import { formatDuration } from '../../../protocols/units.ts'
import { SLOW_FACTOR } from '../../home/placement/task-order.ts'
import type { JobView } from '../../home/state/job.ts'
import { OWN_MACHINES } from '../../home/state/run-times.ts'
import { finishMs } from '../../policy/burst/capacity.ts'
import type { Finding } from '../../policy/burst/run-time-monitor.ts'
import type { Purchase, Situation } from '../../policy/burst/situation.ts'
import { launch } from '../instances/instance-states.ts'
import { type Fleet, groupFor, groupOf, type Instance, keyOfGroup, type PlanGroup } from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'
import { claim, readyPurchase } from './minimum-instances.ts'
import { releasedMs, startingCount, survey } from './survey.ts'
import { noteDelays, noteReleases, warn } from './warnings.ts'

/** The first review waits until the sites have had time to offer. */
const FIRST_REVIEW_MS = 1_500
const SHORTEST_REVIEW_MS = 500

export function startPlanning(fleet: Fleet, job: JobView | undefined, delayMs = FIRST_REVIEW_MS): void {
  if (!job || (!groupOf(fleet, job) && job.record.deadlineMs === undefined && !job.record.spec.budgetUsd)) return
  const own = [...fleet.instances]
    .filter(([, { record }]) => record.job === job.submitted.record.id)
    .map(([key]) => key)
  const group = groupOf(fleet, job) ?? { ...groupFor(job), needs: new Set(own) }
  fleet.groups.set(keyOfGroup(job), group)
  group.members.add(job)
  if (group.job.unfinished === 0) group.job = job
  group.unusedPurchases = group.surveyed = undefined
  if (group.hasSlowInstances) fleet.home.setInstancesSlow(job, true)
  fleet.needsMaintenance ||= group.needs.size > 0
  reviewIn(fleet, group, delayMs)
}

/** A job that has ended, or has no task left to start, needs no instance for more than it is running. */
export function releaseFinished(fleet: Fleet, changed: Iterable<JobView>): void {
  for (const job of changed) {
    const group = groupOf(fleet, job)
    if (!group) continue
    if (job.unfinished === 0) group.members.delete(job)
    // Tasks that have come back are for its instances first.
    if (job.isPlacedByFleet && job.waiting.size > 0) fleet.needsMaintenance ||= fleet.instances.size > 0
    const { counts, cancelled } = job.submitted.progress
    if (counts.pending + counts.queued > 0 && !cancelled) continue
    fleet.needsMaintenance ||= group.needs.size > 0
    group.needs.clear()
    if (group.members.size === 0) forget(fleet, group)
  }
}

function forget(fleet: Fleet, { job, review }: PlanGroup): void {
  review?.cancel()
  fleet.groups.delete(keyOfGroup(job))
  fleet.needsMaintenance = true
}

export function reviewSoon(fleet: Fleet): void {
  for (const group of fleet.groups.values()) reviewIn(fleet, group, SHORTEST_REVIEW_MS)
}

function reviewIn(fleet: Fleet, group: PlanGroup, delayMs: number): void {
  const atMs = fleet.context.nowMs + delayMs
  if (group.review && group.review.atMs <= atMs) return
  group.review?.cancel()
  group.review = fleet.context.agenda.at(atMs, () => review(fleet, group))
}

function periodMs({ context: { nowMs, settings } }: Fleet, job: JobView): number {
  const leftMs = (job.submitted.record.deadlineMs ?? -Infinity) - nowMs
  const patienceMs = settings.cloud?.burstAfterMs ?? Infinity
  const untilOverdueMs = releasedMs(job) + Math.min(patienceMs, FLEET_RULES.unplacedMs) - nowMs
  const wantedMs = leftMs > 0 ? leftMs / 40 : untilOverdueMs > 0 ? untilOverdueMs : patienceMs
  return Math.min(Math.max(wantedMs, SHORTEST_REVIEW_MS), FLEET_RULES.longestReviewMs)
}

function review(fleet: Fleet, group: PlanGroup): void {
  const job = chooseLead(fleet, group)
  const { home, context } = fleet
  const nextMs = context.settings.burst.everyMs ?? periodMs(fleet, job)
  group.review = undefined
  // Between two stages, a plan lasts only to keep its instances for the next.
  if (job.unfinished === 0 && (job.submitted.unfinished === 0 || group.needs.size === 0)) return forget(fleet, group)
  reviewIn(fleet, group, nextMs)
  // Peers are tried before money is spent, and just after a boot they have not answered yet.
  if (job.predatesBoot && home.view.bootGrace) return
  // Without the catalog its instances cannot be judged, and would all seem spare.
  if (!fleet.catalog && group.needs.size > 0) return

  const situation = survey(fleet, group, nextMs)
  const plan = context.settings.burst.planner(situation)
  noteDelays(fleet, group)
  noteReleases(fleet, group, situation, plan)
  group.needs = new Set(situation.rented.map(({ key }) => key).filter((key) => !plan.spare.includes(key)))
  fleet.needsMaintenance = true
  if (job.unfinished === 0) return
  if (!isResting(fleet, group)) {
    const ready = readyPurchase(fleet, group, situation, plan)
    // The rest is planned afresh, with the instances that it has claimed.
    if (ready && buy(fleet, group, situation, ready, claim)) return reviewIn(fleet, group, SHORTEST_REVIEW_MS)
    for (const purchase of plan.buy) buy(fleet, group, situation, purchase, launch)
  }
  noteInstances(fleet, group, situation)
  warn(fleet, group, situation, plan)
}

function chooseLead({ home }: Fleet, group: PlanGroup): JobView {
  const { job: before, members } = group
  for (const member of members) if (member.unfinished === 0) members.delete(member)
  const workMs = (job: JobView): number => (job.unfinished - job.unready) * (job.meanRunMs ?? before.meanRunMs ?? 1)
  const lead = [...members].reduce((a, b) => (a.unfinished === 0 || workMs(b) > workMs(a) ? b : a), before)
  if (lead !== before && before.progress.warning) home.setWarning(before, undefined)
  group.job = lead
  return lead
}

/** Tells the home what it cannot see of the job's instances. */
function noteInstances(
  { context, home }: Fleet,
  group: PlanGroup,
  { grid, rented, waiting, evidence }: Situation,
): void {
  const { job, members } = group
  const all = [...grid, ...rented]
  const fastestMs = Math.min(...all.map(({ runMs }) => runMs))
  group.hasSlowInstances ||= rented.some(({ runMs }) => runMs > SLOW_FACTOR * fastestMs)
  for (const member of members) home.setInstancesSlow(member, group.hasSlowInstances)
  const leftMs = job.isPlacedByFleet && rented.length > 0 && evidence !== 'none' ? finishMs(all, waiting) : Infinity
  if (waiting > 0) home.setPlannedEnd(job, leftMs < Infinity ? context.nowMs + leftMs : undefined)
}

/** Whatever keeps a job off the instances that it buys, it must not spend its budget on buying them again and again. */
function isResting({ context, bootMs }: Fleet, { unusedPurchases }: PlanGroup): boolean {
  const restMs = Math.max(bootMs, FLEET_RULES.leastRestMs) * (4 ** ((unusedPurchases?.purchases ?? 0) - 1) - 1)
  return unusedPurchases !== undefined && context.nowMs < unusedPurchases.atMs + restMs
}

/** Returns whether it got any instance. */
function buy(
  fleet: Fleet,
  { job, members, needs }: PlanGroup,
  { goal, deadlineMs, rented, grid }: Situation,
  purchase: Purchase,
  acquire: typeof launch,
): boolean {
  // Slots beyond the job's own limit or its user's, or beyond its tasks, would stand idle.
  const useful = [...members].reduce((sum, member) => {
    const { counts } = member.progress
    const starting = counts.queued > 0 ? startingCount(fleet, member) : 0
    const allowed = member.inFlight + fleet.home.roomForUser(member)
    const held = grid.length + rented.length > 0 ? counts.running + starting : 0
    return sum + Math.min(member.list.maxParallel, member.unfinished - member.unready, allowed) - held
  }, 0)
  const booting = rented
    .flatMap(({ key, free }) => (fleet.host.view.pools.has(key) ? [] : free))
    .reduce((sum, { count }) => sum + count, 0)
  const count = Math.min(purchase.count, Math.ceil((useful - booting) / purchase.option.slots))
  const keys = count > 0 ? acquire(fleet, job, { ...purchase, count }) : []
  for (const key of keys) needs.add(key)
  if (keys.length === 0) return false
  const costUsd = (purchase.costUsd * keys.length) / purchase.count
  const urgency = goal === 'fastest' ? 'speed' : deadlineMs !== undefined && deadlineMs > 0 ? 'deadline' : 'waiting'
  fleet.home.note(job, {
    type: 'burst',
    instances: keys.length,
    instanceType: purchase.option.type.name,
    costUsd,
    why: purchase.isProbe ? 'probe' : urgency,
  })
  return true
}

/** For an event that calls for a new plan at once. It is entered in the job's history before the changes that it causes. */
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
