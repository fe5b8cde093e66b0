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
import type { JobId } from '../../../protocols/ids.ts'
import { limitMsOf, specOfStep } from '../../../protocols/job-parts.ts'
import { needsOf } from '../../model/jobs/needs.ts'
import { idOf, nameOf, type Stage, stagesOf } from '../../model/jobs/stages.ts'
import { freshProgress, type JobProgress, type JobRecord, tallyAt } from '../../model/records/home.ts'
import { RULES } from '../../model/rules.ts'
import { Whereabouts } from './file-locations.ts'
import type { Job } from './job.ts'
import { type Experience, kindsOf } from './run-times.ts'
import type { Line } from './stage-queue.ts'

type Phase = 'waiting' | 'opening' | 'open' | 'succeeded' | 'failed' | 'blocked'

/** The parts of a tally that add up over stages. */
const SUMMED = ['queued', 'running', 'succeeded', 'failed'] as const

type Counted = Pick<JobProgress, 'counts' | 'sites' | 'ranMs'>

export class Workflow {
  record: JobRecord
  /** The sum over its stages, as of the end of the last turn. */
  readonly progress: JobProgress
  readonly stages: Stage[]
  /** By stage number, as is all below. */
  readonly phases: Phase[]
  /** The stages that are in memory: open ones, and ended ones of which hosts have yet to let go. */
  readonly open = new Map<number, Job>()
  /** Those with a task that has succeeded. */
  readonly begun = new Set<number>()
  /** How many of a waiting stage's needs, from the first on, are known to be met. */
  readonly needsMet = new Map<number, number>()
  /** Waiting stages that may be able to open, and open ones that may have more tasks ready. */
  readonly toOpen = new Set<Stage>()
  readonly toFeed = new Set<Job>()
  /** Those whose inputs are being read. Until they have opened, nobody can tell who is next. */
  readonly opening = new Set<Stage>()
  /** What a site must be able to do for any of its steps. */
  readonly needs: Capability[] | undefined
  readonly lines = new Map<string, Line>()
  readonly whereabouts = new Whereabouts()
  /** Counts retries and cancels, which outdate whatever is being read. */
  epoch = 0
  predatesBoot = false
  readonly #experience: Experience
  readonly #paths: { fromStartMs: number; afterMs: number; depth: number }[] = []
  readonly #counted = new WeakMap<JobProgress, Counted>()
  readonly #remarks = { obstacle: new Map<Stage, string>(), warning: new Map<Stage, string>() }

  constructor(record: JobRecord, experience: Experience, progress?: JobProgress) {
    this.record = record
    this.#experience = experience
    this.needs = needsOf(record.spec)
    this.stages = stagesOf(record.spec)
    this.phases = this.stages.map(() => 'waiting')
    const taskCount = this.stages.reduce((sum, stage) => sum + stage.count, 0)
    this.progress = progress ?? { ...freshProgress(record.id, taskCount), stages: this.stages.length }

    const byStep = new Map<string, number>()
    for (const stage of this.stages.toReversed()) {
      const runMs = byStep.get(stage.step) ?? this.expectedMs(stage)
      byStep.set(stage.step, runMs)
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
    return Math.max(1, Math.min(this.#experience.expectedMs(kindsOf(record)) ?? unknownMs, limitMs))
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

  /** After a change in the workflow's record. */
  refreshStages(): void {
    for (const job of this.open.values()) job.record = this.recordOf(job.stage as Stage, job.record.submittedMs)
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
