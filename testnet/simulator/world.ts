import type { Member, SiteId } from '../../protocols/ids.ts'
import type { PeerMessage } from '../../protocols/peer.ts'
import { Agenda, type Timer } from '../../src/model/collections/agenda.ts'
import { Random } from '../../src/model/random.ts'
import type { Environment, ObserverOf, PhysicsOf } from './environment.ts'
import { SimulatedSite, type SiteOptions } from './site.ts'
import type { SimulatedWorker } from './worker.ts'

export type Physics = PhysicsOf<SimulatedSite, SimulatedWorker>
export type Observer = ObserverOf<SimulatedSite, SimulatedWorker>

export class World implements Environment<SimulatedSite, SimulatedWorker> {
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
