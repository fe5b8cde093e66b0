/** What users ask of a workflow, and its return from disk. */
import type { Resources } from '../../../protocols/job-fields.ts'
import type { Event } from '../../model/events.ts'
import { withResources } from '../../model/jobs/batch-script.ts'
import type { Stage } from '../../model/jobs/stages.ts'
import {
  freshProgress,
  isLive,
  type JobRecord,
  jobState,
  type StoredJob,
  type StoredStage,
} from '../../model/records/home.ts'
import { reconsiderSites, relocated, retriedSteps } from '../placement/retry-sites.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { reopen } from '../state/task-states.ts'
import { Workflow } from '../state/workflow.ts'
import { loadStage } from './open-stages.ts'

/** Takes a workflow into memory, but none of its stages. Those that are waiting are looked at afresh. */
export function loadWorkflow(
  home: Home,
  { record, progress, stages = [] }: Partial<StoredJob> & Pick<StoredJob, 'record'>,
): Workflow {
  const workflow = new Workflow(record, home.runTimes, progress)
  for (const { progress } of stages) {
    const { number } = workflow.stageOf(progress.id)
    const ended = jobState(progress) === 'succeeded' ? 'succeeded' : 'failed'
    workflow.phases[number] = progress.unmet ? 'blocked' : progress.endedMs === undefined ? 'open' : ended
    if (progress.counts.succeeded > 0) workflow.begun.add(number)
  }
  for (const stage of workflow.stages) workflow.toOpen.add(stage)
  home.workflows.set(record.id, workflow)
  home.changedWorkflows.add(workflow)
  return workflow
}

/** Returns the stages that have work in flight, each as a job that has yet to be given its tasks. */
export function bootWorkflow(home: Home, stored: StoredJob): { job: Job; tasks: StoredStage['tasks'] }[] {
  const workflow = loadWorkflow(home, stored)
  workflow.predatesBoot = true
  return (stored.stages ?? []).flatMap(({ progress, inputs, tasks }) => {
    if (!inputs || (progress.endedMs !== undefined && !tasks.some(isLive))) return []
    const job = loadStage(home, workflow, workflow.stageOf(progress.id), inputs, progress)
    home.changed.add(job)
    return [{ job, tasks }]
  })
}

/** Its open stages are cancelled as any job is. The others are cancelled by the one flag. */
export function cancelUnopened(home: Home, workflow: Workflow): void {
  const { progress, phases } = workflow
  for (const { number, count } of workflow.stages) {
    if (phases[number] !== 'waiting' && phases[number] !== 'opening') continue
    progress.counts.pending -= count
    progress.counts.cancelled += count
  }
  progress.cancelled = true
  workflow.epoch++
  home.changedWorkflows.add(workflow)
}

/** Runs the failed tasks again, and after them all that they had stopped. New resources go to the steps that failed. */
export function retryWorkflow(home: Home, event: Event & { type: 'retry' }): void {
  const { job: stored, resources, placement } = event
  const workflow = home.workflows.get(stored.record.id) ?? loadWorkflow(home, stored)
  const { progress, phases } = workflow
  const stages = stored.stages ?? []
  const failed = stages.filter((stage) => stage.progress.counts.failed > 0)
  const isStopped = stages.some(({ progress }) => progress.counts.failed + progress.counts.cancelled > 0)
  if (progress.cancelled || !(isStopped || progress.held || ((resources || placement) && workflow.open.size > 0)))
    return
  const failedTasks = failed.reduce((sum, stage) => sum + stage.progress.counts.failed, 0)
  if (resources || placement) {
    const moved = placement ? relocated(stored, placement, home.context.self.name) : workflow.record
    workflow.record = resources ? resized(moved, retriedSteps(stored), resources) : moved
    home.context.effects.write({ kind: 'job', record: workflow.record })
    workflow.refreshStages()
  }
  progress.held = progress.firstFailure = progress.endedMs = undefined
  workflow.epoch++

  for (const stage of stages) resume(home, workflow, workflow.stageOf(stage.progress.id), stage)
  for (const stage of workflow.opening) phases[stage.number] = 'waiting'
  workflow.opening.clear()
  for (const stage of workflow.stages) workflow.toOpen.add(stage)
  for (const job of workflow.open.values()) {
    for (const task of job.tasks.values()) job.taskNeeds?.recheck(task)
    job.progress.held = undefined
    reconsiderSites(home, job, placement)
    home.changed.add(job)
    home.released.push(job)
    home.wake(job)
  }
  if (!event.continues) home.note(workflow, { type: 'retried', tasks: failedTasks })
}

function resume(home: Home, workflow: Workflow, stage: Stage, { progress, inputs, tasks }: StoredStage): void {
  if (progress.unmet) {
    workflow.markCounted(progress)
    workflow.absorb(stage, Object.assign(progress, { counts: freshProgress(progress.id, stage.count).counts }))
    workflow.phases[stage.number] = 'waiting'
    home.context.effects.write({ kind: 'delete-stage', record: { id: progress.id } })
  } else if (inputs && tasks.length > 0) {
    const job = workflow.open.get(stage.number) ?? loadStage(home, workflow, stage, inputs, progress)
    workflow.phases[stage.number] = 'open'
    job.progress.firstFailure = job.progress.endedMs = undefined
    for (const task of tasks) reopen(home, job, job.tasks.get(task.task) ?? task)
  }
}

function resized(record: JobRecord, names: Set<string>, resources: Resources): JobRecord {
  const { spec } = record
  const steps = Object.entries(spec.steps ?? {}).map(([name, step]) => [
    name,
    names.has(name) ? withResources({ ...step, batch: step.batch ?? spec.batch }, resources) : step,
  ])
  return { ...record, spec: { ...spec, steps: Object.fromEntries(steps) } }
}
