/** The figures of one replay. All but the messages follow from the schedule, and cover the jobs that completed. */
import { percentile, sum } from '../../statistics.ts'
import { type TraceJob, toTheMillisecond } from '../../traces/swf.ts'
import type { Replay, Schedule } from './replay.ts'

/** Without it, a short wait of a one-second job would outweigh hours of a long one. */
const SLOWDOWN_BOUND_SECONDS = 10

/** A mean or a percentile of no jobs is NaN, which JSON spells null. */
export type Metrics = {
  /** How many jobs ran. */
  completed: number
  /** From submission to start. */
  meanWaitSeconds: number
  /** Percentiles are by nearest rank. */
  p50WaitSeconds: number
  p90WaitSeconds: number
  p95WaitSeconds: number
  p99WaitSeconds: number
  maxWaitSeconds: number
  /** From submission to end. */
  meanResponseSeconds: number
  meanBoundedSlowdown: number
  /** The CPU time that was used, divided by what all sites had from the first submission to the last end. */
  utilization: number
  /** The share of jobs that ran at a site other than their home. */
  shareAway: number
  /** Only the messages that place and move work. */
  messagesPerJob: number
  /** With those that report on it. */
  allMessagesPerJob: number
}

interface CompletedJob {
  job: TraceJob
  site: number
  waitSeconds: number
}

export function* completedJobs(jobs: TraceJob[], schedule: Schedule): Generator<CompletedJob> {
  for (const [at, job] of jobs.entries()) {
    const start = schedule.startSeconds[at] ?? Number.NaN
    if (Number.isNaN(start)) continue
    // The difference of two Unix times carries noise below the clock's millisecond.
    const waitSeconds = toTheMillisecond(start - job.submitSeconds)
    yield { job, site: schedule.site[at] as number, waitSeconds }
  }
}

export function measure(jobs: TraceJob[], sites: number[], replay: Replay): Metrics {
  const firstSubmit = jobs[0]?.submitSeconds ?? 0
  let lastEnd = firstSubmit
  const waits: number[] = []
  const total = { response: 0, slowdown: 0, cpuSeconds: 0, away: 0 }
  for (const { job, site, waitSeconds } of completedJobs(jobs, replay.schedule)) {
    const response = waitSeconds + job.runSeconds
    waits.push(waitSeconds)
    total.response += response
    total.slowdown += Math.max(1, response / Math.max(job.runSeconds, SLOWDOWN_BOUND_SECONDS))
    total.cpuSeconds += job.cpus * job.runSeconds
    if (site !== job.home) total.away++
    lastEnd = Math.max(lastEnd, job.submitSeconds + response)
  }
  const completed = waits.length
  return {
    completed,
    meanWaitSeconds: sum(waits) / completed,
    p50WaitSeconds: percentile(waits, 50),
    p90WaitSeconds: percentile(waits, 90),
    p95WaitSeconds: percentile(waits, 95),
    p99WaitSeconds: percentile(waits, 99),
    maxWaitSeconds: percentile(waits, 100),
    meanResponseSeconds: total.response / completed,
    meanBoundedSlowdown: total.slowdown / completed,
    utilization: completed === 0 ? 0 : total.cpuSeconds / (sum(sites) * (lastEnd - firstSubmit)),
    shareAway: total.away / completed,
    messagesPerJob: replay.negotiationMessages / jobs.length,
    allMessagesPerJob: sum(Object.values(replay.messages)) / jobs.length,
  }
}
