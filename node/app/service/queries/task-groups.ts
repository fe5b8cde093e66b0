/** A job's tasks are stored in groups: one for each stage of a workflow, or a single one if the job has no steps. */

import type { JobId } from '../../../../protocols/ids.ts'
import type { CheckedParams, TaskStatus } from '../../../../protocols/rpc.ts'
import type { Doubt } from '../../../../src/home/recovery/silence.ts'
import { TaskList } from '../../../../src/model/jobs/parameters.ts'
import { idOf, nameOf, type Stage, stagesOf } from '../../../../src/model/jobs/stages.ts'
import { freshProgress, type JobProgress, jobState } from '../../../../src/model/records/home.ts'
import { NotFoundError } from '../errors.ts'
import { noSuchJob, type QueryComponents, summaryOf } from '../lookup.ts'
import { obstacleOf } from './job-status.ts'

const STEPS_NAMED = 12

export interface TaskGroup {
  id: JobId
  stage?: Stage
  list: TaskList
  /** How many of the job's tasks come before it. */
  offset: number
  progress: JobProgress
  /** Whether it has been given its inputs. */
  hasOpened: boolean
  /** Why its tasks are pending, or were cancelled. */
  obstacle: string | undefined
  /** Those of the whole job. */
  doubts: Doubt[]
}

export function groupsOf(site: QueryComponents, jobId: JobId, step?: string): TaskGroup[] {
  const { progress: whole } = summaryOf(site, jobId)
  const spec = site.storage.jobs.recentSpec(jobId) ?? noSuchJob(site, jobId)
  const lists = new Map(Object.entries(spec.steps ?? {}).map(([name, tasks]) => [name, new TaskList(tasks)]))
  if (step !== undefined && !lists.has(step)) {
    const names = [...lists.keys()].slice(0, STEPS_NAMED).join(', ') + (lists.size > STEPS_NAMED ? ' and more' : '')
    const fix = lists.size > 0 ? `its steps are ${names}` : 'it has no steps, so name none'
    throw new NotFoundError(`job ${jobId} has no step ${step}: ${fix}`)
  }
  const doubts = site.driver.core.doubtsAbout(jobId)
  if (!spec.steps) {
    const list = new TaskList(spec)
    return [{ id: jobId, list, offset: 0, progress: whole, hasOpened: true, obstacle: obstacleOf(whole), doubts }]
  }

  const stored = new Map(site.storage.jobs.stages(jobId).map((progress) => [progress.id, progress]))
  const stopped = whole.held || whole.awaiting || whole.unmet ? obstacleOf(whole) : undefined
  const awaited = ({ needs }: Stage): string | undefined => {
    const need = needs.find(({ stage }) => {
      const progress = stored.get(idOf(jobId, stage))
      return !progress || jobState(progress) !== 'succeeded'
    })
    return need && !whole.cancelled ? `waiting for ${nameOf(need.stage)}` : undefined
  }
  let end = 0
  const groups = stagesOf(spec).map((stage): TaskGroup => {
    const id = idOf(jobId, stage)
    const progress = stored.get(id)
    end += stage.count
    return {
      id,
      stage,
      list: lists.get(stage.step) as TaskList,
      offset: end - stage.count,
      progress: progress ?? unopened(id, stage, whole),
      hasOpened: progress !== undefined && !progress.unmet,
      obstacle: stopped ?? (progress ? obstacleOf(progress) : awaited(stage)),
      doubts,
    }
  })
  return groups.filter(({ stage }) => step === undefined || stage?.step === step)
}

function unopened(id: JobId, { count }: Stage, { cancelled }: JobProgress): JobProgress {
  const progress = freshProgress(id, cancelled ? 0 : count)
  return cancelled ? { ...progress, cancelled, counts: { ...progress.counts, cancelled: count } } : progress
}

export function nameIn({ stage, list }: TaskGroup, task: number): Pick<TaskStatus, 'step' | 'round' | 'index'> {
  return { step: stage?.step ?? null, round: stage?.round ?? null, index: list.indexOf(task) }
}

/** Finds the task that a request names, or says that there is none. Left out, it is the first task of the first step. */
export function findTask(
  site: QueryComponents,
  { jobId, step, round, index }: CheckedParams<'task.explain'>,
): { group: TaskGroup; position: number } {
  const all = groupsOf(site, jobId, step)
  const [first] = all as [TaskGroup]
  const { stage, list } = first
  const whose = stage ? `step ${stage.step}` : `job ${jobId}`

  const rounds = all.filter((other) => other.stage?.step === stage?.step)
  const latest = rounds.findLast(({ hasOpened }) => hasOpened) ?? first
  const group = round === undefined ? latest : rounds.find((other) => other.stage?.round === round)
  if (!group) {
    const fix = stage?.rounds ? `it has ${stage.rounds}` : 'it is not repeated'
    throw new NotFoundError(`${whose} has no round ${round}: ${fix}`)
  }

  const position = index === undefined ? 0 : list.positionOf(index)
  if (position !== undefined) return { group, position }
  const span = `${list.indexOf(0)} to ${list.indexOf(list.count - 1)}`
  throw new NotFoundError(`${whose} has no task ${index}: its indexes run from ${span}`)
}
