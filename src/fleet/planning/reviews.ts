/** Reviews each job that has a deadline or a budget: asks the planner, launches what it proposes, and warns in time. */

import { throttledEndMs } from '../../home/placement/objectives.ts'
import { SLOW_FACTOR } from '../../home/placement/task-order.ts'
import { roomForUser } from '../../home/placement/user-caps.ts'
import type { Job } from '../../home/state/job.ts'
import { finishMs } from '../../policy/burst/capacity.ts'
import type { Purchase, Situation } from '../../policy/burst/situation.ts'
import { launch } from '../instances/instance-states.ts'
import { type Fleet, unwatched, type Watched, watchedOf } from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'
import { tellOfDelays, tellOfReleases } from './history-entries.ts'
import { claim, readyPurchase } from './minimum-instances.ts'
import { releasedMs, startingCount, survey } from './survey.ts'
import { warn } from './warnings.ts'

/** Offers come first. */
const FIRST_REVIEW_MS = 1_500
export const SHORTEST_REVIEW_MS = 500

export function watch(fleet: Fleet, job: Job | undefined, delayMs = FIRST_REVIEW_MS): void {
  if (!job || (!watchedOf(fleet, job) && job.record.deadlineMs === undefined && !job.record.spec.budgetUsd)) return
  const own = [...fleet.instances].filter(([, { record }]) => record.job === job.whole.record.id).map(([key]) => key)
  const watched = watchedOf(fleet, job) ?? { ...unwatched(job), needs: new Set(own) }
  fleet.watched.set(job.line ?? job, watched)
  watched.members.add(job)
  if (watched.job.unfinished === 0) watched.job = job
  watched.inVain = watched.surveyed = undefined
  job.hasSlowInstances ||= watched.hasSlowInstances === true
  fleet.needsTending ||= watched.needs.size > 0
  reviewIn(fleet, watched, delayMs)
}

/** A job that has ended, or has no task left to start, needs no instance for more than it is running. */
export function releaseFinished(fleet: Fleet, changed: Iterable<Job>): void {
  for (const job of changed) {
    const watched = watchedOf(fleet, job)
    if (!watched) continue
    if (job.unfinished === 0) watched.members.delete(job)
    // Tasks that have come back are for its instances first.
    if (job.isFed && job.waiting.size > 0) fleet.needsTending ||= fleet.instances.size > 0
    const { counts, cancelled } = job.whole.progress
    if (counts.pending + counts.queued > 0 && !cancelled) continue
    fleet.needsTending ||= watched.needs.size > 0
    watched.needs.clear()
    if (watched.members.size === 0) forget(fleet, watched)
  }
}

function forget(fleet: Fleet, { job, review }: Watched): void {
  review?.timer.cancel()
  fleet.watched.delete(job.line ?? job)
  fleet.needsTending = true
}

export function reviewSoon(fleet: Fleet): void {
  for (const watched of fleet.watched.values()) reviewIn(fleet, watched, SHORTEST_REVIEW_MS)
}

export function reviewIn(fleet: Fleet, watched: Watched, delayMs: number): void {
  const atMs = fleet.context.nowMs + delayMs
  if (watched.review && watched.review.atMs <= atMs) return
  watched.review?.timer.cancel()
  watched.review = { atMs, timer: fleet.context.agenda.at(atMs, () => review(fleet, watched)) }
}

function periodMs({ context: { nowMs, settings } }: Fleet, job: Job): number {
  const leftMs = (job.whole.record.deadlineMs ?? -Infinity) - nowMs
  const patienceMs = settings.cloud?.burstAfterMs ?? Infinity
  const untilOverdueMs = releasedMs(job) + Math.min(patienceMs, FLEET_RULES.unplacedMs) - nowMs
  const wantedMs = leftMs > 0 ? leftMs / 40 : untilOverdueMs > 0 ? untilOverdueMs : patienceMs
  return Math.min(Math.max(wantedMs, SHORTEST_REVIEW_MS), FLEET_RULES.longestReviewMs)
}

function review(fleet: Fleet, watched: Watched): void {
  const job = chooseLead(fleet, watched)
  const { home, context } = fleet
  const nextMs = context.settings.burst.everyMs ?? periodMs(fleet, job)
  watched.review = undefined
  // Between two stages, a plan lasts only to keep its instances for the next.
  if (job.unfinished === 0 && (job.whole.unfinished === 0 || watched.needs.size === 0)) return forget(fleet, watched)
  reviewIn(fleet, watched, nextMs)
  // Peers come before money, and just after a boot they have not been heard yet.
  if (job.predatesBoot && home.bootGrace) return
  // Without the catalog its instances cannot be judged, and would all seem spare.
  if (!fleet.catalog && watched.needs.size > 0) return

  const situation = survey(fleet, watched, nextMs)
  const plan = context.settings.burst.planner(situation)
  tellOfDelays(fleet, watched)
  tellOfReleases(fleet, watched, situation, plan)
  watched.needs = new Set(situation.rented.map(({ key }) => key).filter((key) => !plan.spare.includes(key)))
  fleet.needsTending = true
  if (job.unfinished === 0) return
  if (!isResting(fleet, watched)) {
    const ready = readyPurchase(fleet, watched, situation, plan)
    // The rest is planned afresh, with the instances that it has claimed.
    if (ready && buy(fleet, watched, situation, ready, claim)) return reviewIn(fleet, watched, SHORTEST_REVIEW_MS)
    for (const purchase of plan.buy) buy(fleet, watched, situation, purchase, launch)
  }
  noteInstances(fleet, watched, situation)
  warn(fleet, watched, situation, plan)
}

function chooseLead({ home }: Fleet, watched: Watched): Job {
  const { job: before, members } = watched
  for (const member of members) if (member.unfinished === 0) members.delete(member)
  const workMs = (job: Job): number => (job.unfinished - job.unready) * (job.meanRunMs ?? before.meanRunMs ?? 1)
  const lead = [...members].reduce((a, b) => (a.unfinished === 0 || workMs(b) > workMs(a) ? b : a), before)
  if (lead !== before && before.progress.warning) {
    before.progress.warning = undefined
    if (before.unfinished > 0) home.changed.add(before)
  }
  watched.job = lead
  return lead
}

/** Tells the home what it cannot see of the job's instances. */
function noteInstances(
  { context, home }: Fleet,
  watched: Watched,
  { grid, rented, waiting, evidence }: Situation,
): void {
  const { job, members } = watched
  const all = [...grid, ...rented]
  const fastestMs = Math.min(...all.map(({ runMs }) => runMs))
  watched.hasSlowInstances ||= rented.some(({ runMs }) => runMs > SLOW_FACTOR * fastestMs)
  for (const member of members) member.hasSlowInstances = watched.hasSlowInstances
  const leftMs = job.isFed && rented.length > 0 && evidence !== 'none' ? finishMs(all, waiting) : Infinity
  if (waiting === 0) return
  job.plannedEndMs = leftMs < Infinity ? context.nowMs + leftMs : undefined
  if (job.plannedEndMs === undefined) return
  job.progress.expectedEndMs = Math.max(job.plannedEndMs, throttledEndMs(job, context.nowMs))
  home.changed.add(job)
}

/** Whatever keeps a job off the instances that it buys, it must not spend its budget on buying them again and again. */
function isResting({ context, bootMs }: Fleet, { inVain }: Watched): boolean {
  const restMs = Math.max(bootMs, FLEET_RULES.leastRestMs) * (4 ** ((inVain?.purchases ?? 0) - 1) - 1)
  return inVain !== undefined && context.nowMs < inVain.atMs + restMs
}

/** Returns whether it got any instance. */
function buy(
  fleet: Fleet,
  { job, members, needs }: Watched,
  { goal, deadlineMs, rented, grid }: Situation,
  purchase: Purchase,
  acquire: typeof launch,
): boolean {
  // Slots beyond the job's own limit or its user's, or beyond its tasks, would stand idle.
  const useful = [...members].reduce((sum, member) => {
    const { counts } = member.progress
    const starting = counts.queued > 0 ? startingCount(fleet, member) : 0
    const allowed = member.inFlight + roomForUser(fleet.home, member)
    const held = grid.length + rented.length > 0 ? counts.running + starting : 0
    return sum + Math.min(member.list.maxParallel, member.unfinished - member.unready, allowed) - held
  }, 0)
  const booting = rented
    .flatMap(({ key, free }) => (fleet.host.pools.has(key) ? [] : free))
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
