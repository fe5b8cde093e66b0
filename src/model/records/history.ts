/** A job's history: what the scheduler decided and why, recorded as it happens and put into words for `explain`. */

import type { Goal, SiteCapChanges } from '../../../protocols/goals.ts'
import type { JobId } from '../../../protocols/ids.ts'
import type { State } from '../../../protocols/rpc.ts'
import { counted, formatDuration, formatUsd } from '../../../protocols/units.ts'

/** A long history keeps this many of its first entries, and as many of its last. */
const KEPT_AT_EACH_END = 500

const WHY_RENTED = {
  deadline: 'the deadline is at risk',
  waiting: 'no site starts its tasks in time',
  speed: 'the goal is to end soonest',
  probe: 'a probe, to measure the type before more are rented',
}

export type JobEvent =
  | { type: 'submitted'; tasks: number }
  | {
      type: 'offers'
      offers: { site: string; tasks: number; startMs: number }[]
      declines: { site: string; detail: string }[]
    }
  /** `isShared` if a peer sees the home's files too. */
  | { type: 'kept-at-home'; step?: string; path: string; isShared?: boolean }
  | { type: 'assigned'; site: string; tasks: number; startMs: number }
  | { type: 'refused'; site: string; tasks: number; detail: string }
  | { type: 'moved'; from: string; to: string; tasks: number; startMs: number }
  | { type: 'released'; site: string; tasks: number; reason: string }
  | { type: 'started'; site: string; index: number; attempt: number }
  | { type: 'failed' | 'fault'; site: string; index: number; reason: string; again: boolean }
  | { type: 'silent'; site: string; tasks: number; rerun: boolean }
  | { type: 'revoked'; site: string; tasks: number; rerun: boolean }
  | { type: 'returned'; site: string; index: number }
  /** Without `index`, for all of the job's tasks. */
  | { type: 'cannot-start'; site: string; index?: number; reason: string }
  | { type: 'set-aside'; site: string; finishedElsewhere?: number }
  | { type: 'restored'; held: boolean }
  | { type: 'burst'; instances: number; instanceType: string; costUsd: number; why: keyof typeof WHY_RENTED }
  | { type: 'warning'; text: string }
  | { type: 'updated'; deadlineInMs?: number | null; budgetUsd?: number; goal?: Goal; siteCaps?: SiteCapChanges }
  | { type: 'capped'; site: string; usedMs: number; capMs: number }
  | { type: 'cut'; site: string; index: number; ranMs: number }
  | { type: 'stopped'; site: string; index: number; reason: string; isSaved: boolean }
  | { type: 'delivered'; index: number; notice: string }
  | { type: 'replanned'; text: string }
  | { type: 'awaited'; job: JobId; left: number }
  | { type: 'unmet'; reason: string }
  | { type: 'opened'; tasks: number; files: number; pathMs: number }
  | { type: 'retried'; tasks: number }
  | { type: 'ended'; state: State }

export interface HistoryRecord {
  job: JobId
  /** Counts from 0 within the job. */
  position: number
  /** A record replaces the one that had its slot. */
  slot: number
  atMs: number
  /** In a workflow, the step and round that it concerns. */
  stage?: string
  happening: JobEvent
}

export function slotOf(position: number): number {
  return position < KEPT_AT_EACH_END ? position : KEPT_AT_EACH_END + (position % KEPT_AT_EACH_END)
}

const when = (startMs: number): string => (startMs === 0 ? 'now' : `in about ${formatDuration(startMs / 1000)}`)

function describeChanges({ deadlineInMs, budgetUsd, goal, siteCaps = {} }: JobEvent & { type: 'updated' }): string {
  const changes = [
    deadlineInMs !== undefined && (deadlineInMs === null ? 'no deadline' : `a deadline ${when(deadlineInMs)}`),
    budgetUsd !== undefined && `a budget of ${formatUsd(budgetUsd)}`,
    goal && `the goal ${goal}`,
    ...Object.entries(siteCaps).map(([site, cap]) => `${cap === null ? 'no cap' : `a cap of ${cap}`} at ${site}`),
  ]
  return changes.filter(Boolean).join(', ')
}

export function describe(what: JobEvent, stage?: string): string {
  if (stage === undefined) return inWords(what)
  return `${stage}: ${what.type === 'ended' ? what.state : inWords(what)}`
}

function inWords(what: JobEvent): string {
  switch (what.type) {
    case 'submitted':
      return `submitted with ${counted(what.tasks, 'task')}${what.tasks > 1 ? ' (those sent to keep a host supplied are not listed)' : ''}`
    case 'offers':
      return [
        ...what.offers.map(({ site, tasks, startMs }) => `${site} offered ${tasks}, to start ${when(startMs)}`),
        ...what.declines.map(({ site, detail }) => `${site} declined: it ${detail}`),
      ].join('; ')
    case 'kept-at-home':
      return (
        `${what.step === undefined ? 'the job' : `step ${what.step}`} stays at home` +
        `${what.isShared ? ', and at sites that see the same files' : ''}, as it names ${what.path}, which others may lack. ` +
        'To let it travel, send that with --inputs and use a relative path, or name sites with --site, as in --site any'
      )
    case 'assigned':
      return `assigned ${counted(what.tasks, 'task')} to ${what.site}, expected to start ${when(what.startMs)}`
    case 'refused':
      return `${what.site} refused ${counted(what.tasks, 'task')}: it ${what.detail}`
    case 'moved':
      return `moved ${counted(what.tasks, 'task')} from ${what.from} to ${what.to}, expected to start ${when(what.startMs)}`
    case 'released':
      return `${what.site} gave back ${counted(what.tasks, 'task')}: ${what.reason}`
    case 'started':
      return `task ${what.index} started at ${what.site} (attempt ${what.attempt})`
    case 'failed':
      return `task ${what.index} failed at ${what.site}: ${what.reason}${what.again ? '; it will be retried' : ''}`
    case 'fault':
      return `${what.site} could not run task ${what.index}: ${what.reason}${what.again ? '; this costs no retry' : ''}`
    case 'silent':
      return `${what.site} fell silent holding ${counted(what.tasks, 'task')}: ${what.rerun ? 'placing again' : 'waiting for it'}`
    case 'revoked':
      return `${what.site} held ${counted(what.tasks, 'task')} when it or this site was revoked or left: ${what.rerun ? 'placing again' : 'not placing again (whenUnreachable: wait)'}`
    case 'returned':
      return `${what.site} still has task ${what.index}, which goes on there`
    case 'set-aside':
      return what.finishedElsewhere
        ? `${what.site} is set aside: it fails, or never starts, what other sites finish (${what.finishedElsewhere} so far)`
        : `${what.site} is set aside: its latest tasks failed or never started, while others are under way elsewhere`
    case 'cannot-start':
      return `${what.site} is passed over${what.index === undefined ? '' : ` for task ${what.index}`}, at no cost in retries: ${what.reason}`
    case 'restored':
      return `this site was restored from a backup${what.held ? ': nothing more is placed until the job is retried' : ''}`
    case 'burst':
      return `renting ${what.instances} × ${what.instanceType} for about ${formatUsd(what.costUsd)}, as ${WHY_RENTED[what.why]}`
    case 'warning':
    case 'replanned':
      return what.text
    case 'updated':
      return `updated: ${describeChanges(what)}`
    case 'capped':
      return `${what.site} takes no more tasks: the job has used ${formatDuration(what.usedMs / 1000)} of its ${formatDuration(what.capMs / 1000)} of CPU time there`
    case 'cut':
      return `task ${what.index} was stopped at ${what.site} after ${formatDuration(what.ranMs / 1000)}, to keep within the cap; this costs no retry`
    case 'stopped':
      return `task ${what.index} was stopped at ${what.site} ${what.isSaved ? 'with a' : 'with no'} new checkpoint: ${what.reason}; this costs no retry`
    case 'delivered':
      return `task ${what.index}: ${what.notice}`
    case 'awaited':
      return `job ${what.job} has come far enough${what.left > 0 ? `; waiting for ${what.left} more` : ''}`
    case 'unmet':
      return `not run, as ${what.reason}`
    case 'opened':
      return `ready, with ${counted(what.tasks, 'task')} and ${counted(what.files, 'file')} of earlier steps; the longest path from here takes about ${formatDuration(what.pathMs / 1000)}`
    case 'retried':
      return what.tasks > 0 ? `retrying ${counted(what.tasks, 'failed task')}` : 'trying the pending tasks again'
    case 'ended':
      return `the job ${what.state === 'cancelled' ? 'was cancelled' : what.state}`
  }
}
