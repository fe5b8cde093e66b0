/** A job in memory. It holds only the tasks in flight: those not yet placed are a range, and ended ones are on disk. */
import type { Member, Sha256, SiteId } from '../../protocols/ids.ts'
import type { Shape, SiteFilter } from '../../protocols/peer.ts'
import type { Timer } from '../agenda.ts'
import { digest } from '../digest.ts'
import { JobInputs } from '../jobs/inputs.ts'
import { TaskList } from '../jobs/parameters.ts'
import { type Sizes, sizesOf } from '../jobs/sizes.ts'
import { permits } from '../neighbours.ts'
import type { Paces } from '../objectives/pace.ts'
import { type Experience, type Kinds, kindsOf } from './experience.ts'
import { type JobProgress, type JobRecord, RENTED, type SiteTally, type TaskRecord } from './records.ts'
import { Waiting } from './waiting.ts'

/** How the job is doing at one host. */
export interface Share {
  host: Member
  tally: SiteTally
  /** From the host's latest offer. */
  slots: number
  offeredStartMs: number
  /** How many of the job's tasks it runs at once; 0 if it would take none. */
  width: number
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
}

/** The hunt for offers. One sweep asks wider and wider samples, until the tasks are placed or no site is left. */
export interface Search {
  roundIsOpen: boolean
  /** There is news since the sweep began, so the next round begins a new one. */
  restart: boolean
  asked: Set<SiteId>
  /** Sites to ask even if they are not neighbours. */
  leads: SiteId[]
  declines: Map<string, string>
  /** Assignments refused in a row. */
  refusals: number
  restPeriods: number
  rest?: Timer
}

/** An instance serves one user. Peers see this in shapes, so it does not spell out the name. */
export function tenancyOf(user: string, cloud: 'any' | 'private'): number {
  return digest(`${cloud} ${user}`)
}

/** Tells a site's users apart, so that hosts can serve them in turn. The owner has no number. */
function submitterOf(user: string): number | undefined {
  return user === 'owner' ? undefined : digest(user) % 2 ** 24
}

export class Job {
  record: JobRecord
  readonly progress: JobProgress
  readonly list: TaskList
  readonly inputs: JobInputs
  readonly sizes: Sizes | undefined
  readonly tasks = new Map<number, TaskRecord>()
  readonly waiting = new Waiting()
  readonly shares = new Map<SiteId, Share>()
  readonly search: Search = {
    roundIsOpen: false,
    restart: true,
    asked: new Set(),
    leads: [],
    declines: new Map(),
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
  readonly #learntMs: number | undefined
  /** Read from disk at boot, so a backup may have been behind on it. */
  predatesBoot = false

  constructor(record: JobRecord, experience: Experience, progress?: JobProgress) {
    this.record = record
    this.list = new TaskList(record.spec)
    this.inputs = new JobInputs(record.spec.inputs, record.inputBytes)
    this.sizes = record.spec.size ? sizesOf(record.spec.size, record.spec.sweep, this.list) : undefined
    this.kinds = kindsOf(record)
    this.#learntMs = experience.expectedMs(this.kinds)
    this.paces = this.list.count > 1 ? experience.paces(this.kinds) : undefined
    this.progress = progress ?? {
      id: record.id,
      counts: { pending: this.list.count, queued: 0, running: 0, succeeded: 0, failed: 0, cancelled: 0 },
      sites: [],
      untouchedFrom: 0,
      ranMs: 0,
      historyLength: 0,
    }
  }

  get untouched(): number {
    return this.progress.cancelled ? 0 : this.list.count - this.progress.untouchedFrom
  }

  get inFlight(): number {
    return this.progress.counts.queued + this.progress.counts.running
  }

  get unfinished(): number {
    return this.progress.counts.pending + this.inFlight
  }

  /** As a multiple of the mean. */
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

  /** As hosts are told it. */
  get shape(): Shape {
    return this.isFed ? { ...this.rentingShape, tenancy: undefined, renter: undefined } : this.rentingShape
  }

  /** With the instances that it may use. */
  get rentingShape(): Shape {
    const { resources, requires, budgetUsd, placement } = this.record.spec
    const cloud = this.record.spec.workdir ? 'never' : (placement.cloud ?? 'any')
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
      submitter: submitterOf(this.record.user),
      project: this.record.spec.project === undefined ? undefined : digest(this.record.spec.project),
      tenancy,
      renter: tenancy && digest(this.record.id),
    }
  }

  /** Where the job's user lets it run. */
  sites(home: Member): SiteFilter {
    const { workdir, placement } = this.record.spec
    const only = workdir ? [home.name] : placement.sites === 'any' ? undefined : placement.sites
    return { only, except: placement.excludeSites }
  }

  /** Instances are the home's own workers, so a job that may not run at home may not run on them. */
  mayRent(home: Member): boolean {
    const { workdir, placement } = this.record.spec
    return !workdir && placement.cloud !== 'never' && permits(this.sites(home), home.name)
  }

  hasInput(sha256: Sha256): boolean {
    return Object.hasOwn(this.record.inputBytes, sha256)
  }

  tally(name: string): SiteTally {
    let tally = this.progress.sites.find((site) => site.name === name)
    if (!tally) {
      tally = { name, queued: 0, running: 0, succeeded: 0, failed: 0 }
      this.progress.sites.push(tally)
    }
    return tally
  }

  share(host: Member, nowMs: number): Share {
    let share = this.shares.get(host.id)
    if (!share) {
      const tally = this.tally(host.name)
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
