/** Every scenario under both policies on one log, each averaged over the seeds, beside the central queues. */
import type { Trace } from '../../traces/swf.ts'
import { type Federation, POLICIES } from '../trace/options.ts'
import { type ReplayOptions, SCENARIOS } from '../trace/replay.ts'
import { replayAll } from './replay-all.ts'
import { average, type Summary } from './summary.ts'

export type Scenario = ReplayOptions['scenario']

/** The others draw nothing at random, so one replay stands for every seed. */
const SEEDED: Scenario[] = ['dec-g', 'dec-p']

export interface Contender {
  scenario: Scenario
  /** Null for the central queues, which have none. */
  policy: ReplayOptions['policy'] | null
}

export interface Result extends Contender, Summary {
  meanWaitSecondsBySeed: number[]
}

export interface Comparison extends Trace {
  federation: Federation
  seeds: number[]
  results: Result[]
}

const CONTENDERS = SCENARIOS.flatMap((scenario): Contender[] =>
  scenario.startsWith('central-') ? [{ scenario, policy: null }] : POLICIES.map((policy) => ({ scenario, policy })),
)

export async function compare(trace: Trace, federation: Federation, seeds: number[]): Promise<Comparison> {
  const seedsOf = ({ scenario }: Contender): number[] => (SEEDED.includes(scenario) ? seeds : seeds.slice(0, 1))
  const replays = CONTENDERS.flatMap((contender) => {
    const { scenario, policy } = contender
    return seedsOf(contender).map((seed) => ({ ...federation, scenario, policy: policy ?? 'default', seed }))
  })
  const summaries = await replayAll(trace.jobs, replays)
  const results = CONTENDERS.map((contender) => {
    const own = summaries.splice(0, seedsOf(contender).length)
    return { ...contender, ...average(own), meanWaitSecondsBySeed: own.map(({ metrics }) => metrics.meanWaitSeconds) }
  })
  return { ...trace, federation, seeds, results }
}

/** The result under the policy that nodes run. */
export function resultOf({ results }: Comparison, scenario: Scenario): Result {
  const result = results.find((one) => one.scenario === scenario && one.policy !== 'paper')
  if (!result) throw new Error(`${scenario} was not compared`)
  return result
}

/** Not finite when nobody waits in that scenario. */
export function ratioTo(scenario: Scenario, comparison: Comparison, { metrics }: Result): number {
  return metrics.meanWaitSeconds / resultOf(comparison, scenario).metrics.meanWaitSeconds
}
