/** A job's or a task's status in words, as both the command line and the dashboard show it. */

import type { JobStatus, State, TaskStatus } from '../../../protocols/rpc.ts'
import { formatDuration } from '../../../protocols/units.ts'
import { money } from './text.ts'

export const STATES_DONE_FIRST: State[] = ['succeeded', 'failed', 'cancelled', 'running', 'queued', 'pending']
const SITES_NAMED = 6

export function hasEnded({ state }: JobStatus): boolean {
  return state === 'succeeded' || state === 'failed' || state === 'cancelled'
}

export function endedTasks({ counts }: JobStatus): number {
  return counts.succeeded + counts.failed + counts.cancelled
}

/** With a question mark where it is only what the home last knew, or asked for. Older nodes send no `unconfirmed`. */
export function describeJobState({ state, counts, unconfirmed = [] }: JobStatus): string {
  const unknown = unconfirmed.reduce((sum, { tasks, cancels }) => sum + tasks + cancels, 0)
  return unknown > 0 && unknown >= counts.queued + counts.running ? `${state}?` : state
}

export function describeTaskState({ state, silentSince, cancelUnconfirmed }: TaskStatus): string {
  return silentSince || cancelUnconfirmed ? `${state}?` : state
}

/** As in `8 succeeded, 3 running`. */
export function describeCounts(counts: Partial<Record<State, number>>): string {
  return STATES_DONE_FIRST.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : [])).join(', ')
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

/** A task at a silent host is counted only until it was last heard of. */
export function runTimeOf({ state, silentSince, startedAt, endedAt, runSeconds }: TaskStatus): string | null {
  if (runSeconds) return formatDuration(runSeconds)
  const until = state === 'running' ? (silentSince ?? new Date().toISOString()) : endedAt
  return startedAt && until && describeDuration(startedAt, until)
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

/** When the job ended or should end, which is not before now. */
export function endMsOf({ endedAt, expectedEndAt }: JobStatus): number {
  return endedAt ? Date.parse(endedAt) : Math.max(Date.now(), expectedEndAt ? Date.parse(expectedEndAt) : 0)
}

/** The time between the job's real or expected end and its deadline, in one word: `5m`, `-3m` if late, or `?`. */
export function describeSlack(job: JobStatus): string | null {
  const { deadlineAt, endedAt, expectedEndAt } = job
  if (!deadlineAt) return null
  const slackMs = Date.parse(deadlineAt) - endMsOf(job)
  if (slackMs < 0) return `-${formatDuration(-slackMs / 1000)}`
  return (endedAt ?? expectedEndAt) ? formatDuration(slackMs / 1000) : '?'
}

/** As in `cost $1.20 of $5.00; deadline met by 5m`, or nothing. */
export function describeCostAndDeadline(job: JobStatus): string {
  const [cost, margin] = [describeCost(job), describeMargin(job)]
  return [cost && `cost ${cost}`, margin && `deadline ${margin}`].filter(Boolean).join('; ')
}

/** As in `7`, `fit/7`, or `fit.3/7` in the third round. */
export function taskName({ step, round, index }: Pick<TaskStatus, 'step' | 'round' | 'index'>): string {
  return step === null ? String(index) : `${step}${round === null ? '' : `.${round}`}/${index}`
}

export function describeRate(perSecond: number): string {
  const [count, unit] =
    perSecond >= 0.5 ? [perSecond, 's'] : perSecond >= 1 / 60 ? [60 * perSecond, 'min'] : [3600 * perSecond, 'h']
  return `${Number(count.toPrecision(2))}/${unit}`
}
