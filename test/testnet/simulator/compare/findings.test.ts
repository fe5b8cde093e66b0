import { expect, test } from 'vitest'
import { headline, remarks } from '../../../../testnet/simulator/compare/findings.ts'
import { renderReport } from '../../../../testnet/simulator/compare/report.ts'
import { summarize } from '../../../../testnet/simulator/compare/summary.ts'

/** Each site has one job, which waits as given. NaN is a job that never ran. */
function comparisonOf(alone: number[], federated: number[]) {
  const sites = alone.map(() => 1)
  const job = { cpus: 1, submitSeconds: 0, runSeconds: 60, limitSeconds: 60, user: -1, program: -1 }
  const jobs = sites.map((_, at) => ({ ...job, id: at, home: at }))
  const result = (scenario, waits: number[]) => {
    const schedule = { site: Int32Array.from(sites.keys()), startSeconds: Float64Array.from(waits) }
    const summary = summarize(jobs, sites, { schedule, messages: {}, negotiationMessages: 0 })
    return { scenario, policy: 'default' as const, meanWaitSecondsBySeed: [], ...summary }
  }
  return {
    jobs,
    skipped: { noRunTime: 0, noCpus: 0, noSubmitTime: 0, tooWide: 0 },
    federation: { sites, backfill: true, staleSeconds: 0 },
    seeds: [1],
    results: [result('ind', alone), result('dec-p', federated), result('central-home', Array(sites.length).fill(0))],
  }
}

test.each([
  [[7_200, 0], [60, 120], 'cut the mean wait by 97.5%, from 1h to 1m30s', 'fall at 1 of the 2 sites and rise at 1'],
  [[1e6, 1e6], [0.1, 0.1], 'by 99.9%', 'rise at none'],
  [[10, 10], [10, 50], 'raise the mean wait from 10s to 30s', 'fall at 0 of'],
  [[0, 0], [0.1, 0.1], 'leave the mean wait at 0s', 'rise at none'],
  [[60, Number.NaN], [0, 0], 'cut the mean wait by 100%', 'leave out 1 job too wide'],
  [[Number.NaN, Number.NaN], [5, 5], 'No job fits its home', 'leave out 2 jobs'],
  [[60], [60], 'nobody to share with', ''],
])('waits of %j alone and %j federated', (alone, federated, told, remarked) => {
  const comparison = comparisonOf(alone, federated)
  expect(headline(comparison)).toContain(told)
  expect(remarks(comparison).join(' ')).toContain(remarked)
  expect(renderReport(comparison, 'log.swf')).not.toMatch(/NaN|undefined|Infinity/)
})
