/**
 * Tasks that are scheduled together: a job without steps, or one stage of a workflow.
 * Only the tasks in flight are in memory. Those not yet placed are a range, and ended ones are on disk.
 */

import { type Capability, SAME_FILES } from '../../../protocols/capabilities.ts'
import type { TreeEntry } from '../../../protocols/files.ts'
import type { Member, Sha256, SiteId } from '../../../protocols/ids.ts'
import type { Refusal, Shape, SiteFilter } from '../../../protocols/peer.ts'
import { permits } from '../../context/neighbours.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import { getOrAdd } from '../../model/collections/multimap.ts'
import { digest } from '../../model/digest.ts'
import { JobInputs, sized } from '../../model/jobs/inputs.ts'
import { returnsAll } from '../../model/jobs/needed-capabilities.ts'
import type { NeededFile } from '../../model/jobs/needed-files.ts'
import { type Parameters, type Sizes, sizesOf, TaskList } from '../../model/jobs/parameters.ts'
import type { JobProgress, JobRecord, Paces, TaskRecord } from '../../model/records/home.ts'
import { freshProgress, RENTED, tallyAt } from '../../model/records/home.ts'
import { shapeOf, tenancyOf } from '../../model/shape.ts'
import { type Kinds, kindsOf, type LearntRunTimes } from './run-times.ts'
import { newShare, type Share } from './share.ts'
import { WaitingTasks } from './waiting-tasks.ts'

/** What a user submitted. It has the budget, the deadline and the caps. */
export interface Submission {
  readonly record: JobRecord
  readonly progress: JobProgress
  readonly unfinished: number
}

/** What only a job of several tasks has. */
export interface Bag {
  readonly paces: Paces
  /** When the objectives were last renewed, and how many tasks were left then. */
  objectives: { atMs: number; unfinished: number; timer?: Timer }
  /** Under a paced policy, the present interval and the tasks placed in it. */
  interval: { sinceMs: number; placed: number }
}

export abstract class TaskSet {
  record: JobRecord
  readonly progress: JobProgress
  readonly list: TaskList
  readonly inputs: JobInputs
  readonly sizes: Sizes | undefined
  readonly kinds: Kinds
  readonly bag: Bag | undefined
  readonly tasks = new Map<number, TaskRecord>()
  readonly waiting = new WaitingTasks()
  readonly shares = new Map<SiteId, Share>()
  readonly search = new SearchState()
  /** The sites whose caps have room for none of its tasks, and the wait for a lowered cap to be reached. */
  readonly caps: { reachedAt: Set<string>; timer?: Timer } = { reachedAt: new Set() }
  /** What the fleet has found: whether its instances are far slower than the sites, and when it should end with them. */
  readonly instances: { areSlow: boolean; plannedEndMs?: number } = { areSlow: false }
  /** It was read from disk at boot, so a backup may have been behind on it. */
  predatesBoot = false
  readonly #learntMs: number | undefined
  abstract readonly submitted: Submission
  /** What a site must be able to do for it, going by the spec. */
  protected abstract readonly specNeeds: Capability[] | undefined

  constructor(record: JobRecord, learnt: LearntRunTimes, progress?: JobProgress, files: NeededFile[] = []) {
    this.record = record
    this.list = new TaskList(record.spec)
    this.inputs = new JobInputs([...sized(record.spec.inputs, record.inputBytes), ...files])
    this.sizes = record.spec.size ? sizesOf(record.spec.size, record.spec.sweep, this.list) : undefined
    this.kinds = kindsOf(record)
    this.#learntMs = learnt.expectedMs(this.kinds)
    this.progress = progress ?? freshProgress(record.id, this.list.count)
    if (this.list.count === 1) return
    const objectives = { atMs: -Infinity, unfinished: 0 }
    this.bag = { paces: learnt.paces(this.kinds), objectives, interval: { sinceMs: -Infinity, placed: 0 } }
  }

  /** How many tasks have no record yet, and get one as they are placed. */
  get untouched(): number {
    return this.progress.cancelled ? 0 : this.list.count - this.progress.untouchedFrom
  }

  /** The pending tasks that wait for other tasks or jobs, and so have no use for a slot. */
  get unready(): number {
    return this.progress.awaiting ? this.progress.counts.pending : 0
  }

  /** How many of its tasks could be placed, as far as the job itself goes. */
  get placeable(): number {
    if (this.progress.held || this.progress.awaiting || this.submitted.progress.held) return 0
    return Math.min(this.waiting.size + this.untouched, this.list.maxParallel - this.inFlight)
  }

  get inFlight(): number {
    return this.progress.counts.queued + this.progress.counts.running
  }

  get unfinished(): number {
    return this.progress.counts.pending + this.inFlight
  }

  /** The size of one task, as a multiple of the job's mean. */
  sizeOf(task: number): number {
    return this.sizes?.(task) ?? 1
  }

  /** Whether it matters which task runs on which instance. The fleet then chooses, and not the host's queue. */
  get isPlacedByFleet(): boolean {
    return this.sizes !== undefined || this.record.spec.siteCaps !== undefined || this.instances.areSlow
  }

  /** The mean run time of its tasks so far, or else of like tasks before. Those that the fleet placed do not count. */
  get meanRunMs(): number | undefined {
    const { ranMs, counts, sites } = this.progress
    const results = counts.succeeded - (sites.find(({ name }) => name.endsWith(RENTED))?.succeeded ?? 0)
    return results > 0 ? ranMs / results : this.#learntMs
  }

  /** What a site must be able to do for it. */
  get needs(): Capability[] | undefined {
    const needs = new Set(this.specNeeds)
    if (this.progress.returns === 'tree' || this.mayReturnTree) needs.add('trees')
    if (this.progress.hasLongLogs) needs.add('whole-logs')
    return needs.size > 0 ? [...needs] : undefined
  }

  /** It returns whatever its tasks make, no task has shown yet what that is, and its user has not chosen its sites. */
  get mayReturnTree(): boolean {
    const { spec } = this.record
    return !this.progress.returns && returnsAll(spec) && !Array.isArray(spec.placement.sites)
  }

  /** What one task needs, as hosts are told it. */
  get shape(): Shape {
    return this.isPlacedByFleet ? { ...this.rentingShape, tenancy: undefined, renter: undefined } : this.rentingShape
  }

  /** The shape, with the instances that it may use. */
  get rentingShape(): Shape {
    const { budgetUsd, placement } = this.record.spec
    const cloud = this.#isUnfitForInstances ? 'never' : (placement.cloud ?? 'any')
    const tenancy = budgetUsd && cloud !== 'never' ? tenancyOf(this.record.user, cloud) : undefined
    return shapeOf(this.record, {
      expectedMs: this.meanRunMs,
      inputBytes: this.inputs.sharedBytes,
      needs: this.needs,
      tenancy,
      renter: tenancy && digest(this.submitted.record.id),
    })
  }

  /** Where the job's user lets it run, less the sites that it passes over, and what a site must be able to do for it. */
  sites(home: Member): SiteFilter {
    const { workdir, placement } = this.record.spec
    const only = workdir ? [home.name] : placement.sites === 'any' ? undefined : placement.sites
    const { cannotStart = [], avoided = [] } = this.progress
    const passedOver = [...cannotStart.map(({ site }) => site).filter((site) => !site.endsWith(RENTED)), ...avoided]
    const except = passedOver.length > 0 ? [...(placement.excludeSites ?? []), ...passedOver] : placement.excludeSites
    return { only, except, needs: this.record.homePath ? [...(this.needs ?? []), SAME_FILES] : this.needs }
  }

  get #isUnfitForInstances(): boolean {
    const cannotStart = this.progress.cannotStart?.some(({ site }) => site.endsWith(RENTED)) === true
    const { spec, homePath, hasLocalInstances } = this.record
    const needsFolders = spec.workdir !== undefined || Boolean(spec.datasets?.length)
    return cannotStart || needsFolders || (homePath !== undefined && !hasLocalInstances)
  }

  /** Instances are the home's own workers, so a job that may not run at home may not run on them. */
  mayRent(home: Member): boolean {
    const { placement } = this.record.spec
    return !this.#isUnfitForInstances && placement.cloud !== 'never' && permits(this.sites(home), home.name)
  }

  hasInput(sha256: Sha256): boolean {
    return this.inputs.has(sha256)
  }

  parametersOf(task: number): Parameters | undefined {
    return this.list.parametersOf(task)
  }

  /** What one task gets besides the shared inputs. */
  inputsOf(task: number): TreeEntry[] {
    const own = this.inputs.ownOf(this.list.indexOf(task), this.parametersOf(task))
    return [...own, ...(this.tasks.get(task)?.inputs ?? [])]
  }

  share(host: Member, nowMs: number): Share {
    return getOrAdd(this.shares, host.id, () => newShare(host, tallyAt(this.progress, host.name), nowMs))
  }

  /** Gives the first untouched task a record. */
  touchNext(): TaskRecord {
    const task: TaskRecord = {
      job: this.record.id,
      task: this.progress.untouchedFrom++,
      state: 'pending',
      open: [],
      started: 0,
      failures: 0,
      faults: 0,
      moves: 0,
      results: 0,
    }
    this.tasks.set(task.task, task)
    return task
  }
}

/** A job's search for offers. One sweep asks wider and wider samples, until the tasks are placed or no site is left. */
class SearchState {
  roundIsOpen = false
  /** There is news since the sweep began, so the next round begins a new sweep. */
  restart = true
  /** Whether this sweep has asked if the job could start at home at once. */
  hasTriedHome = false
  readonly asked = new Set<SiteId>()
  /** Sites to ask even if they are not neighbours. */
  readonly leads: SiteId[] = []
  /** By name, the sites that have declined in this sweep, and those whose offers it could use. */
  declines = new Map<string, Refusal>()
  readonly offering = new Set<string>()
  /** Assignments refused in a row. */
  refusals = 0
  /** How many rescheduling periods its next rest lasts, and the timer that ends the present one. */
  restPeriods = 1
  rest: Timer | undefined
}
