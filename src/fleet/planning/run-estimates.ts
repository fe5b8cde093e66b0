/** How long a job's task of the mean size takes on the site's own machines, and on each type of instance. */
import { type InstanceType, LEASE_MARGIN_SECONDS } from '../../../protocols/cloud.ts'
import type { Job } from '../../home/state/job.ts'
import { currentAttempt } from '../../home/state/task-states.ts'
import { append } from '../../model/collections/multimap.ts'
import { RULES } from '../../model/rules.ts'
import { HOUR_MS } from '../../policy/burst/billing.ts'
import { estimateRun, NO_RESULTS } from '../../policy/burst/run-estimate.ts'
import type { RunEstimate, Situation } from '../../policy/burst/situation.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import { availableUsd } from '../budget/ledger.ts'
import { optionsFor } from '../instances/market.ts'
import { classOf, type Fleet, monitorOf, monitorsOf, OWN_MACHINES, type Watched } from '../state/fleet.ts'

/** A guess from a type's speed counts as this many results. */
const SPEED_WEIGHT = 1
/** At the last chance to act with no result yet, a task is taken to run this many times as long as the oldest has. */
const UNFINISHED_FACTOR = 2

export interface RunTimes {
  base: RunEstimate
  evidence: Situation['evidence']
  doubt: number
  onType(type: Pick<InstanceType, 'name' | 'speed'>): RunEstimate & { isMeasured: boolean }
}

/** `supposedMs` stands in for a run time that is not known yet. */
export function runTimesOf(fleet: Fleet, watched: Watched, supposedMs?: number): RunTimes {
  const ages = agesByType(fleet, watched.job)
  const { base, evidence } = baseEstimate(fleet, watched, ages, supposedMs)
  const known = new Map<string, ReturnType<RunTimes['onType']>>()
  const estimate: RunTimes['onType'] = ({ name, speed }) => {
    const monitor = monitorOf(fleet, watched.job, name)
    const { results } = monitor
    const scaled = fleet.context.settings.burst.scale(base, speed)
    if (results.count > 0) {
      return { ...estimateRun(results, ages.get(name) ?? [], { ...scaled, weight: SPEED_WEIGHT }), isMeasured: true }
    }
    if (evidence !== 'none') monitor.guessMs = scaled.runMs
    return { ...scaled, isMeasured: false }
  }
  const onType: RunTimes['onType'] = (type) => {
    const found = known.get(type.name) ?? estimate(type)
    known.set(type.name, found)
    return found
  }
  const counts = [...monitorsOf(fleet, watched.job).values()]
    .map(({ results }) => results.count)
    .filter((count) => count > 0)
  const fewest = counts.length > 0 ? Math.min(...counts) : Math.max(1, watched.job.progress.counts.succeeded)
  const doubt = base.deviationMs / base.runMs / Math.sqrt(fewest)
  return { base, evidence, doubt, onType }
}

/** Of the job's tasks that run here, by the type of their machine. */
function agesByType(fleet: Fleet, job: Job): Map<string, number[]> {
  const ages = new Map<string, number[]>()
  for (const { worker, occupants } of fleet.host.pools.values()) {
    const type = classOf(fleet, worker)
    for (const { attempt, startedMs } of occupants) {
      if (attempt.placement.record.job !== job.record.id) continue
      append(ages, type, (fleet.context.nowMs - startedMs) / job.sizeOf(attempt.record.task.task))
    }
  }
  return ages
}

function baseEstimate(
  fleet: Fleet,
  watched: Watched,
  ages: Map<string, number[]>,
  supposedMs: number | undefined,
): Pick<RunTimes, 'base' | 'evidence'> {
  const { job } = watched
  const local = monitorOf(fleet, job, OWN_MACHINES).results
  const localAges = ages.get(OWN_MACHINES) ?? []
  if (local.count > 0) {
    const base = estimateRun(local, localAges, { runMs: 0, weight: 0 })
    const lateComers = localAges.filter((ageMs) => ageMs > base.runMs - 2 * base.deviationMs).length
    return { base, evidence: local.count < 16 && lateComers > local.count ? 'early' : 'settled' }
  }
  const { nowMs } = fleet.context
  const meanRunMs = (job.isFed ? job.meanRunMs : undefined) ?? impliedByInstancesMs(fleet, job) ?? job.meanRunMs
  const atSitesMs = [...job.tasks.values()].flatMap((task) =>
    task.state === 'running' && !currentAttempt(task)?.isRented
      ? [(nowMs - (task.startedMs ?? nowMs)) / job.sizeOf(task.task)]
      : [],
  )
  const onInstancesMs = (fleet.catalog?.types ?? []).flatMap(({ name, speed }) =>
    (ages.get(name) ?? []).map((ageMs) => ageMs / slownessOf(fleet, speed)),
  )
  const oldestMs = [...atSitesMs, ...onInstancesMs].reduce((a, b) => Math.max(a, b), 0)
  const runMs =
    meanRunMs === undefined ? (supposedMs ?? guessMs(fleet, job, oldestMs)) : Math.max(meanRunMs, oldestMs / 2)
  const base = estimateRun(NO_RESULTS, [], { runMs: Math.max(runMs, 1), weight: 1 })
  return { base, evidence: meanRunMs === undefined ? 'none' : 'settled' }
}

function slownessOf({ context }: Fleet, speed: number): number {
  return context.settings.burst.scale({ runMs: 1, deviationMs: 0 }, speed).runMs
}

/** The time at the sites that would, scaled by each type's speed, have foretold the results on instances. */
export function impliedByInstancesMs(fleet: Fleet, job: Pick<Job, 'whole' | 'stage'>): number | undefined {
  const monitors = monitorsOf(fleet, job)
  let count = 0
  let sumMs = 0
  for (const { name, speed } of fleet.catalog?.types ?? []) {
    const { results = NO_RESULTS } = monitors.get(name) ?? {}
    count += results.count
    sumMs += results.sumMs / slownessOf(fleet, speed)
  }
  return count > 0 ? sumMs / count : undefined
}

/**
 * With no result to go by, a deadline is judged by the least that a task can take, so that no money goes on a guess.
 * Only when a result might come too late to act on does the limit count.
 */
function guessMs(fleet: Fleet, job: Job, oldestMs: number): number {
  const { context, bootMs } = fleet
  const { record, shape, workflow, stage } = job
  const unseenMs = shape.limitMs ?? Math.min(expectedRunMs(shape), trialMs(fleet, job))
  if (record.deadlineMs === undefined) return Math.max(oldestMs, unseenMs)
  const leftMs = record.deadlineMs - context.nowMs
  // Later stages are taken to be like this one, so the guess must leave time for them too.
  const depth = stage && workflow ? workflow.depthOf(stage) : 1
  if (oldestMs === 0) return Math.min(unseenMs, (leftMs - bootMs) / 2 / depth)
  const { limitMs = 0 } = shape
  const isLastChance = limitMs > 0 && leftMs <= limitMs + 3 * bootMs && oldestMs >= leftMs / 4
  return isLastChance ? Math.min(limitMs, UNFINISHED_FACTOR * oldestMs) : oldestMs
}

/** A budget too small for the usual guess still buys a try, for as long as it pays for the cheapest instance. */
function trialMs(fleet: Fleet, job: Job): number {
  const prices = optionsFor(fleet, job, () => ({ runMs: 0, deviationMs: 0 })).map(({ usdPerHour }) => usdPerHour)
  if (prices.length === 0) return Infinity
  const affordedMs = (HOUR_MS * availableUsd(fleet, job).usd) / Math.min(...prices)
  return Math.max(RULES.leastTrialMs, 0.9 * affordedMs - 1000 * LEASE_MARGIN_SECONDS - fleet.bootMs)
}
