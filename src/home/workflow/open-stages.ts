/** Opens the stages whose needs are met, with the files of those needs, and blocks those whose needs cannot be. */

import { specOfStep } from '../../../protocols/job-parts.ts'
import { type NeededFile, objectionTo, selector } from '../../model/jobs/needed-files.ts'
import { nameOf, type Stage, type StageNeed } from '../../model/jobs/stages.ts'
import { freshProgress, type JobProgress, type StageInputs, type TaskRange } from '../../model/records/home.ts'
import type { Home } from '../state/home.ts'
import { StageJob, type Workflow } from '../state/workflow.ts'
import { read, TASKS_PER_READ } from './ended-tasks.ts'

export function openIfReady(home: Home, workflow: Workflow, stage: Stage): void {
  const { phases, begun, needsMet } = workflow
  if (phases[stage.number] !== 'waiting') return
  const isMet = ({ stage: { number }, taskByTask }: StageNeed): boolean =>
    taskByTask ? begun.has(number) : phases[number] === 'succeeded'
  let met = needsMet.get(stage.number) ?? 0
  while (met < stage.needs.length && isMet(stage.needs[met] as StageNeed)) met++
  if (met < stage.needs.length) return void needsMet.set(stage.number, met)
  needsMet.delete(stage.number)
  phases[stage.number] = 'opening'
  workflow.opening.add(stage)
  gather(home, workflow, stage)
}

/** Reads the outputs of the stages that it needs whole, a page at a time. */
function gather(home: Home, workflow: Workflow, stage: Stage): void {
  const { workdir, inputs } = specOfStep(workflow.record.spec, stage.step)
  const wholeNeeds = stage.needs.filter((need) => !need.taskByTask && need.files?.length !== 0)
  const pages = pagesOf(workflow, workdir ? [] : wholeNeeds)
  const files: NeededFile[] = []
  const next = (): void => {
    const objection = objectionTo(files, inputs)
    if (objection) {
      workflow.progress.firstFailure ??= `step ${nameOf(stage)}: ${objection}`
      return block(home, workflow, [stage], objection)
    }
    const { value: page } = pages.next()
    if (!page) return void open(home, workflow, stage, files)
    const ranges = page.map(({ range }) => range)
    read(home, workflow, ranges, (ended) => {
      for (const [at, { need }] of page.entries()) {
        for (const file of ended[at]?.flatMap(selector(workflow.record.spec, need)) ?? []) files.push(file)
      }
      next()
    })
  }
  next()
}

function* pagesOf(workflow: Workflow, needs: StageNeed[]): Generator<{ need: StageNeed; range: TaskRange }[], void> {
  let page = []
  let room = TASKS_PER_READ
  for (const need of needs) {
    for (let from = 0; from < need.stage.count; ) {
      const count = Math.min(room, need.stage.count - from)
      page.push({ need, range: { job: workflow.idOf(need.stage), from, count } })
      from += count
      room -= count
      if (room > 0) continue
      yield page
      page = []
      room = TASKS_PER_READ
    }
  }
  if (page.length > 0) yield page
}

export function open(home: Home, workflow: Workflow, stage: Stage, files: NeededFile[]): StageJob {
  const inputs = { id: workflow.idOf(stage), openedMs: home.context.nowMs, files }
  home.context.effects.write({ kind: 'stage-inputs', record: inputs })
  const job = loadStage(home, workflow, stage, inputs)
  workflow.phases[stage.number] = 'open'
  workflow.opening.delete(stage)
  home.note(job, { type: 'opened', tasks: stage.count, files: files.length, pathMs: workflow.pathMs(stage) })
  home.released.push(job)
  home.wake(job)
  return job
}

/** Takes the stage into memory as a job. */
export function loadStage(
  home: Home,
  workflow: Workflow,
  stage: Stage,
  inputs: StageInputs,
  progress?: JobProgress,
): StageJob {
  const job = new StageJob(workflow, stage, home.runTimes, inputs, progress)
  workflow.markCounted(job.progress)
  workflow.open.set(stage.number, job)
  home.jobs.set(job.record.id, job)
  return job
}

/** Their tasks count as cancelled, as do those of all that needs them. */
export function block(home: Home, workflow: Workflow, stages: Stage[], reason: string): void {
  const blocked = new Map(stages.map((stage) => [stage, reason]))
  for (const [stage, unmet] of blocked) {
    const phase = workflow.phases[stage.number]
    if (phase !== 'waiting' && phase !== 'opening') continue
    workflow.phases[stage.number] = 'blocked'
    const progress = { ...freshProgress(workflow.idOf(stage), 0), cancelled: true, unmet, endedMs: home.context.nowMs }
    progress.counts.cancelled = stage.count
    workflow.absorb(stage, progress)
    workflow.opening.delete(stage)
    home.context.effects.write({ kind: 'stage', record: progress })
    for (const next of [...stage.dependents, ...stage.followers]) {
      if (!blocked.has(next)) blocked.set(next, `it needs ${nameOf(stage)}, which did not run`)
    }
  }
}
