/**
 * A stage that needs others task by task. A task gets its record, as one that `awaits`, once the tasks that it needs
 * have theirs. They are then read from disk, and again whenever one of them ends, until it is ready or never will be.
 */

import type { TreeEntry } from '../../../protocols/files.ts'
import { JobInputs } from '../../model/jobs/inputs.ts'
import { objectionTo, selector } from '../../model/jobs/needed-files.ts'
import { nameOf, type StageNeed } from '../../model/jobs/stages.ts'
import type { EndedTask, TaskRecord } from '../../model/records/home.ts'
import type { Home } from '../state/home.ts'
import { conclude, refresh } from '../state/task-states.ts'
import type { StageJob } from '../state/workflow.ts'
import { read, TASKS_PER_READ } from './ended-tasks.ts'

/** However far ahead its needs run, a stage keeps only so many tasks ready. */
const MOST_READY = 2 * TASKS_PER_READ

export function readyTasks(home: Home, job: StageJob): void {
  const { submitted: workflow, stage, taskNeeds, progress } = job
  if (!taskNeeds || taskNeeds.readInEpoch === workflow.epoch || progress.cancelled) return
  const { unread } = taskNeeds
  const needs = stage.needs.filter((need) => need.taskByTask)
  const touched = needs.reduce(
    (least, need) => Math.min(least, workflow.open.get(need.stage.number)?.progress.untouchedFrom ?? least),
    stage.count,
  )
  const wanted = Math.min(TASKS_PER_READ, MOST_READY - job.waiting.size)
  while (unread.size < wanted && progress.untouchedFrom < touched) refresh(home, job, taskNeeds.await(job.touchNext()))

  const tasks: TaskRecord[] = []
  for (const task of unread) {
    if (tasks.length * needs.length >= TASKS_PER_READ) break
    unread.delete(task)
    tasks.push(task)
  }
  if (tasks.length === 0) return
  taskNeeds.readInEpoch = workflow.epoch
  const ranges = tasks.flatMap(({ task }) =>
    needs.map((need) => ({ job: workflow.idOf(need.stage), from: task, count: 1 })),
  )
  read(home, workflow, ranges, (ended) => {
    taskNeeds.readInEpoch = undefined
    workflow.toMakeReady.add(job)
    const sources = needs.map((need) => ({ need, select: selector(workflow.record.spec, need) }))
    for (const [at, task] of tasks.entries()) {
      const needed = sources.map((source, nth) => ({ ...source, ended: ended[at * needs.length + nth]?.[0] }))
      if (task.awaits) settle(home, job, task, needed)
    }
  })
}

interface Needed {
  need: StageNeed
  select: ReturnType<typeof selector>
  ended: EndedTask | undefined
}

function settle(home: Home, job: StageJob, task: TaskRecord, needed: Needed[]): void {
  const unmet = needed.find(({ ended }) => ended && ended.state !== 'succeeded')
  if (unmet) {
    const fate = unmet.ended?.state === 'failed' ? 'failed' : 'did not run'
    task.reason = `it needs its task in ${nameOf(unmet.need.stage)}, which ${fate}`
    return conclude(home, job, task, 'cancelled', undefined)
  }
  if (needed.some(({ ended }) => !ended)) return

  const index = job.list.indexOf(task.task)
  const parameters = job.parametersOf(task.task)
  const bySource = needed.map(({ select, ended }) => {
    const offered = new JobInputs(job.record.spec.workdir ? [] : select(ended as EndedTask))
    return { site: ended?.site, files: [...offered.shared, ...offered.ownOf(index, parameters)] }
  })
  const files = bySource.flatMap((source) => source.files)
  task.reason = objectionTo(files, job.inputs.shared, job.inputsOf(task.task))
  if (task.reason) return conclude(home, job, task, 'failed', undefined)

  const bytesOf = (some: TreeEntry[]): number => some.reduce((sum, file) => sum + file.sizeBytes, 0)
  task.awaits = undefined
  task.inputs = files
  task.near = bySource.reduce((most, source) => (bytesOf(source.files) > bytesOf(most.files) ? source : most)).site
  job.taskNeeds?.load(task)
  refresh(home, job, task)
  home.wake(job)
}
