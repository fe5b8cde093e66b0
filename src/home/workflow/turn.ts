/** The end of a workflow's turn: what the changes in its stages mean for the other stages, and for the whole. */

import { nameOf } from '../../model/jobs/stages.ts'
import { hasEnded, jobState } from '../../model/records/home.ts'
import { moveUp } from '../placement/stage-order.ts'
import type { Home } from '../state/home.ts'
import type { StageJob, Workflow } from '../state/workflow.ts'
import { block, openIfReady } from './open-stages.ts'
import { readyTasks } from './task-by-task.ts'

/** For a stage whose progress has changed, as it is stored. */
export function onStageChanged(home: Home, job: StageJob): void {
  const { submitted: workflow, stage, progress } = job
  const { number } = stage
  home.context.effects.write({ kind: 'stage', record: progress })
  home.changedWorkflows.add(workflow)
  workflow.absorb(stage, progress)
  job.queue.review(job)
  if (job.taskNeeds) workflow.toMakeReady.add(job)
  for (const follower of job.followers()) workflow.toMakeReady.add(follower)
  if (progress.counts.succeeded > 0 && !workflow.begun.has(number)) {
    workflow.begun.add(number)
    for (const follower of stage.followers) workflow.toOpen.add(follower)
  }
  if (progress.endedMs === undefined) return
  if (job.tasks.size === 0) workflow.open.delete(number)
  if (workflow.phases[number] !== 'open' || workflow.progress.cancelled) return

  const succeeded = jobState(progress) === 'succeeded'
  workflow.phases[number] = succeeded ? 'succeeded' : 'failed'
  if (succeeded) for (const dependent of stage.dependents) workflow.toOpen.add(dependent)
  else {
    const stopped = workflow.begun.has(number) ? stage.dependents : [...stage.dependents, ...stage.followers]
    const fate = progress.counts.failed > 0 ? 'failed' : 'did not all run'
    block(home, workflow, stopped, `it needs ${nameOf(stage)}, which ${fate}`)
  }
}

export function advance(home: Home, workflow: Workflow): void {
  const { progress, toOpen, toMakeReady } = workflow
  if (!progress.awaiting && !progress.cancelled) {
    for (const stage of toOpen) openIfReady(home, workflow, stage)
    for (const job of toMakeReady) readyTasks(home, job)
    toOpen.clear()
    toMakeReady.clear()
    if (workflow.opening.size === 0) for (const queue of workflow.queues.values()) moveUp(home, queue)
  }

  const state = jobState(progress)
  if (hasEnded(state) && progress.endedMs === undefined) {
    progress.endedMs = home.context.nowMs
    progress.held = undefined
    home.note(workflow, { type: 'ended', state })
  }
  home.context.effects.write({ kind: 'progress', record: progress })
  if (hasEnded(state) && workflow.open.size === 0) home.workflows.delete(progress.id)
}
