/** What a replay means for each site: how long its users wait, and what it gives and gets. */
import { mean, percentile } from '../../statistics.ts'
import type { TraceJob } from '../../traces/swf.ts'
import { inSeconds } from './figures.ts'
import { completedJobs } from './metrics.ts'
import type { Schedule } from './replay.ts'

/** Negotiating delays a job by a few messages, which is no loss that anyone would notice. */
const NOTICEABLE_SECONDS = 1

/** The waits are those of the jobs whose home the site is, wherever they ran. They are NaN if none ran. */
export type SiteFigures = {
  meanWaitSeconds: number
  maxWaitSeconds: number
  /** Other homes' work that ran here. */
  lentCpuHours: number
  /** This home's work that ran elsewhere. */
  borrowedCpuHours: number
}

export function bySite(jobs: TraceJob[], sites: number[], schedule: Schedule): SiteFigures[] {
  const totals = sites.map(() => ({ waits: [] as number[], lentCpuHours: 0, borrowedCpuHours: 0 }))
  for (const { job, site, waitSeconds } of completedJobs(jobs, schedule)) {
    const [home, host] = [totals[job.home], totals[site]]
    if (!home || !host) throw new Error(`job ${job.id} ran at a site that does not exist`)
    home.waits.push(waitSeconds)
    if (host === home) continue
    const cpuHours = (job.cpus * job.runSeconds) / 3_600
    host.lentCpuHours += cpuHours
    home.borrowedCpuHours += cpuHours
  }
  return totals.map(({ waits, ...cpuHours }) => ({
    meanWaitSeconds: mean(waits),
    maxWaitSeconds: percentile(waits, 100),
    ...cpuHours,
  }))
}

export function isNoticeable(seconds: number): boolean {
  return seconds > NOTICEABLE_SECONDS
}

/** Says at how many sites the mean wait falls and rises, and where it rises most. */
export function describeChange(alone: SiteFigures[], federated: SiteFigures[]): string {
  const rises = alone.map((site, at) => (federated[at]?.meanWaitSeconds ?? 0) - site.meanWaitSeconds)
  const better = rises.filter((rise) => isNoticeable(-rise)).length
  const worse = rises.filter(isNoticeable)
  const counts = `Waits would fall at ${better} of the ${rises.length} sites and rise at ${worse.length || 'none'}`
  if (worse.length === 0) return `${counts}.`
  const most = Math.max(...worse)
  return `${counts}, most at site ${rises.indexOf(most) + 1}, by ${inSeconds(most)} on average.`
}
