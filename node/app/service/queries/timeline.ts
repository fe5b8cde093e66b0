/** When and where a job's tasks ran. It looks up a bounded sample of them by their keys, however many the job has. */

import { LIMITS } from '../../../../protocols/limits.ts'
import type { Result } from '../../../../protocols/rpc.ts'
import { RENTED, type ResultRecord, type TaskRecord } from '../../../../src/model/records/home.ts'
import { isoTime, type OfJob, type QueryComponents } from '../lookup.ts'
import { groupsOf, nameIn, type TaskGroup } from './task-groups.ts'

type Timeline = Result<'job.timeline'>
type Run = Timeline['runs'][number]

/** A task that is retried again and again shows only its latest attempts. */
const RESULTS_PER_TASK = 5

export function timeline(site: QueryComponents, { jobId: id }: OfJob): Timeline {
  const { jobs } = site.storage
  const groups = groupsOf(site, id)
  const placed = groups.reduce((sum, { progress }) => sum + progress.untouchedFrom, 0)
  // A power of two, so that the same tasks are drawn from one call to the next, or half of them.
  const oneTaskIn = 2 ** Math.ceil(Math.log2(Math.max(1, placed / LIMITS.timelineTasks)))
  const runs: Run[] = []
  let next = 0
  for (const group of groups) {
    const positions: number[] = []
    for (; next < group.progress.untouchedFrom; next += oneTaskIn) positions.push(next)
    next -= group.progress.untouchedFrom
    if (positions.length === 0) continue
    for (const { task, results } of jobs.tasksAt(group.id, positions, RESULTS_PER_TASK)) {
      const spans = spansOf(group, task, results, site.clock.nowMs())
      runs.push(...spans.map((span) => present(group, task, span)))
    }
  }
  const moves = jobs.history(id).flatMap(({ atMs, happening }) => {
    if (happening.type !== 'moved') return []
    return { at: isoTime(atMs), from: happening.from, to: happening.to, tasks: happening.tasks }
  })
  return { runs, oneTaskIn, moves }
}

interface Span extends Pick<Run, 'site' | 'state' | 'stopped'> {
  isRented?: boolean
  fromMs: number
  toMs?: number
}

/** Every attempt that started has one, also if its host has not said how it ended. */
function spansOf({ doubts }: TaskGroup, task: TaskRecord, results: ResultRecord[], nowMs: number): Span[] {
  const ended = results.flatMap(({ site, isRented, startedMs: fromMs, endedMs, outcome }): Span[] => {
    const { result, ranMs, stopped } = outcome
    if (fromMs === undefined) return []
    const state = result === 'succeeded' || result === 'cancelled' ? result : 'failed'
    return [{ site, isRented, state, stopped, fromMs, toMs: endedMs ?? fromMs + (ranMs ?? 0) }]
  })
  const open = task.open.flatMap(({ host, isRented, phase, standing, startedMs: fromMs = task.startedMs }): Span[] => {
    if (phase !== 'running' || fromMs === undefined) return []
    const span = { site: host.name, isRented, fromMs }
    if (standing === 'current') return [{ ...span, state: 'running' }]
    if (standing === 'cancelled') return [{ ...span, state: 'cancelled', toMs: task.endedMs ?? nowMs }]
    const silentSinceMs = doubts.find(({ site }) => site === host.name)?.silentSinceMs
    return [{ ...span, state: 'failed', stopped: 'lost', toMs: Math.max(fromMs, silentSinceMs ?? nowMs) }]
  })
  const spans = [...ended, ...open]
  // The home closes an attempt with no result once its host has been silent for long, or has lost it.
  const { state, site, startedMs: fromMs, endedMs: toMs } = task
  if (spans.length > 0 || site === undefined || fromMs === undefined || task.reusedFrom) return spans
  return state === 'failed' || state === 'cancelled' ? [{ site, state, fromMs, toMs }] : []
}

function present(group: TaskGroup, { task }: TaskRecord, { site, isRented, state, stopped, fromMs, toMs }: Span): Run {
  return {
    ...nameIn(group, task),
    site: isRented ? `${site}${RENTED}` : site,
    state,
    startedAt: isoTime(fromMs),
    endedAt: isoTime(toMs),
    stopped,
  }
}
