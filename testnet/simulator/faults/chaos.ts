/** The faults themselves. Each seed has its own mix, as some bugs show only when the other faults keep quiet. */
import type { Random } from '../../../src/model/random.ts'
import type { SimulatedSite } from '../site.ts'
import type { World } from '../world.ts'
import type { Silences } from './silence.ts'
import { LOST_AFTER_MS, pick } from './workload.ts'

const LATENCY_MS = 40

/** A site's own link to all others. */
interface Uplink {
  roundTripMs: number
  /** How long any files take, beyond the round trip. */
  transferMs: number
}

export class FaultyNetwork {
  readonly #random: Random
  readonly #cuts = new Map<string, number>()
  readonly #uplinks = new Map<SimulatedSite, Uplink>()
  #odds: { loss: number; repeat: number; delay: number }

  constructor(random: Random) {
    this.#random = random
    const odds = (): number => pick(random, [0, 0, 0.02, 0.2])
    this.#odds = { loss: odds(), repeat: odds(), delay: odds() }
  }

  delaysMs(from: SimulatedSite, to: SimulatedSite): number[] {
    const random = this.#random
    if (this.isCut(from, to) || random.fraction() < this.#odds.loss) return []
    const delayMs = (late: boolean): number =>
      1 + this.roundTripMs(from, to) / 2 + random.below(late ? pick(random, [500, 3 * LOST_AFTER_MS]) : LATENCY_MS)
    const first = delayMs(random.fraction() < this.#odds.delay)
    return random.fraction() < this.#odds.repeat ? [first, delayMs(true)] : [first]
  }

  /** What the two sites' slow links add. */
  roundTripMs(a: SimulatedSite, b: SimulatedSite): number {
    return (this.#uplinks.get(a)?.roundTripMs ?? 0) + (this.#uplinks.get(b)?.roundTripMs ?? 0)
  }

  transferMs(to: SimulatedSite, from: SimulatedSite): number {
    return Math.max(this.#uplinks.get(to)?.transferMs ?? 0, this.#uplinks.get(from)?.transferMs ?? 0)
  }

  /** It stays so even once the faults are cleared. */
  setUplink(site: SimulatedSite, uplink: Uplink): void {
    this.#uplinks.set(site, uplink)
  }

  isCut(from: SimulatedSite, to: SimulatedSite): boolean {
    return (this.#cuts.get(`${from.member.id} ${to.member.id}`) ?? 0) > from.world.nowMs
  }

  cut(from: SimulatedSite, to: SimulatedSite, untilMs: number): void {
    this.#cuts.set(`${from.member.id} ${to.member.id}`, untilMs)
  }

  clear(): void {
    this.#cuts.clear()
    this.#odds = { loss: 0, repeat: 0, delay: 0 }
  }
}

export class Chaos {
  readonly #world: World
  readonly #network: FaultyNetwork
  readonly #silences: Silences
  readonly #faults: ((site: SimulatedSite) => void)[]
  /** Sites that never come back. */
  readonly gone = new Set<SimulatedSite>()

  constructor(world: World, network: FaultyNetwork, silences: Silences) {
    this.#world = world
    this.#network = network
    this.#silences = silences
    const all = [
      this.#crash,
      this.#crashInTurn,
      this.#cutLink,
      this.#slowLink,
      this.#isolate,
      this.#suspend,
      this.#jumpClock,
      this.#killWorker,
      this.#dropWorkerLink,
      this.#drain,
      this.#fillDisk,
    ]
    this.#faults = world.random.sample(all, 1 + world.random.below(all.length))
    for (const site of world.sites) site.clock.rate = pick(world.random, [1, 1, 0.9, 1.1])
  }

  strike(): void {
    const site = pick(this.#world.random, this.#world.sites)
    if (site.isAwake) pick(this.#world.random, this.#faults).call(this, site)
  }

  destroy(site: SimulatedSite): void {
    this.gone.add(site)
    site.crash()
    site.worker.die()
    this.#noticeCrash(site)
  }

  /** Stops the faults. Those in progress end by themselves. */
  heal(): void {
    this.#network.clear()
    for (const site of this.#world.sites) {
      site.doom = undefined
      this.#reconnect(site)
    }
  }

  /** Only a node that is awake hears `resume`, so its administrator tries until it has. */
  #drain(site: SimulatedSite): void {
    site.dispatch({ type: 'drain', now: this.#world.random.fraction() < 0.5 })
    const resume = (): void => {
      site.dispatch({ type: 'resume' })
      site.endTurn()
      if (!this.gone.has(site) && site.disk?.snapshot().host?.drained) this.#world.after(1_000, resume)
    }
    this.#world.after(this.#outageMs(), resume)
  }

  #fillDisk(site: SimulatedSite): void {
    site.fullUntilMs = this.#world.nowMs + this.#outageMs()
  }

  /** From a millisecond to well past `lostAfter`. */
  #outageMs(): number {
    return 1 + this.#world.random.below(pick(this.#world.random, [200, 5_000, LOST_AFTER_MS, 3 * LOST_AFTER_MS]))
  }

  #crash(site: SimulatedSite): void {
    site.crash()
    if (this.#world.random.fraction() < 0.2) site.worker.die()
    this.#restartLater(site)
  }

  #crashInTurn(site: SimulatedSite): void {
    const point = pick(this.#world.random, ['before-commit', 'after-commit', 'while-acting'] as const)
    site.doom = { point, afterwards: () => this.#restartLater(site) }
  }

  #restartLater(site: SimulatedSite): void {
    this.#noticeCrash(site)
    this.#world.after(this.#outageMs(), () => {
      if (this.gone.has(site)) return
      site.boot()
      this.#reconnect(site)
    })
  }

  #noticeCrash(site: SimulatedSite): void {
    this.#silences.pause(site)
    const noticed = this.#world.sites.filter(() => this.#world.random.fraction() < 0.7)
    for (const other of noticed) other.dispatch({ type: 'peer-down', peer: site.member.id })
  }

  #reconnect(site: SimulatedSite): void {
    for (const other of this.#world.sites) {
      const isOpen = !this.#network.isCut(site, other) && !this.#network.isCut(other, site)
      if (other !== site && site.isUp && other.isUp && isOpen) this.#world.connect(site, other)
    }
  }

  /** Cuts one direction only, and neither site is told. */
  #cutLink(site: SimulatedSite): void {
    this.#network.cut(site, pick(this.#world.random, this.#world.sites), this.#world.nowMs + this.#outageMs())
  }

  /** Or it makes a slow link fast again. Each site measures the change at once, or learns it only from late answers. */
  #slowLink(site: SimulatedSite): void {
    const { random, sites } = this.#world
    const roundTripMs = pick(random, [0, 100, 1_100, 3_000])
    const transferMs = pick(random, [0, 500, 5_000, 2 * LOST_AFTER_MS])
    this.#network.setUplink(site, { roundTripMs, transferMs })
    const measure = (at: SimulatedSite, peer: SimulatedSite): void => {
      const bytesPerMs = pick(random, [10, 2_500, 100_000])
      const measures = {
        roundTripMs: this.#network.roundTripMs(at, peer),
        bytesPerMsTo: bytesPerMs,
        bytesPerMsFrom: bytesPerMs,
      }
      if (random.fraction() < 0.5) at.dispatch({ type: 'link-measured', peer: peer.member.id, measures })
    }
    for (const other of sites.filter((other) => other !== site)) {
      measure(site, other)
      measure(other, site)
    }
  }

  #isolate(site: SimulatedSite): void {
    const untilMs = this.#world.nowMs + this.#outageMs()
    for (const other of this.#world.random.sample(this.#world.sites, 1 + this.#world.random.below(4))) {
      this.#network.cut(site, other, untilMs)
      this.#network.cut(other, site, untilMs)
      site.dispatch({ type: 'peer-down', peer: other.member.id })
      other.dispatch({ type: 'peer-down', peer: site.member.id })
    }
    this.#world.at(untilMs, () => this.#reconnect(site))
  }

  #suspend(site: SimulatedSite): void {
    const sleepMs = this.#outageMs()
    const clockStops = this.#world.random.fraction() < 0.3
    const isNoticeable = !clockStops && this.#silences.isNoticeable(site, sleepMs)
    site.endTurn()
    if (!site.isUp) return
    if (isNoticeable) this.#silences.pause(site)
    site.freeze()
    this.#world.after(sleepMs, () => {
      if (clockStops) site.clock.offsetMs -= (sleepMs - 1) * site.clock.rate
      else if (isNoticeable) this.#silences.resume(site)
      site.thaw()
    })
  }

  #jumpClock(site: SimulatedSite): void {
    const jumpMs = pick(this.#world.random, [1_000, 60_000, 86_400_000])
    const isNoticeable = this.#silences.isNoticeable(site, jumpMs)
    site.endTurn()
    if (!site.isUp) return
    if (isNoticeable) this.#silences.pause(site)
    site.clock.offsetMs += jumpMs
    if (isNoticeable) this.#silences.resume(site)
    site.endTurn()
  }

  #killWorker(site: SimulatedSite): void {
    site.worker.die()
    this.#reconnectWorkerLater(site)
  }

  #dropWorkerLink(site: SimulatedSite): void {
    site.worker.disconnect()
    this.#reconnectWorkerLater(site)
  }

  #reconnectWorkerLater(site: SimulatedSite): void {
    this.#world.after(1 + this.#world.random.below(3_000), () => {
      if (site.isUp) site.worker.connect()
    })
  }
}
