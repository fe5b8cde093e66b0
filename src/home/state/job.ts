/** A job in memory. It holds only the tasks in flight: those not yet placed are a range, and ended ones are on disk. */
import { type Capability, SAME_FILES } from '../../../protocols/capabilities.ts'
import type { TreeEntry } from '../../../protocols/files.ts'
import type { Member, Sha256, SiteId } from '../../../protocols/ids.ts'
import type { Refusal, Shape, SiteFilter } from '../../../protocols/peer.ts'
import { OWNER } from '../../../protocols/users.ts'
import { permits } from '../../context/neighbours.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import { digest } from '../../model/digest.ts'
import { JobInputs, sized } from '../../model/jobs/inputs.ts'
import type { NeededFile } from '../../model/jobs/needed-files.ts'
import { needsOf } from '../../model/jobs/needs.ts'
import { type Parameters, TaskList } from '../../model/jobs/parameters.ts'
import { type Sizes, sizesOf } from '../../model/jobs/sizes.ts'
import type { Stage } from '../../model/jobs/stages.ts'
import type { Paces } from '../../model/records/home.ts'
import {
  freshProgress,
  type JobProgress,
  type JobRecord,
  RENTED,
  type SiteTally,
  type TaskRecord,
  tallyAt,
} from '../../model/records/home.ts'
import { type Experience, type Kinds, kindsOf } from './run-times.ts'
import type { Line } from './stage-queue.ts'
import { Following } from './task-needs.ts'
import { Waiting } from './waiting-tasks.ts'
import type { Workflow } from './workflow.ts'

/** How the job is doing at one host. */
export interface Share {
  host: Member
  tally: SiteTally
  /** From the host's latest offer: how many such tasks it has room for, and when it would start the first. */
  slots: number
  offeredStartMs: number
  /** How many of the job's tasks it runs at once; 0 if it would take none. */
  width: number
  /** The most that it has run at once in the present period, which becomes its next `width`. */
  lately: { peak: number; sinceMs: number }
  /** Its tasks are taking long at present, whatever the job's mean says. */
  runsLong: boolean
  /** A task has started or succeeded there since it was last topped up. */
  hungry: boolean
  /** Failures and faults since its last success, and when the latest came. */
  setbacks: number
  setbackMs: number
  /** When it last started a task, or got one while it had none. */
  activeMs: number
  setAside: boolean
  /** Its disk has had too little room since its last success, and it gets no tasks until then. */
  noRoom?: { pauseMs: number; untilMs: number }
  /** When it last refused the job because its administrator had stopped it. */
  stoppedMs?: number
}

/** How many of the job's tasks the host has now. */
export function heldIn(share: Share | undefined): number {
  return share ? share.tally.queued + share.tally.running : 0
}

/** The hunt for offers. One sweep asks wider and wider samples, until the tasks are placed or no site is left. */
interface Search {
  roundIsOpen: boolean
  /** There is news since the sweep began, so the next round begins a new one. */
  restart: boolean
  asked: Set<SiteId>
  /** Sites to ask even if they are not neighbours. */
  leads: SiteId[]
  /** By name, the sites that have declined in this sweep, and those whose offers it could use. */
  declines: Map<string, Refusal>
  offering: Set<string>
  /** Assignments refused in a row. */
  refusals: number
  /** It is a stage that searches by itself, as its line found no site for it or it has met trouble. */
  isAlone?: boolean
  /** How many rescheduling periods its next rest lasts, and the timer that ends the present one. */
  restPeriods: number
  rest?: Timer
}

/** Stands for the user whom an instance serves. It is no secret: a peer sees it only beside that user's name. */
export function tenancyOf(user: string, cloud: 'any' | 'private'): number {
  return digest(`${cloud} ${user}`)
}

/** Tells a site's users apart, so that hosts can serve them in turn. The owner has no number. */
function submitterOf({ user, aliases }: JobRecord): number | undefined {
  return user === OWNER ? undefined : (aliases?.user ?? digest(user) % 2 ** 24)
}

function projectOf({ spec: { project }, aliases }: JobRecord): number | undefined {
  return project === undefined ? undefined : (aliases?.project ?? digest(project))
}

/** What a stage has of its workflow. */
interface Origin {
  workflow: Workflow
  stage: Stage
  line: Line
  files: NeededFile[]
}

export class Job {
  record: JobRecord
  readonly progress: JobProgress
  readonly list: TaskList
  readonly inputs: JobInputs
  readonly sizes: Sizes | undefined
  /** Only a stage has these, and the last only if it needs a step task by task. */
  readonly workflow: Workflow | undefined
  readonly stage: Stage | undefined
  readonly line: Line | undefined
  readonly following: Following | undefined
  readonly tasks = new Map<number, TaskRecord>()
  readonly waiting = new Waiting()
  readonly shares = new Map<SiteId, Share>()
  readonly search: Search = {
    roundIsOpen: false,
    restart: true,
    asked: new Set(),
    leads: [],
    declines: new Map(),
    offering: new Set(),
    refusals: 0,
    restPeriods: 1,
  }
  readonly kinds: Kinds
  /** Only a bag has them. */
  readonly paces: Paces | undefined
  /** When the objectives were last renewed, and how many tasks were left then. */
  plan: { atMs: number; unfinished: number; timer?: Timer } = { atMs: -Infinity, unfinished: 0 }
  /** Under a paced policy, the present interval and the tasks placed in it. */
  chunk = { sinceMs: -Infinity, placed: 0 }
  /** The sites whose caps have room for none of its tasks, and the wait for a lowered cap to be reached. */
  readonly cappedSites = new Set<string>()
  capWatch: Timer | undefined
  /** From the fleet: whether its instances are far slower than the sites, and when it should end with their help. */
  hasSlowInstances = false
  plannedEndMs: number | undefined
  readonly #needs: Capability[] | undefined
  readonly #learntMs: number | undefined
  /** Read from disk at boot, so a backup may have been behind on it. */
  predatesBoot = false

  constructor(record: JobRecord, experience: Experience, progress?: JobProgress, origin?: Origin) {
    this.record = record
    this.list = new TaskList(record.spec)
    this.inputs = new JobInputs([...sized(record.spec.inputs, record.inputBytes), ...(origin?.files ?? [])])
    this.sizes = record.spec.size ? sizesOf(record.spec.size, record.spec.sweep, this.list) : undefined
    this.#needs = origin ? origin.workflow.needs : needsOf(record.spec)
    this.kinds = kindsOf(record)
    this.#learntMs = experience.expectedMs(this.kinds)
    this.paces = this.list.count > 1 ? experience.paces(this.kinds) : undefined
    this.progress = progress ?? freshProgress(record.id, this.list.count)
    this.workflow = origin?.workflow
    this.stage = origin?.stage
    this.line = origin?.line
    this.following = origin?.stage.needs.some((need) => need.taskByTask) ? new Following() : undefined
  }

  /** What its user submitted, which has the budget and the caps. */
  get whole(): Job | Workflow {
    return this.workflow ?? this
  }

  /** The tasks that get their record as they are placed. Those that follow others get theirs sooner. */
  get untouched(): number {
    return this.progress.cancelled || this.following ? 0 : this.list.count - this.progress.untouchedFrom
  }

  /** The pending tasks that wait for other tasks or jobs, and so have no use for a slot. */
  get unready(): number {
    const { awaiting, counts } = this.progress
    return awaiting ? counts.pending : this.following ? counts.pending - this.waiting.size : 0
  }

  /** How many of its tasks could be placed, as far as the job itself goes. */
  get placeable(): number {
    if (this.progress.held || this.progress.awaiting || this.workflow?.progress.held) return 0
    return Math.min(this.waiting.size + this.untouched, this.list.maxParallel - this.inFlight)
  }

  /** For a stage, the longest chain of tasks from its start to the end of its workflow. */
  get pathMs(): number {
    return (this.stage && this.workflow?.pathMs(this.stage)) ?? 0
  }

  /** The same from its end. */
  get pathAfterMs(): number {
    return (this.stage && this.workflow?.pathAfterMs(this.stage)) ?? 0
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

  /** Whether it matters which task runs on which instance. The fleet then chooses, and the host's queue feeds none. */
  get isFed(): boolean {
    return this.sizes !== undefined || this.record.spec.siteCaps !== undefined || this.hasSlowInstances
  }

  /** The mean run time of its tasks so far, or else of like tasks before. Those fed to instances do not count. */
  get meanRunMs(): number | undefined {
    const { ranMs, counts, sites } = this.progress
    const results = counts.succeeded - (sites.find(({ name }) => name.endsWith(RENTED))?.succeeded ?? 0)
    return results > 0 ? ranMs / results : this.#learntMs
  }

  /** What a site must be able to do for it. */
  get needs(): Capability[] | undefined {
    return this.progress.hasLongLogs ? [...(this.#needs ?? []), 'whole-logs'] : this.#needs
  }

  /** What one task needs, as hosts are told it. */
  get shape(): Shape {
    return this.isFed ? { ...this.rentingShape, tenancy: undefined, renter: undefined } : this.rentingShape
  }

  /** The shape, with the instances that it may use. */
  get rentingShape(): Shape {
    const { resources, requires, budgetUsd, placement } = this.record.spec
    const cloud = this.#isUnfitForInstances ? 'never' : (placement.cloud ?? 'any')
    const tenancy = budgetUsd && cloud !== 'never' ? tenancyOf(this.record.user, cloud) : undefined
    const { cpus = 1, memoryMiB = 0, gpuType, gpus = gpuType ? 1 : 0, diskMiB, nodes, timeSeconds } = resources
    const limitMs = timeSeconds === undefined ? undefined : timeSeconds * 1000
    const inputBytes = this.inputs.sharedBytes
    return {
      cpus,
      memoryMiB,
      gpus,
      gpuType,
      diskMiB,
      nodes,
      ...requires,
      limitMs,
      expectedMs: this.meanRunMs,
      inputBytes,
      inPlace: this.record.spec.workdir ? true : undefined,
      system: this.record.spec.workdir ? this.record.spec.batch?.system : undefined,
      needs: this.needs,
      submitter: submitterOf(this.record),
      project: projectOf(this.record),
      tenancy,
      renter: tenancy && digest(this.whole.record.id),
    }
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
    return cannotStart || spec.workdir !== undefined || (homePath !== undefined && !hasLocalInstances)
  }

  /** Instances are the home's own workers, so a job that may not run at home may not run on them. */
  mayRent(home: Member): boolean {
    const { placement } = this.record.spec
    return !this.#isUnfitForInstances && placement.cloud !== 'never' && permits(this.sites(home), home.name)
  }

  hasInput(sha256: Sha256): boolean {
    return this.inputs.has(sha256) || this.following?.hasInput(sha256) === true
  }

  parametersOf(task: number): Parameters | undefined {
    const parameters = this.list.parametersOf(task)
    return this.stage?.round === undefined ? parameters : { ...parameters, round: String(this.stage.round) }
  }

  /** What one task gets besides the shared inputs. */
  inputsOf(task: number): TreeEntry[] {
    const own = this.inputs.ownOf(this.list.indexOf(task), this.parametersOf(task))
    return [...own, ...(this.tasks.get(task)?.inputs ?? [])]
  }

  /** The open stages that follow this one task by task. */
  followers(): Job[] {
    return this.stage?.followers.flatMap(({ number }) => this.workflow?.open.get(number) ?? []) ?? []
  }

  share(host: Member, nowMs: number): Share {
    let share = this.shares.get(host.id)
    if (!share) {
      const tally = tallyAt(this.progress, host.name)
      share = {
        host,
        tally,
        slots: 0,
        offeredStartMs: nowMs,
        width: 0,
        lately: { peak: 0, sinceMs: nowMs },
        runsLong: false,
        hungry: false,
        setbacks: 0,
        setbackMs: 0,
        activeMs: nowMs,
        setAside: false,
      }
      this.shares.set(host.id, share)
    }
    return share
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
