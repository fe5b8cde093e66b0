/** A job's status: now, once it has ended, in a list, or with its history. */

import type { CheckedParams, JobStatus, Result } from '../../../../protocols/rpc.ts'
import { counted, parseDuration } from '../../../../protocols/units.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { describe, type HistoryRecord } from '../../../../src/model/records/history.ts'
import { type JobProgress, jobState, type SiteTally, tasksPerSecond } from '../../../../src/model/records/home.ts'
import type { JobWatch } from '../../../site/job-watch.ts'
import type { JobSummary } from '../../../store/job-queries.ts'
import type { Call } from '../access.ts'
import { isoTime, type OfJob, positionAt, type QueryComponents, summaryOf } from '../lookup.ts'
import { describeDoubt, presentDoubt } from './unconfirmed.ts'

const HELD_AFTER_RESTORE =
  'this site was restored from a backup, so pending tasks may have run already; `peerbatch retry` runs them anyway'
const TASKS_FOR_ESTIMATE = 10_000
const AWAITED = { succeeded: 'succeed', ended: 'end', failed: 'fail', started: 'start' }

/** Why the job's pending tasks do not start, or why it was cancelled without its user's asking. */
export function obstacleOf(progress: JobProgress): string | undefined {
  const { held, obstacle, awaiting: [next, ...more] = [], unmet, cancelled } = progress
  if (cancelled) return unmet
  if (!next) return held ? HELD_AFTER_RESTORE : obstacle
  return `waiting for job ${next.job} to ${AWAITED[next.when]}${more.length > 0 ? `, and for ${more.length} more` : ''}`
}

export function statusOf(site: QueryComponents, { jobId }: OfJob): JobStatus {
  return present(site, summaryOf(site, jobId))
}

function present(
  site: QueryComponents,
  { name, user, submittedMs, deadlineMs, budgetUsd, siteCaps, progress }: JobSummary,
): JobStatus {
  const doubts = site.driver.core.doubtsAbout(progress.id)
  const warnings = [
    ...doubts.map(describeDoubt),
    progress.endedMs === undefined && progress.warning,
    noticeOf(progress),
  ]
  return {
    jobId: progress.id,
    name,
    user,
    state: jobState(progress),
    reason: obstacleOf(progress) ?? progress.firstFailure ?? null,
    taskCount: Object.values(progress.counts).reduce((sum, count) => sum + count),
    stepCount: progress.stages ?? 0,
    counts: progress.counts,
    sites: progress.sites
      .filter(({ queued, running, succeeded, failed }) => queued + running + succeeded + failed > 0)
      .map((tally) => presentSite(progress, tally, site.clock.nowMs()))
      .sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true })),
    costUsd: site.driver.core.costUsdOf(progress.id),
    budgetUsd,
    siteCaps: Object.entries(siteCaps).map(([capped, cap]) => ({
      site: capped,
      capSeconds: parseDuration(cap),
      usedSeconds: (progress.sites.find((tally) => tally.name === capped)?.cpuMs ?? 0) / 1000,
    })),
    deadlineAt: isoTime(deadlineMs),
    warning: warnings.filter(Boolean).join('; ') || null,
    unconfirmed: doubts.map(presentDoubt),
    submittedAt: isoTime(submittedMs),
    expectedEndAt: isoTime(progress.expectedEndMs),
    endedAt: isoTime(progress.endedMs),
  }
}

function noticeOf({ id, deliveryNotices }: JobProgress): string | undefined {
  if (!deliveryNotices) return undefined
  const { first, count } = deliveryNotices
  return count > 1 ? `${first} (\`peerbatch explain ${id}\` tells of ${counted(count - 1, 'more task')})` : first
}

function presentSite(progress: JobProgress, tally: SiteTally, nowMs: number): JobStatus['sites'][number] {
  const { name, queued, running, succeeded, failed, objective = null } = tally
  const isBag = !progress.stages && Object.values(progress.counts).reduce((sum, count) => sum + count) > 1
  const rate = isBag ? tasksPerSecond(progress, tally, nowMs) : undefined
  return { name, queued, running, succeeded, failed, objective, tasksPerSecond: rate ?? null }
}

export async function wait(
  site: QueryComponents & { watch: JobWatch },
  { jobId, timeoutSeconds }: CheckedParams<'job.wait'>,
  call: Call,
): Promise<JobStatus> {
  const hasEnded = (): boolean => summaryOf(site, jobId).progress.endedMs !== undefined
  await site.watch.until(jobId, hasEnded, timeoutSeconds * 1000, call.signal)
  return statusOf(site, { jobId })
}

export function list(
  site: QueryComponents,
  { state, limit, cursor }: CheckedParams<'job.list'>,
  user: string,
): Result<'job.list'> {
  const before = positionAt(cursor) ?? Number.MAX_SAFE_INTEGER
  const found = site.storage.jobs.summariesBefore(before, state, limit + 1, user === OWNER ? undefined : user)
  const page = found.slice(0, limit)
  return {
    jobs: page.map((summary) => present(site, summary)),
    nextCursor: found.length > limit ? String(page.at(-1)?.position) : null,
  }
}

export function explain(site: QueryComponents, { jobId: id }: OfJob): Result<'job.explain'> {
  const summary = summaryOf(site, id)
  const history = site.storage.jobs.history(id)
  const startsMs = site.storage.jobs
    .liveTasks(id, TASKS_FOR_ESTIMATE)
    .flatMap((task) => (task.state === 'queued' ? task.open : []))
    .flatMap(({ standing, expectedStartMs }) => (standing === 'current' && expectedStartMs ? [expectedStartMs] : []))
  return {
    job: present(site, summary),
    events: history.map(presentEvent),
    omittedEvents: summary.progress.historyLength - history.length,
    expectedStartAt: isoTime(startsMs.length > 0 ? Math.max(Math.min(...startsMs), site.clock.nowMs()) : undefined),
  }
}

export function presentEvent({ atMs, happening, stage }: HistoryRecord): Result<'job.explain'>['events'][number] {
  return { at: isoTime(atMs), type: happening.type, text: describe(happening, stage) }
}
