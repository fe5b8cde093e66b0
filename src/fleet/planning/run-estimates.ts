/** How long a job's task of the mean size takes on the site's own machines, and on each type of instance. */

import { type InstanceType, LEASE_MARGIN_SECONDS } from '../../../protocols/cloud.ts'
import type { JobView } from '../../home/state/job.ts'
import { OWN_MACHINES, type Step } from '../../home/state/run-times.ts'
import { currentAttempt } from '../../home/state/task-states.ts'
import { append, getOrAdd } from '../../model/collections/multimap.ts'
import { RULES } from '../../model/rules.ts'
import { HOUR_MS } from '../../policy/burst/billing.ts'
import { estimateRun, NO_RESULTS } from '../../policy/burst/run-estimate.ts'
import type { RunEstimate, Situation } from '../../policy/burst/situation.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import { availableUsd } from '../budget/ledger.ts'
import { optionsFor } from '../instances/market.ts'
import { classOf, type Fleet, type PlanGroup } from '../state/fleet.ts'

/** A guess from a type's speed counts as this many results. */
const SPEED_WEIGHT = 1
/** At the last chance to act with no result yet, a task is taken to run this many times as long as the oldest has. */
const UNFINISHED_FACTOR = 2

export interface RunEstimates {
  base: RunEstimate
  evidence: Situation['evidence']
  doubt: number
  onType(type: Pick<InstanceType, 'name' | 'speed'>): RunEstimate & { isMeasured: boolean }
}

/** `supposedMs` stands in for a run time that is not known yet. */
export function runEstimatesOf(fleet: Fleet, group: PlanGroup, supposedMs?: number): RunEstimates {
  const ages = agesByType(fleet, group.job)
  const { base, evidence } = baseEstimate(fleet, group, ages, supposedMs)
  const byMachine = fleet.home.view.runTimes.byMachine(group.job)
  const known = new Map<string, ReturnType<RunEstimates['onType']>>()
  const estimate: RunEstimates['onType'] = ({ name, speed }) => {
    const results = byMachine.get(name)?.results ?? NO_RESULTS
    const scaled = fleet.context.settings.burst.scale(base, speed)
    if (results.count > 0) {
      return { ...estimateRun(results, ages.get(name) ?? [], { ...scaled, weight: SPEED_WEIGHT }), isMeasured: true }
    }
    if (evidence !== 'none') fleet.home.noteGuess(group.job, name, scaled.runMs)
    return { ...scaled, isMeasured: false }
  }
  const onType: RunEstimates['onType'] = (type) => getOrAdd(known, type.name, () => estimate(type))
  const counts = [...byMachine.values()].map(({ results }) => results.count).filter((count) => count > 0)
  const fewest = counts.length > 0 ? Math.min(...counts) : Math.max(1, group.job.progress.counts.succeeded)
  const doubt = base.deviationMs / base.runMs / Math.sqrt(fewest)
  return { base, evidence, doubt, onType }
}

/** Of the job's tasks that run here, by the type of their machine. */
function agesByType(fleet: Fleet, job: JobView): Map<string, number[]> {
  const ages = new Map<string, number[]>()
  for (const { worker, occupants } of fleet.host.view.pools.values()) {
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
  group: PlanGroup,
  ages: Map<string, number[]>,
  supposedMs: number | undefined,
): Pick<RunEstimates, 'base' | 'evidence'> {
  const { job } = group
  const local = fleet.home.view.runTimes.byMachine(job).get(OWN_MACHINES)?.results ?? NO_RESULTS
  const localAges = ages.get(OWN_MACHINES) ?? []
  if (local.count > 0) {
    const base = estimateRun(local, localAges, { runMs: 0, weight: 0 })
    const lateComers = localAges.filter((ageMs) => ageMs > base.runMs - 2 * base.deviationMs).length
    return { base, evidence: local.count < 16 && lateComers > local.count ? 'early' : 'settled' }
  }
  const { nowMs } = fleet.context
  const meanRunMs =
    (job.isPlacedByFleet ? job.meanRunMs : undefined) ?? impliedByInstancesMs(fleet, job) ?? job.meanRunMs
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
export function impliedByInstancesMs(fleet: Fleet, step: Step): number | undefined {
  const monitors = fleet.home.view.runTimes.byMachine(step)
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
function guessMs(fleet: Fleet, job: JobView, oldestMs: number): number {
  const { context, bootMs } = fleet
  const { record, shape } = job
  const unseenMs = shape.limitMs ?? Math.min(expectedRunMs(shape), trialMs(fleet, job))
  if (record.deadlineMs === undefined) return Math.max(oldestMs, unseenMs)
  const leftMs = record.deadlineMs - context.nowMs
  // Later stages are taken to be like this one, so the guess must leave time for them too.
  const depth = job.kind === 'stage' ? job.submitted.depthOf(job.stage) : 1
  if (oldestMs === 0) return Math.min(unseenMs, (leftMs - bootMs) / 2 / depth)
  const { limitMs = 0 } = shape
  const isLastChance = limitMs > 0 && leftMs <= limitMs + 3 * bootMs && oldestMs >= leftMs / 4
  return isLastChance ? Math.min(limitMs, UNFINISHED_FACTOR * oldestMs) : oldestMs
}

/** A budget too small for the usual guess still buys a try, for as long as it pays for the cheapest instance. */
function trialMs(fleet: Fleet, job: JobView): number {
  const prices = optionsFor(fleet, job, () => ({ runMs: 0, deviationMs: 0 })).map(({ usdPerHour }) => usdPerHour)
  if (prices.length === 0) return Infinity
  const affordedMs = (HOUR_MS * availableUsd(fleet, job).usd) / Math.min(...prices)
  return Math.max(RULES.leastTrialMs, 0.9 * affordedMs - 1000 * LEASE_MARGIN_SECONDS - fleet.bootMs)
}
