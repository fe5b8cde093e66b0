/**
 * A federation in one process and in virtual time. Each site runs the production core; the world stands in for its
 * clock, network, disk and worker. Everything random comes from one seed, so a run replays exactly.
 */
import type { Blob } from '../../protocols/files.ts'
import type { Member, SiteId } from '../../protocols/ids.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import type { PeerMessage } from '../../protocols/peer.ts'
import type { Launch } from '../../protocols/worker.ts'
import { Agenda, type Timer } from '../../src/model/collections/agenda.ts'
import type { Action, Write } from '../../src/model/effects.ts'
import { Random } from '../../src/model/random.ts'
import { SimulatedSite, type SiteOptions } from './site.ts'
import type { SimulatedWorker } from './worker.ts'

/** What a task does when it runs, if nothing stops it. */
export interface Behaviour {
  runMs: number
  outcome: Outcome
}

/** The parts of a world that differ from one experiment to the next. */
export interface Physics {
  behave(site: SimulatedSite, launch: Launch, worker: SimulatedWorker): Behaviour
  /** When each copy of a message arrives: no delays for a lost one, several for a repeated one. */
  delaysMs(from: SimulatedSite, to: SimulatedSite): number[]
  /** Whether messages sent together travel together, as they do on a healthy stream. */
  keepsBatches: boolean
  /** Between a node and its worker. */
  workerDelayMs?(): number
  /** How late a node learns that an attempt has ended, as one that polls a batch system would. */
  endsSeenAfterMs?: number
  /** How long files take to reach a site, beyond the round trip. */
  transferMs?(to: SimulatedSite, from: SimulatedSite, blobs: Blob[]): number
}

/** Sees what happens, and changes nothing. */
export interface Observer {
  onCommit?(site: SimulatedSite, writes: Iterable<Write>): void
  onSend?(from: SimulatedSite, to: SimulatedSite, message: PeerMessage): void
  onReceive?(site: SimulatedSite, from: SimulatedSite, message: PeerMessage): void
  onAction?(site: SimulatedSite, action: Action): void
  onBoot?(site: SimulatedSite): void
  onStart?(site: SimulatedSite, launch: Launch, worker: SimulatedWorker): void
  /** A batch system has lost an attempt that was waiting in it. */
  onLoss?(launch: Launch): void
  onEnd?(site: SimulatedSite, launch: Launch, outcome: Outcome, worker: SimulatedWorker): void
}

export class World {
  readonly random: Random
  readonly physics: Physics
  readonly observer: Observer
  readonly sites: SimulatedSite[] = []
  nowMs = 0
  readonly #agenda = new Agenda()
  readonly #byId = new Map<SiteId, SimulatedSite>()

  constructor(seed: number, physics: Physics, observer: Observer = {}) {
    this.random = new Random(seed)
    this.physics = physics
    this.observer = observer
  }

  /** Sites are named site-1 and up. A new site is running, and connected to none. */
  addSite(options: SiteOptions): SimulatedSite {
    const name = options.name ?? `site-${this.sites.length + 1}`
    const member: Member = { id: `id-${this.sites.length + 1}` as SiteId, name }
    const site = new SimulatedSite(this, member, options)
    this.sites.push(site)
    this.#byId.set(member.id, site)
    site.boot()
    return site
  }

  site(id: SiteId): SimulatedSite | undefined {
    return this.#byId.get(id)
  }

  connect(a: SimulatedSite, b: SimulatedSite): void {
    a.dispatch({ type: 'peer-up', peer: b.member, capabilities: b.capabilities })
    b.dispatch({ type: 'peer-up', peer: a.member, capabilities: a.capabilities })
  }

  connectAll(): void {
    for (const [at, a] of this.sites.entries()) for (const b of this.sites.slice(at + 1)) this.connect(a, b)
  }

  at(atMs: number, action: () => void): Timer {
    return this.#agenda.at(Math.max(atMs, this.nowMs), action)
  }

  after(delayMs: number, action: () => void): Timer {
    return this.#agenda.at(this.nowMs + delayMs, action)
  }

  send(from: SimulatedSite, toId: SiteId, messages: PeerMessage[]): void {
    const to = this.#byId.get(toId)
    if (!to) return
    for (const message of messages) this.observer.onSend?.(from, to, message)
    for (const batch of this.physics.keepsBatches ? [messages] : messages.map((message) => [message])) {
      for (const delayMs of this.physics.delaysMs(from, to)) this.after(delayMs, () => to.receive(from, batch))
    }
  }

  /** Runs until nothing more is planned, `untilMs` has come, or `isDone` holds. */
  run(untilMs = Infinity, isDone?: () => boolean): void {
    for (let nextMs = this.#agenda.nextMs; nextMs < Infinity && nextMs <= untilMs; nextMs = this.#agenda.nextMs) {
      if (isDone?.()) return
      this.nowMs = nextMs
      this.#agenda.runNext()
    }
    if (untilMs < Infinity && !isDone?.()) this.nowMs = untilMs
  }
}
