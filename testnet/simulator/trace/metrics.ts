/** The figures of one replay. All but the messages follow from the schedule, and cover the jobs that completed. */
import { sum } from '../../statistics.ts'
import type { Schedule, TraceJob } from '../../traces/trace.ts'
import type { Replay } from './replay.ts'

/** Without it, a short wait of a one-second job would outweigh hours of a long one. */
const SLOWDOWN_BOUND_SECONDS = 10

/** A mean or a percentile of no jobs is NaN, which JSON spells null. */
export type Metrics = {
  completed: number
  meanWaitSeconds: number
  p50WaitSeconds: number
  p90WaitSeconds: number
  p95WaitSeconds: number
  p99WaitSeconds: number
  maxWaitSeconds: number
  meanResponseSeconds: number
  meanBoundedSlowdown: number
  utilization: number
  messagesPerJob: number
  allMessagesPerJob: number
}

export interface CompletedJob {
  job: TraceJob
  site: number
  waitSeconds: number
}

export function* completedJobs(jobs: TraceJob[], schedule: Schedule): Generator<CompletedJob> {
  for (const [at, job] of jobs.entries()) {
    const start = schedule.startSeconds[at] ?? Number.NaN
    if (Number.isNaN(start)) continue
    // The difference of two Unix times carries noise below the clock's millisecond.
    yield {
      job,
      site: schedule.site[at] ?? job.home,
      waitSeconds: Math.round((start - job.submitSeconds) * 1000) / 1000,
    }
  }
}

export function sortedWaits(jobs: TraceJob[], schedule: Schedule): Float64Array {
  const waits = new Float64Array(jobs.length)
  let count = 0
  for (const { waitSeconds } of completedJobs(jobs, schedule)) waits[count++] = waitSeconds
  return waits.subarray(0, count).sort()
}

export function measure(jobs: TraceJob[], sites: number[], replay: Replay): Metrics {
  const firstSubmit = jobs[0]?.submitSeconds ?? 0
  let lastEnd = firstSubmit
  const total = { wait: 0, response: 0, slowdown: 0, cpuSeconds: 0 }
  for (const { job, waitSeconds } of completedJobs(jobs, replay.schedule)) {
    const response = waitSeconds + job.runSeconds
    total.wait += waitSeconds
    total.response += response
    total.slowdown += Math.max(1, response / Math.max(job.runSeconds, SLOWDOWN_BOUND_SECONDS))
    total.cpuSeconds += job.cpus * job.runSeconds
    lastEnd = Math.max(lastEnd, job.submitSeconds + response)
  }
  const waits = sortedWaits(jobs, replay.schedule)
  const completed = waits.length
  const percentile = (percent: number): number => waits[Math.ceil((completed * percent) / 100) - 1] ?? Number.NaN
  return {
    completed,
    meanWaitSeconds: total.wait / completed,
    p50WaitSeconds: percentile(50),
    p90WaitSeconds: percentile(90),
    p95WaitSeconds: percentile(95),
    p99WaitSeconds: percentile(99),
    maxWaitSeconds: percentile(100),
    meanResponseSeconds: total.response / completed,
    meanBoundedSlowdown: total.slowdown / completed,
    utilization: completed === 0 ? 0 : total.cpuSeconds / (sum(sites) * (lastEnd - firstSubmit)),
    messagesPerJob: replay.negotiationMessages / jobs.length,
    allMessagesPerJob: sum(Object.values(replay.messages)) / jobs.length,
  }
}
