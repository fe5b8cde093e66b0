/**
 * A task's run time, from results and from the tasks still running. The first results are the quickest tasks, so alone
 * they would flatter; each running task is therefore taken at what it should come to, given how long it has run.
 */
import { meanAbove } from './normal-distribution.ts'
import type { RunEstimate } from './situation.ts'

/** The spread of run times that is assumed at first, as a part of their mean, and how many results it counts for. */
const ASSUMED = { spread: 0.15, weight: 2 }
const ITERATIONS = 25
const MOST_AGES = 32

export interface Results {
  readonly count: number
  readonly sumMs: number
  readonly sumOfSquares: number
}

export const NO_RESULTS: Results = { count: 0, sumMs: 0, sumOfSquares: 0 }

export function withResult({ count, sumMs, sumOfSquares }: Results, ranMs: number): Results {
  return { count: count + 1, sumMs: sumMs + ranMs, sumOfSquares: sumOfSquares + ranMs * ranMs }
}

/** Expectation-maximization for a censored normal sample. The prior counts as `weight` results. */
export function estimateRun(results: Results, agesMs: number[], prior: { runMs: number; weight: number }): RunEstimate {
  const stride = Math.ceil(agesMs.length / MOST_AGES)
  const ages = agesMs.filter((_, at) => at % stride === 0)
  const each = agesMs.length / (ages.length || 1)
  let runMs = (results.sumMs + prior.weight * prior.runMs) / (results.count + prior.weight)
  let deviationMs = ASSUMED.spread * runMs
  for (let iteration = 0; iteration < ITERATIONS; iteration++) {
    let { count, sumMs, sumOfSquares } = results
    // A task far from its end says nothing, and would only slow the search.
    for (const ageMs of ages.filter((ageMs) => ageMs > runMs - 2.5 * deviationMs)) {
      const z = (ageMs - runMs) / deviationMs
      const above = meanAbove(z)
      count += each
      sumMs += each * (runMs + deviationMs * above)
      sumOfSquares += each * (runMs ** 2 + 2 * runMs * deviationMs * above + deviationMs ** 2 * (1 + z * above))
    }
    runMs = Math.max(1, (sumMs + prior.weight * prior.runMs) / (count + prior.weight))
    const scatter = count > 0 ? Math.max(0, sumOfSquares - (sumMs * sumMs) / count) : 0
    deviationMs = Math.sqrt((scatter + ASSUMED.weight * (ASSUMED.spread * runMs) ** 2) / (count + ASSUMED.weight))
  }
  return { runMs, deviationMs }
}

/** When a task of this age should end. */
export function remainder({ runMs, deviationMs }: RunEstimate, ageMs: number): { atMs: number; deviationMs: number } {
  const z = (ageMs - runMs) / deviationMs
  const above = meanAbove(z)
  return {
    atMs: deviationMs * (above - z),
    deviationMs: deviationMs * Math.sqrt(Math.max(0.01, 1 + z * above - above * above)),
  }
}
