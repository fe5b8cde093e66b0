/** A job's status in words. */
import { formatDuration } from '../../../../protocols/units.ts'
import type { JobStatus, Result, State, TaskStatus } from '../../client/index.ts'
import { type Cell, localTime, money, table } from '../output.ts'

type Steps = Result<'job.steps'>['steps']

const DONE_FIRST: State[] = ['succeeded', 'failed', 'cancelled', 'running', 'queued', 'pending']
const SITES_NAMED = 6

export function hasEnded({ state }: JobStatus): boolean {
  return state === 'succeeded' || state === 'failed' || state === 'cancelled'
}

export function endedTasks({ counts }: JobStatus): number {
  return counts.succeeded + counts.failed + counts.cancelled
}

/** With a question mark where it is only what the home last knew, or asked for. */
export function describeJobState({ state, counts, unconfirmed = [] }: JobStatus): string {
  const unknown = unconfirmed.reduce((sum, { tasks, cancels }) => sum + tasks + cancels, 0)
  return unknown > 0 && unknown >= counts.queued + counts.running ? `${state}?` : state
}

export function describeTaskState({ state, silentSince, cancelUnconfirmed }: TaskStatus): string {
  return silentSince || cancelUnconfirmed ? `${state}?` : state
}

/** As in `8 succeeded, 3 running`. */
export function describeCounts(counts: Partial<Record<State, number>>): string {
  return DONE_FIRST.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : [])).join(', ')
}

/** As in `lab: 2 running; hpc: 8 succeeded, 1 running`, the busiest first. */
export function describeSites({ sites, unconfirmed = [] }: JobStatus): string {
  const silent = new Set(unconfirmed.flatMap(({ site, silentSince }) => (silentSince ? site : [])))
  const active = sites.filter((site) => describeCounts(site) !== '').sort((a, b) => b.running - a.running)
  const named = active
    .slice(0, SITES_NAMED)
    .map((site) => `${site.name}${silent.has(site.name) ? ' (silent)' : ''}: ${describeCounts(site)}`)
  if (active.length > SITES_NAMED) named.push(`${active.length - SITES_NAMED} more`)
  return named.join('; ')
}

export function describeDuration(from: string, to: string): string {
  return formatDuration(Math.max(0, Date.parse(to) - Date.parse(from)) / 1000)
}

/** As in `$1.20 of $5.00`. Null for a job that has nothing to do with money. */
export function describeCost({ costUsd, budgetUsd }: JobStatus): string | null {
  return costUsd > 0 || budgetUsd > 0 ? `${money(costUsd)} of ${money(budgetUsd)}` : null
}

/** The job's end against its deadline, as in `met by 5m`, `expected 3m late` or, with no estimate, `in 2h`. */
export function describeMargin({ state, deadlineAt, endedAt, expectedEndAt }: JobStatus): string | null {
  if (!deadlineAt) return null
  const gap = (time: string): string => formatDuration(Math.abs(Date.parse(time) - Date.parse(deadlineAt)) / 1000)
  const isLate = (time: string): boolean => Date.parse(time) > Date.parse(deadlineAt)
  if (endedAt && isLate(endedAt)) return `missed by ${gap(endedAt)}`
  if (endedAt) return state === 'succeeded' ? `met by ${gap(endedAt)}` : null
  const now = new Date().toISOString()
  if (isLate(now)) return `passed ${gap(now)} ago`
  if (!expectedEndAt) return `in ${gap(now)}`
  return `in ${gap(now)}, expected ${gap(expectedEndAt)} ${isLate(expectedEndAt) ? 'late' : 'early'}`
}

/** The time between the job's real or expected end and its deadline, in one word: `5m`, `-3m` if late, or `?`. */
export function describeSlack({ deadlineAt, endedAt, expectedEndAt }: JobStatus): string | null {
  if (!deadlineAt) return null
  const endMs = endedAt ? Date.parse(endedAt) : Math.max(Date.now(), expectedEndAt ? Date.parse(expectedEndAt) : 0)
  const slackMs = Date.parse(deadlineAt) - endMs
  if (slackMs < 0) return `-${formatDuration(-slackMs / 1000)}`
  return (endedAt ?? expectedEndAt) ? formatDuration(slackMs / 1000) : '?'
}

/** As in `cost $1.20 of $5.00; deadline met by 5m`, or nothing. */
export function describeTerms(job: JobStatus): string {
  const [cost, margin] = [describeCost(job), describeMargin(job)]
  return [cost && `cost ${cost}`, margin && `deadline ${margin}`].filter(Boolean).join('; ')
}

/** As in `7`, `fit/7`, or `fit.3/7` in the third round. */
export function taskName({ step, round, index }: Pick<TaskStatus, 'step' | 'round' | 'index'>): string {
  return step === null ? String(index) : `${step}${round === null ? '' : `.${round}`}/${index}`
}

export function describeJob(job: JobStatus, steps?: Steps): string {
  const now = new Date().toISOString()
  // A node of the release before, which an upgrade leaves running, sends none.
  const { siteCaps = [] } = job
  const facts: Cell[][] = [
    ['job', job.jobId],
    ['name', job.name],
    ['state', describeJobState(job)],
    ['reason', job.reason],
    ['warning', job.warning],
    ['tasks', `${job.taskCount}: ${describeCounts(job.counts)}`],
    ['submitted', localTime(job.submittedAt)],
    [
      'expected',
      job.expectedEndAt && `${localTime(job.expectedEndAt)}, in ${describeDuration(now, job.expectedEndAt)}`,
    ],
    ['ended', job.endedAt && `${localTime(job.endedAt)}, after ${describeDuration(job.submittedAt, job.endedAt)}`],
    ['deadline', job.deadlineAt && [localTime(job.deadlineAt), describeMargin(job)].filter(Boolean).join(', ')],
    ['cost', describeCost(job)],
    ...siteCaps.map(({ site, usedSeconds, capSeconds }) => [
      'cap',
      `${formatDuration(usedSeconds)} of ${formatDuration(capSeconds)} CPU time used at ${site}`,
    ]),
  ]
  const tables = [facts.filter(([, value]) => value !== null)]
  if (steps) tables.push(stepRows(steps))
  if (job.sites.length > 0) tables.push(siteRows(job))
  return tables.map(table).join('\n\n')
}

function stepRows(steps: Steps): Cell[][] {
  const rows = steps.map(({ name, state, round, rounds, counts, reason }) => {
    return [name, state, rounds && `${round}/${rounds}`, describeCounts(counts), reason ?? '']
  })
  const repeats = steps.some(({ rounds }) => rounds !== null)
  return [['STEP', 'STATE', 'ROUND', 'TASKS', 'DETAILS'], ...rows].map((row) => (repeats ? row : row.toSpliced(2, 1)))
}

/** Only a bag has objectives and rates. */
function siteRows({ sites, taskCount, stepCount }: JobStatus): Cell[][] {
  const rows = sites.map(({ name, queued, running, succeeded, failed, objective, tasksPerSecond }) => {
    return [name, queued, running, succeeded, failed, objective, tasksPerSecond && describeRate(tasksPerSecond)]
  })
  const header = ['SITE', 'QUEUED', 'RUNNING', 'SUCCEEDED', 'FAILED', 'OBJECTIVE', 'RATE']
  return [header, ...rows].map((row) => (taskCount > 1 && stepCount === 0 ? row : row.slice(0, -2)))
}

export function describeRate(perSecond: number): string {
  const [count, unit] =
    perSecond >= 0.5 ? [perSecond, 's'] : perSecond >= 1 / 60 ? [60 * perSecond, 'min'] : [3600 * perSecond, 'h']
  return `${Number(count.toPrecision(2))}/${unit}`
}
