/** One simulated node. It drives the core as a real one does: events, then one commit, then all else. */
import { OWN_CAPABILITIES } from '../../protocols/capabilities.ts'
import type { JobId, Member, Sha256, WorkerId } from '../../protocols/ids.ts'
import type { Resources } from '../../protocols/job-fields.ts'
import { allInputs } from '../../protocols/job-parts.ts'
import type { JobSpec } from '../../protocols/job-spec.ts'
import { blobsOf } from '../../protocols/outcome.ts'
import type { PeerMessage } from '../../protocols/peer.ts'
import type { Machine } from '../../protocols/worker.ts'
import type { Settings } from '../../src/context/settings.ts'
import { Core } from '../../src/core.ts'
import type { Doubt } from '../../src/home/recovery/silence.ts'
import type { Timer } from '../../src/model/collections/agenda.ts'
import type { Action, Effects, Write } from '../../src/model/effects.ts'
import type { Event, TransferFailure } from '../../src/model/events.ts'
import type { SiteChoice } from '../../src/model/jobs/placement-change.ts'
import { Random } from '../../src/model/random.ts'
import type { SimulatedCloud } from './cloud.ts'
import { type Disk, EMPTY } from './disk.ts'
import type { Environment } from './environment.ts'
import { SimulatedWorker } from './worker.ts'

export interface SiteOptions {
  name?: string
  settings: Settings
  /** One for each worker. */
  machines: (Partial<Machine> & { cpus: number })[]
  /** A site that never crashes needs none. */
  disk?: Disk
}

export type CrashPoint = 'before-commit' | 'after-commit' | 'while-acting'

const PLAIN_MACHINE = { memoryMiB: 2 ** 20, diskMiB: 2 ** 20, gpuDevices: [], os: 'linux', arch: 'x64', labels: {} }
const INPUT_BYTES = 1_000

export class SimulatedSite {
  readonly world: Environment<SimulatedSite, SimulatedWorker>
  readonly member: Member
  capabilities = OWN_CAPABILITIES
  readonly settings: Settings
  /** In the world's list of sites. */
  readonly position: number
  /** Its own machines are numbered from 0. */
  readonly workers = new Map<WorkerId, SimulatedWorker>()
  cloud: SimulatedCloud | undefined
  readonly files = new Set<Sha256>()
  disk: Disk | undefined
  /** The site's clock reads the world's time, times the rate, plus the offset. */
  readonly clock = { rate: 1, offsetMs: 0 }
  /** Until then, by the world's clock, its disk has no room for files or tasks. The ballast keeps its database going. */
  fullUntilMs = 0
  /** Set to have the node crash in its next turn that writes. */
  doom: { point: CrashPoint; afterwards(): void } | undefined
  #core: Core | undefined
  #wake: { atMs: number; timer: Timer } | undefined
  #turnIsDue = false
  /** What arrives while the process is frozen. */
  #backlog: (() => void)[] | undefined
  readonly #fetches = new Map<number, Timer>()

  constructor(
    world: Environment<SimulatedSite, SimulatedWorker>,
    member: Member,
    { settings, machines, disk }: SiteOptions,
  ) {
    this.world = world
    this.member = member
    this.settings = settings
    this.disk = disk
    this.position = world.sites.length
    for (const [at, machine] of machines.entries()) this.addWorker(machine, String(at) as WorkerId)
  }

  /** The first, which is most sites' only one. */
  get worker(): SimulatedWorker {
    return this.workers.get('0' as WorkerId) as SimulatedWorker
  }

  get nowMs(): number {
    return this.world.nowMs * this.clock.rate + this.clock.offsetMs
  }

  get isUp(): boolean {
    return this.#core !== undefined
  }

  get isFull(): boolean {
    return this.world.nowMs < this.fullUntilMs
  }

  get isAwake(): boolean {
    return this.isUp && !this.#backlog
  }

  /** It has nothing planned, so only a peer or a user can stir it. */
  get isIdle(): boolean {
    return !this.#turnIsDue && (this.#core?.wakeMs ?? Infinity) === Infinity
  }

  boot(): void {
    if (this.#core) return
    const random = new Random(this.world.random.below(2 ** 32))
    this.#core = new Core(this.member, this.settings, this.disk?.snapshot() ?? EMPTY, random, this.nowMs)
    this.world.observer.onBoot?.(this)
    for (const worker of this.workers.values()) worker.connect()
    this.cloud?.sendCatalog()
    this.#endTurnSoon()
  }

  addWorker(machine: SiteOptions['machines'][number], id: WorkerId): SimulatedWorker {
    const worker = new SimulatedWorker(this, { ...PLAIN_MACHINE, ...machine }, id)
    this.workers.set(id, worker)
    if (this.isUp) worker.connect()
    return worker
  }

  removeWorker(worker: SimulatedWorker): void {
    this.workers.delete(worker.id)
    worker.die()
  }

  crash(): void {
    this.#core = this.#backlog = this.doom = undefined
    this.#wake?.timer.cancel()
    this.#wake = undefined
    for (const fetch of this.#fetches.values()) fetch.cancel()
    this.#fetches.clear()
    for (const worker of this.workers.values()) worker.disconnect()
  }

  freeze(): void {
    if (this.#core) this.#backlog ??= []
  }

  thaw(): void {
    const backlog = this.#backlog
    this.#backlog = undefined
    // Whether overdue timers or waiting messages come first is up to the event loop.
    if (this.world.random.fraction() < 0.5) this.endTurn()
    for (const arrive of backlog ?? []) arrive()
    this.#endTurnSoon()
  }

  submit(id: JobId, spec: JobSpec, user = 'owner', deadlineInMs?: number): void {
    const inputs = allInputs(spec)
    for (const { sha256 } of inputs) this.files.add(sha256)
    const deadlineMs = deadlineInMs === undefined ? undefined : this.nowMs + deadlineInMs
    const inputBytes = Object.fromEntries(inputs.map(({ sha256 }) => [sha256, INPUT_BYTES]))
    if (spec.after) this.endTurn()
    this.dispatch({
      type: 'submit',
      earlier: this.disk?.awaitedBy(spec),
      job: { id, user, name: id, spec, inputBytes, submittedMs: this.nowMs, deadlineMs },
    })
  }

  retry(id: JobId, resources?: Resources, placement?: SiteChoice): void {
    this.endTurn()
    const job = this.disk?.jobToRetry(id)
    if (job) this.dispatch({ type: 'retry', job, resources, placement, earlier: this.disk?.awaitedBy(job.record.spec) })
  }

  doubtsAbout(job: JobId): Doubt[] {
    return this.#core?.doubtsAbout(job) ?? []
  }

  dispatch(event: Event): void {
    if (this.#backlog) return void this.#backlog.push(() => this.dispatch(event))
    if (!this.#core) return
    this.#core.handle(event, this.nowMs)
    this.#endTurnSoon()
  }

  receive(from: SimulatedSite, messages: PeerMessage[]): void {
    if (this.#backlog) return void this.#backlog.push(() => this.receive(from, messages))
    if (!this.#core) return
    for (const message of messages) {
      this.world.observer.onReceive?.(this, from, message)
      this.dispatch({ type: 'message', from: from.member, message })
    }
  }

  endTurn(): void {
    const core = this.#core
    if (!core || this.#backlog) return
    const effects = core.endTurn(this.nowMs)
    this.world.observer.onTurn?.(core)
    const doom = effects.writes.size > 0 ? this.doom : undefined
    if (doom?.point !== 'before-commit') this.#commit([...effects.writes.values()])
    if (doom?.point === 'while-acting') this.#act(effects, () => this.world.random.fraction() < 0.5)
    if (doom) {
      this.crash()
      return doom.afterwards()
    }
    this.#act(effects, () => true)
    this.#wakeAt(core.wakeMs)
  }

  /** Events of one instant share a turn. */
  #endTurnSoon(): void {
    if (this.#turnIsDue) return
    this.#turnIsDue = true
    this.world.after(0, () => {
      this.#turnIsDue = false
      this.endTurn()
    })
  }

  #wakeAt(wakeMs: number): void {
    // Rounding must not wake the site a hair before its clock shows the time.
    const atMs = Math.ceil((wakeMs - this.clock.offsetMs) / this.clock.rate + (this.clock.rate === 1 ? 0 : 0.01))
    if (this.#wake?.atMs === atMs) return
    this.#wake?.timer.cancel()
    const timer = this.world.at(atMs, () => {
      this.#wake = undefined
      this.endTurn()
    })
    this.#wake = { atMs, timer }
  }

  #commit(writes: Write[]): void {
    if (writes.length === 0) return
    this.disk?.commit(writes)
    for (const { kind, record } of writes) {
      if (kind !== 'delete-attempt' || record.state.phase !== 'ended' || record.home === this.member.id) continue
      if (record.task.feeds) continue
      for (const { sha256 } of blobsOf(record.state.outcome)) this.files.delete(sha256)
    }
    this.world.observer.onCommit?.(this, writes)
  }

  #act({ messages, orders, actions }: Effects, getsTo: () => boolean): void {
    for (const [id, batch] of orders) if (getsTo()) this.workers.get(id)?.send(batch)
    for (const [to, batch] of messages) if (getsTo()) this.world.send(this, to, batch)
    const core = this.#core
    for (const action of actions) {
      this.world.observer.onAction?.(this, action)
      if (action.type === 'fetch') this.#fetch(action)
      else if (action.type === 'read') {
        const ended = action.ranges.map((range) => this.disk?.endedTasks(range) ?? [])
        this.dispatch({ type: 'read', ticket: action.ticket, ended })
      } else if (action.type === 'abort-fetch') {
        this.#fetches.get(action.ticket)?.cancel()
        this.#fetches.delete(action.ticket)
      } else if (getsTo()) this.cloud?.act(action, (event) => this.#core === core && this.dispatch(event))
    }
  }

  #fetch({ ticket, from, job, blobs }: Action & { type: 'fetch' }): void {
    const source = this.world.site(from) as SimulatedSite
    const lacking = blobs.filter(({ sha256 }) => !this.files.has(sha256))
    const { physics } = this.world
    const travels = lacking.length > 0
    const [thereMs] = travels ? physics.delaysMs(this, source) : [0]
    const [backMs] = travels ? physics.delaysMs(source, this) : [0]
    const transferMs = travels ? (physics.transferMs?.(this, source, lacking) ?? 0) : 0
    const finish = (): void => {
      const reached = thereMs !== undefined && backMs !== undefined && source.isAwake
      let failure: TransferFailure | undefined
      if (travels && !reached) failure = { kind: 'unreachable', message: 'no connection' }
      else if (travels && this.isFull) failure = { kind: 'no-space', message: 'the disk is full' }
      else if (!lacking.every(({ sha256 }) => source.serves(this.member, job, sha256))) {
        failure = { kind: 'unavailable', message: 'refused or missing' }
      } else for (const { sha256 } of lacking) this.files.add(sha256)
      this.#fetches.delete(ticket)
      this.dispatch({ type: 'fetched', ticket, failure })
    }
    this.#fetches.set(ticket, this.world.after((thereMs ?? 0) + (backMs ?? 0) + transferMs, finish))
  }

  serves(peer: Member, job: JobId, sha256: Sha256): boolean {
    return this.files.has(sha256) && this.#core?.mayRead(peer.id, job, sha256) === true
  }
}
