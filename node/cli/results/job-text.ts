/** A job's status in words. */
import { formatDuration } from '../../../protocols/units.ts'
import type { JobStatus, State } from '../../client/index.ts'
import { type Cell, localTime, table } from '../output.ts'

const DONE_FIRST: State[] = ['succeeded', 'failed', 'cancelled', 'running', 'queued', 'pending']
const SITES_NAMED = 6

export function hasEnded({ state }: JobStatus): boolean {
  return state === 'succeeded' || state === 'failed' || state === 'cancelled'
}

export function endedTasks({ counts }: JobStatus): number {
  return counts.succeeded + counts.failed + counts.cancelled
}

/** As in `8 succeeded, 3 running`. */
export function describeCounts(counts: Partial<Record<State, number>>): string {
  return DONE_FIRST.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : [])).join(', ')
}

/** As in `lab: 2 running; hpc: 8 succeeded, 1 running`, the busiest first. */
export function describeSites({ sites }: JobStatus): string {
  const active = sites.filter((site) => describeCounts(site) !== '').sort((a, b) => b.running - a.running)
  const named = active.slice(0, SITES_NAMED).map((site) => `${site.name}: ${describeCounts(site)}`)
  if (active.length > SITES_NAMED) named.push(`${active.length - SITES_NAMED} more`)
  return named.join('; ')
}

export function describeDuration(from: string, to: string): string {
  return formatDuration(Math.max(0, Date.parse(to) - Date.parse(from)) / 1000)
}

export function describeJob(job: JobStatus): string {
  const facts: Cell[][] = [
    ['job', job.jobId],
    ['name', job.name],
    ['state', job.state],
    ['reason', job.reason],
    ['tasks', `${job.taskCount}: ${describeCounts(job.counts)}`],
    ['submitted', localTime(job.submittedAt)],
    ['ended', job.endedAt && `${localTime(job.endedAt)}, after ${describeDuration(job.submittedAt, job.endedAt)}`],
  ]
  const sites = job.sites.map((site) => [site.name, site.queued, site.running, site.succeeded, site.failed])
  const tables = [facts.filter(([, value]) => value !== null)]
  if (sites.length > 0) tables.push([['SITE', 'QUEUED', 'RUNNING', 'SUCCEEDED', 'FAILED'], ...sites])
  return tables.map(table).join('\n\n')
}
