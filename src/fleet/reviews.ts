/** Reviews each job that has a deadline or a budget: asks the planner, launches what it proposes, and warns in time. */
import { formatDuration } from '../../protocols/units.ts'
import { formatUsd } from '../burst/billing.ts'
import { finishMs } from '../burst/capacity.ts'
import type { Plan, Purchase, Situation } from '../burst/situation.ts'
import { SLOW_FACTOR } from '../home/choosing.ts'
import type { Job } from '../home/job.ts'
import { launch } from './instances.ts'
import { availableUsd } from './ledger.ts'
import { pauseOf } from './market.ts'
import { FLEET_RULES } from './rules.ts'
import { type Fleet, unwatched, type Watched, watchedOf } from './state.ts'
import { releasedMs, startingCount, survey } from './survey.ts'
import { tellOfDelays, tellOfReleases } from './telling.ts'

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
  if (!isResting(fleet, watched)) for (const purchase of plan.buy) buy(fleet, watched, situation, purchase)
  noteInstances(fleet, watched, situation)

  const warning = warningOf(fleet, job, situation, plan) ?? warningByLimit(fleet, watched, situation)
  if (warning?.text === job.progress.warning) return
  if (warning && warning.kind !== watched.warned) home.note(job, { type: 'warning', text: warning.text })
  watched.warned = warning?.kind
  job.progress.warning = warning?.text
  home.changed.add(job)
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
  job.progress.expectedEndMs = job.plannedEndMs
  home.changed.add(job)
}

/** Whatever keeps a job off the instances that it buys, it must not spend its budget on buying them again and again. */
function isResting({ context, bootMs }: Fleet, { inVain }: Watched): boolean {
  const restMs = Math.max(bootMs, FLEET_RULES.leastRestMs) * (4 ** ((inVain?.purchases ?? 0) - 1) - 1)
  return inVain !== undefined && context.nowMs < inVain.atMs + restMs
}

function buy(
  fleet: Fleet,
  { job, members, needs }: Watched,
  { goal, deadlineMs, rented, grid }: Situation,
  purchase: Purchase,
): void {
  // Slots beyond the job's own limit, or beyond its tasks, would stand idle.
  const useful = [...members].reduce((sum, member) => {
    const { counts } = member.progress
    const starting = counts.queued > 0 ? startingCount(fleet, member) : 0
    const held = grid.length + rented.length > 0 ? counts.running + starting : 0
    return sum + Math.min(member.list.maxParallel, member.unfinished - member.unready) - held
  }, 0)
  const booting = rented
    .flatMap(({ key, free }) => (fleet.host.pools.has(key) ? [] : free))
    .reduce((sum, { count }) => sum + count, 0)
  const count = Math.min(purchase.count, Math.ceil((useful - booting) / purchase.option.slots))
  const keys = count > 0 ? launch(fleet, job, { ...purchase, count }) : []
  for (const key of keys) needs.add(key)
  if (keys.length === 0) return
  const costUsd = (purchase.costUsd * keys.length) / purchase.count
  const urgency = goal === 'fastest' ? 'speed' : deadlineMs !== undefined && deadlineMs > 0 ? 'deadline' : 'waiting'
  fleet.home.note(job, {
    type: 'burst',
    instances: keys.length,
    instanceType: purchase.option.type.name,
    costUsd,
    why: purchase.isProbe ? 'probe' : urgency,
  })
}

function warningOf(
  fleet: Fleet,
  job: Job,
  situation: Situation,
  { miss, buy }: Plan,
): { kind: string; text: string } | undefined {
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

/** No money goes on a guess, but the user is told what the worst case would take. */
function warningByLimit(
  fleet: Fleet,
  watched: Watched,
  { evidence, deadlineMs }: Situation,
): { kind: string; text: string } | undefined {
  const { job } = watched
  const { limitMs } = job.shape
  if (evidence !== 'none' || deadlineMs === undefined || limitMs === undefined) return undefined
  const worst = survey(fleet, watched, FLEET_RULES.longestReviewMs, limitMs)
  const warning = warningOf(fleet, job, worst, fleet.context.settings.burst.planner(worst))
  return warning?.kind === 'deadline'
    ? { kind: 'limit', text: `if its tasks take their whole time limit, ${warning.text}` }
    : undefined
}

function remedy(fleet: Fleet, job: Job, situation: Situation, neededUsd: number | undefined): string {
  const obstacle = obstacleOf(fleet, job, situation)
  if (obstacle) return obstacle
  return neededUsd === undefined
    ? 'no instances that this site may rent would end it in time'
    : moreMoney(fleet, job, neededUsd)
}

function obstacleOf(fleet: Fleet, job: Job, { options }: Situation): string | undefined {
  if (!job.mayRent(fleet.context.self)) return 'its placement keeps it out of the cloud'
  if (job.record.spec.placement.cloud === 'private' && fleet.catalog?.zones.private.length === 0) {
    return 'this site has no private network; `peerbatch cloud network up` makes one'
  }
  return pauseOf(fleet) ?? (options.length === 0 ? 'no type of instance that fits its tasks can be had' : undefined)
}

function moreMoney(fleet: Fleet, job: Job, neededUsd: number | undefined): string {
  const { cap } = availableUsd(fleet, job)
  if (cap !== 'job') return `the ${cap}'s monthly budget is too small${neededUsd ? `, by ${formatUsd(neededUsd)}` : ''}`
  const { id, spec } = job.whole.record
  if (neededUsd === undefined)
    return `what is left of its budget pays for no task; raise it with \`peerbatch update ${id} --budget\``
  // A tenth more, as estimates move.
  const budgetUsd = Math.ceil(100 * ((spec.budgetUsd ?? 0) + 1.1 * neededUsd)) / 100
  return `a budget of $${budgetUsd.toFixed(2)} should meet it (\`peerbatch update ${id} --budget ${budgetUsd}\`)`
}
