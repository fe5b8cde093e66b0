/** What a comparison keeps of one replay: small enough to pass between threads, and to average over seeds. */
import { mean } from '../../statistics.ts'
import type { TraceJob } from '../../traces/swf.ts'
import { completedJobs, type Metrics, measure } from '../trace/metrics.ts'
import type { Replay, Schedule } from '../trace/replay.ts'
import { bySite, type SiteFigures } from '../trace/site-figures.ts'

/** From a second to three years, twenty to each power of ten. */
export const WAIT_STEPS_SECONDS = Array.from({ length: 161 }, (_, at) => 10 ** (at / 20))

export interface Summary {
  metrics: Metrics
  sites: SiteFigures[]
  /** The share of completed jobs that waited longer than each of WAIT_STEPS_SECONDS. */
  waitedLonger: number[]
}

export function summarize(jobs: TraceJob[], sites: number[], replay: Replay): Summary {
  return {
    metrics: measure(jobs, sites, replay),
    sites: bySite(jobs, sites, replay.schedule),
    waitedLonger: sharesWaitingLonger(jobs, replay.schedule),
  }
}

export function average(summaries: Summary[]): Summary {
  const sites = summaries[0]?.sites ?? []
  return {
    metrics: meanOfEach(summaries.map(({ metrics }) => metrics)),
    sites: sites.map((_, site) => meanOfEach(summaries.flatMap((summary) => summary.sites[site] ?? []))),
    waitedLonger: WAIT_STEPS_SECONDS.map((_, step) => mean(summaries.map((one) => one.waitedLonger[step] ?? 0))),
  }
}

function sharesWaitingLonger(jobs: TraceJob[], schedule: Schedule): number[] {
  const waits = Array.from(completedJobs(jobs, schedule), ({ waitSeconds }) => waitSeconds)
  return WAIT_STEPS_SECONDS.map((seconds) => waits.filter((wait) => wait > seconds).length / Math.max(waits.length, 1))
}

function meanOfEach<Name extends string>(records: Record<Name, number>[]): Record<Name, number> {
  const names = Object.keys(records[0] ?? {}) as Name[]
  const means = names.map((name) => [name, mean(records.map((record) => record[name]))])
  return Object.fromEntries(means)
}
