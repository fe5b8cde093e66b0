/** When and where a job's tasks ran. It looks up a bounded sample of them by their keys, however many the job has. */

import { LIMITS } from '../../../../protocols/limits.ts'
import type { Result } from '../../../../protocols/rpc.ts'
import { RENTED, type ResultRecord, type TaskRecord } from '../../../../src/model/records/home.ts'
import { isoTime, type OfJob, type QueryComponents } from '../lookup.ts'
import { groupsOf, type TaskGroup } from './task-groups.ts'
import { nameIn } from './tasks.ts'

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
      runs.push(...runsOf(group, task, results))
    }
  }
  const moves = jobs.history(id).flatMap(({ atMs, happening }) => {
    if (happening.type !== 'moved') return []
    return { at: isoTime(atMs), from: happening.from, to: happening.to, tasks: happening.tasks }
  })
  return { runs, oneTaskIn, moves }
}

function runsOf(group: TaskGroup, task: TaskRecord, results: ResultRecord[]): Run[] {
  const run = (
    state: Run['state'],
    site: string,
    isRented: boolean | undefined,
    fromMs: number,
    toMs?: number,
  ): Run => ({
    ...nameIn(group, task.task),
    site: isRented ? `${site}${RENTED}` : site,
    state,
    startedAt: isoTime(fromMs),
    endedAt: isoTime(toMs),
  })
  const runs = results.flatMap(({ site, isRented, startedMs, outcome: { result, ranMs } }) => {
    if (startedMs === undefined || ranMs === undefined) return []
    const state = result === 'succeeded' || result === 'cancelled' ? result : 'failed'
    return run(state, site, isRented, startedMs, startedMs + ranMs)
  })
  const running = task.open.find(({ standing, phase }) => standing === 'current' && phase === 'running')
  if (!running || task.startedMs === undefined) return runs
  return [...runs, run('running', running.host.name, running.isRented, task.startedMs)]
}
