/** What a comparison keeps of one replay: small enough to pass between threads, and to average over seeds. */
import { mean } from '../../statistics.ts'
import type { TraceJob } from '../../traces/swf.ts'
import { completedJobs, type Metrics, measure } from '../trace/metrics.ts'
import type { Replay, Schedule } from '../trace/replay.ts'

/** From a second to three years, twenty to each power of ten. */
export const WAIT_STEPS_SECONDS = Array.from({ length: 161 }, (_, at) => 10 ** (at / 20))

export type SiteFigures = {
  /** Of the jobs whose home this site is, wherever they ran. */
  meanWaitSeconds: number
  /** Other homes' work that ran here. */
  lentCpuHours: number
  /** This home's work that ran elsewhere. */
  borrowedCpuHours: number
}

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

function bySite(jobs: TraceJob[], sites: number[], schedule: Schedule): SiteFigures[] {
  const totals = sites.map(() => ({ jobs: 0, waitSeconds: 0, lentCpuHours: 0, borrowedCpuHours: 0 }))
  for (const { job, site, waitSeconds } of completedJobs(jobs, schedule)) {
    const [home, host] = [totals[job.home], totals[site]]
    if (!home || !host) throw new Error(`job ${job.id} ran at a site that does not exist`)
    home.jobs++
    home.waitSeconds += waitSeconds
    if (host === home) continue
    const cpuHours = (job.cpus * job.runSeconds) / 3_600
    host.lentCpuHours += cpuHours
    home.borrowedCpuHours += cpuHours
  }
  return totals.map(({ jobs, waitSeconds, ...cpuHours }) => ({ meanWaitSeconds: waitSeconds / jobs, ...cpuHours }))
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
