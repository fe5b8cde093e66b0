/**
 * A job with steps, in memory. It runs nothing itself: a stage whose needs are met opens as a job of its own.
 *
 *   waiting → opening → open → succeeded | failed
 *      ↓         ↓
 *        blocked
 *
 * Only a user's retry leads back, from failed to open and from blocked to waiting.
 */

import type { Capability } from '../../../protocols/capabilities.ts'
import type { JobId, Sha256 } from '../../../protocols/ids.ts'
import { limitMsOf, specOfStep } from '../../../protocols/job-parts.ts'
import { treesOf } from '../../../protocols/software-rules.ts'
import { getOrAdd } from '../../model/collections/multimap.ts'
import { needsOf } from '../../model/jobs/needed-capabilities.ts'
import type { Parameters } from '../../model/jobs/parameters.ts'
import { idOf, nameOf, type Stage, stagesOf } from '../../model/jobs/stages.ts'
import { freshProgress, type JobProgress, type JobRecord, type StageInputs, tallyAt } from '../../model/records/home.ts'
import { RULES } from '../../model/rules.ts'
import { FileLocations } from './file-locations.ts'
import { kindsOf, type LearntRunTimes } from './run-times.ts'
import { StageQueue } from './stage-queue.ts'
import { TaskNeeds } from './task-needs.ts'
import { TaskSet } from './task-set.ts'

type Phase = 'waiting' | 'opening' | 'open' | 'succeeded' | 'failed' | 'blocked'

/** The parts of a tally that add up over stages. */
const SUMMED = ['queued', 'running', 'succeeded', 'failed'] as const

type Counted = Pick<JobProgress, 'counts' | 'sites' | 'ranMs'>

export class Workflow {
  readonly kind = 'workflow'
  record: JobRecord
  /** The sum over its stages, as of the end of the last turn. */
  readonly progress: JobProgress
  readonly stages: Stage[]
  /** By stage number, as is all below. */
  readonly phases: Phase[]
  /** The stages that are in memory: open ones, and ended ones of which hosts have yet to let go. */
  readonly open = new Map<number, StageJob>()
  /** Those with a task that has succeeded. */
  readonly begun = new Set<number>()
  /** How many of a waiting stage's needs, from the first on, are known to be met. */
  readonly needsMet = new Map<number, number>()
  /** Waiting stages that may be able to open, and open ones that may have more tasks ready. */
  readonly toOpen = new Set<Stage>()
  readonly toMakeReady = new Set<StageJob>()
  /** Those whose inputs are being read. Until they have opened, nobody can tell who is next. */
  readonly opening = new Set<Stage>()
  /** What a site must be able to do for any of its steps. */
  readonly needs: Capability[] | undefined
  readonly queues = new Map<string, StageQueue<StageJob>>()
  readonly fileLocations = new FileLocations()
  /** Counts retries and cancels, which outdate whatever is being read. */
  epoch = 0
  predatesBoot = false
  readonly #learnt: LearntRunTimes
  readonly #paths: { fromStartMs: number; afterMs: number; depth: number }[] = []
  readonly #counted = new WeakMap<JobProgress, Counted>()
  readonly #remarks = { obstacle: new Map<Stage, string>(), warning: new Map<Stage, string>() }

  constructor(record: JobRecord, learnt: LearntRunTimes, progress?: JobProgress) {
    this.record = record
    this.#learnt = learnt
    this.needs = needsOf(record.spec)
    this.stages = stagesOf(record.spec)
    this.phases = this.stages.map(() => 'waiting')
    const taskCount = this.stages.reduce((sum, stage) => sum + stage.count, 0)
    this.progress = progress ?? { ...freshProgress(record.id, taskCount), stages: this.stages.length }

    const byStep = new Map<string, number>()
    for (const stage of this.stages.toReversed()) {
      const runMs = getOrAdd(byStep, stage.step, () => this.expectedMs(stage))
      const after = [...stage.dependents, ...stage.followers]
      const afterMs = after.reduce((most, next) => Math.max(most, this.pathMs(next)), 0)
      const depth = 1 + after.reduce((most, next) => Math.max(most, this.depthOf(next)), 0)
      this.#paths[stage.number] = { fromStartMs: runMs + afterMs, afterMs, depth }
    }
  }

  get unfinished(): number {
    const { pending, queued, running } = this.progress.counts
    return pending + queued + running
  }

  /** How long one of the stage's tasks should run. */
  expectedMs(stage: Stage): number {
    const record = this.recordOf(stage, 0)
    const limitMs = limitMsOf(record.spec)
    const unknownMs = limitMs < Infinity ? limitMs : RULES.unknownRunMs
    return Math.max(1, Math.min(this.#learnt.expectedMs(kindsOf(record)) ?? unknownMs, limitMs))
  }

  /** The longest chain of tasks from the stage's start to the workflow's end. The longest of all is the critical path. */
  pathMs(stage: Stage): number {
    return this.#paths[stage.number]?.fromStartMs ?? 0
  }

  pathAfterMs(stage: Stage): number {
    return this.#paths[stage.number]?.afterMs ?? 0
  }

  /** The most stages that must yet run one after another, from this one on. */
  depthOf(stage: Stage): number {
    return this.#paths[stage.number]?.depth ?? 1
  }

  idOf(stage: Stage): JobId {
    return idOf(this.record.id, stage)
  }

  stageOf(id: JobId): Stage {
    return this.stages[Number(id.slice(this.record.id.length + 1))] as Stage
  }

  /** The queue for the stages that could use the same slots as this one. */
  queueOf({ spec, homePath }: JobRecord): StageQueue<StageJob> {
    const { resources, requires, placement, workdir } = spec
    const software = [treesOf(spec).map(({ sha256 }) => sha256), spec.modules, spec.datasets]
    const where = [requires, placement, workdir !== undefined, homePath !== undefined, software]
    const key = JSON.stringify([{ ...resources, timeSeconds: undefined }, ...where])
    return getOrAdd(this.queues, key, () => new StageQueue(this))
  }

  /** After a change in the workflow's record. */
  refreshStages(): void {
    for (const job of this.open.values()) job.record = this.recordOf(job.stage, job.record.submittedMs)
  }

  /** The stage as a job. It is never stored, as it follows from the workflow's. */
  recordOf(stage: Stage, openedMs: number): JobRecord {
    const spec = specOfStep(this.record.spec, stage.step)
    if (stage.round) spec.env.PEERBATCH_ROUND = String(stage.round)
    const sizes = spec.inputs.map(({ sha256 }) => [sha256, this.record.inputBytes[sha256] ?? 0])
    const [, homePath] = this.record.homePathsOfSteps?.find(([step]) => step === stage.step) ?? []
    const inputBytes = Object.fromEntries(sizes)
    return { ...this.record, id: this.idOf(stage), spec, inputBytes, homePath, submittedMs: openedMs }
  }

  /** Says that the workflow's progress holds the stage's as it is now. */
  markCounted(progress: JobProgress): void {
    const { counts, sites, ranMs } = progress
    this.#counted.set(progress, { counts: { ...counts }, sites: sites.map((site) => ({ ...site })), ranMs })
  }

  /** Brings the workflow's progress up to date with one stage's. */
  absorb(stage: Stage, progress: JobProgress): void {
    this.#add(this.#counted.get(progress) ?? freshProgress(progress.id, stage.count), -1)
    this.#add(progress, +1)
    this.markCounted(progress)
    if (progress.firstFailure) this.progress.firstFailure ??= `step ${nameOf(stage)}: ${progress.firstFailure}`
    for (const kind of ['obstacle', 'warning'] as const) {
      const texts = this.#remarks[kind]
      if (progress[kind] === undefined) texts.delete(stage)
      else texts.set(stage, kind === 'obstacle' ? `step ${nameOf(stage)}: ${progress[kind]}` : progress[kind])
      this.progress[kind] = texts.values().next().value
    }
  }

  #add({ counts, sites, ranMs }: Counted, sign: number): void {
    const { progress } = this
    progress.ranMs += sign * ranMs
    for (const state of Object.keys(counts) as (keyof typeof counts)[]) progress.counts[state] += sign * counts[state]
    for (const site of sites) {
      const sum = tallyAt(progress, site.name)
      for (const part of SUMMED) sum[part] += sign * site[part]
    }
  }
}

/** A stage that has opened, as a job of its own. */
export class StageJob extends TaskSet {
  readonly kind = 'stage'
  readonly submitted: Workflow
  readonly stage: Stage
  readonly queue: StageQueue<StageJob>
  /** Only if it needs a step task by task. */
  readonly taskNeeds: TaskNeeds | undefined
  /** It searches by itself, as its queue found no site for it or it has met trouble. */
  searchesAlone = false
  protected readonly specNeeds: Capability[] | undefined

  constructor(workflow: Workflow, stage: Stage, learnt: LearntRunTimes, inputs: StageInputs, progress?: JobProgress) {
    super(workflow.recordOf(stage, inputs.openedMs), learnt, progress, inputs.files)
    this.submitted = workflow
    this.stage = stage
    this.queue = workflow.queueOf(this.record)
    this.taskNeeds = stage.needs.some((need) => need.taskByTask) ? new TaskNeeds() : undefined
    this.specNeeds = workflow.needs
    this.predatesBoot = workflow.predatesBoot
  }

  /** Tasks that need others get their records as those do, and not as they are placed. */
  override get untouched(): number {
    return this.taskNeeds ? 0 : super.untouched
  }

  override get unready(): number {
    return this.taskNeeds ? this.progress.counts.pending - this.waiting.size : 0
  }

  get pathMs(): number {
    return this.submitted.pathMs(this.stage)
  }

  get pathAfterMs(): number {
    return this.submitted.pathAfterMs(this.stage)
  }

  override hasInput(sha256: Sha256): boolean {
    return super.hasInput(sha256) || this.taskNeeds?.hasInput(sha256) === true
  }

  override parametersOf(task: number): Parameters | undefined {
    const parameters = super.parametersOf(task)
    return this.stage.round === undefined ? parameters : { ...parameters, round: String(this.stage.round) }
  }

  /** The open stages that follow this one task by task. */
  followers(): StageJob[] {
    return this.stage.followers.flatMap(({ number }) => this.submitted.open.get(number) ?? [])
  }
}
