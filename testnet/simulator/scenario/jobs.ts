/** A scenario's jobs, as their user would submit them. */
import { InputError } from '../../../node/base/errors.ts'
import type { Goal } from '../../../protocols/goals.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import { changedCaps } from '../../../src/model/jobs/placement-change.ts'
import type { Random } from '../../../src/model/random.ts'
import type { Scenario, ScenarioJob, ScenarioSite } from './schema.ts'

export interface Terms {
  /** Seconds */
  deadline?: number
  budget?: number
  goal?: Goal
  siteCap?: [site: string, cpuTime: string | null][]
}

/** With the terms that the command line gives in place of each job's own. */
export function withTerms(scenario: Scenario, { deadline, budget, goal, siteCap }: Terms): Scenario {
  const unknown = siteCap?.find(([site]) => !scenario.sites.some(({ name }) => name === site))
  if (unknown) throw new InputError(`--site-cap: the scenario has no site named ${unknown[0]}`)
  const jobs = scenario.jobs.map((job) => ({
    ...job,
    deadline: deadline ?? job.deadline,
    budgetUsd: budget ?? job.budgetUsd,
    goal: goal ?? job.goal,
    siteCaps: siteCap ? changedCaps(job.siteCaps, Object.fromEntries(siteCap)) : job.siteCaps,
  }))
  return { ...scenario, jobs }
}

/** Their mean is 1, and their order is the seed's. */
export function sizesOf({ tasks, sizeSpread }: ScenarioJob, random: Random): number[] | undefined {
  if (sizeSpread === 0) return undefined
  const sizes = Array.from({ length: tasks }, (_, at) => 1 + sizeSpread * ((2 * at + 1) / tasks - 1))
  return random.sample(sizes, tasks)
}

/** Where staging takes time, each task has an input of its own. */
export function specOf(plan: ScenarioJob, number: number, sites: ScenarioSite[], size: number[] | undefined): JobSpec {
  const { tasks, stages, cpus, memory, timeLimit, budgetUsd, goal, siteCaps } = plan
  const inputs = Array.from({ length: sites.some(({ staging }) => staging > 0) ? tasks : 0 }, (_, index) => ({
    path: `in/${index}`,
    pattern: 'in/{index}',
    sha256: `${number}f${index}`.padStart(64, '0'),
  }))
  const resources = { cpus, memoryMiB: memory, timeSeconds: timeLimit }
  const checkpoint = plan.checkpointEvery && { paths: ['state'], every: `${plan.checkpointEvery}s` }
  const bag = { command: [`task-${number}`], array: `0-${tasks - 1}`, resources, size, checkpoint }
  const work = stages > 1 ? { steps: { stage: bag }, repeat: { steps: ['stage'], rounds: stages } } : bag
  return { ...JobSpec.parse({ ...work, budgetUsd, goal, siteCaps }), inputs }
}
