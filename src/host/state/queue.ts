/**
 * The attempts that wait at a host, by party. They are also kept in lines of those that are alike,
 * as what holds for the first of a line holds for all: a pass over the queue costs only as much as it has lines.
 */
import type { SiteId } from '../../../protocols/ids.ts'
import { digest } from '../../model/digest.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import type { Attempt, Placement } from './attempt.ts'
import { charge, inTurn, isAbsent, type Party, type Usage } from './fair-share.ts'

export interface Line {
  /** Names the line to other sites. A later line of the same kind has the same topic. */
  topic: number
  /** Any placement of the line, as all have the same party, needs and permitted sites. */
  like: Placement
  attempts: Set<Attempt>
  /** The neighbours that have been informed of it since it last rested, and when the next will be. */
  informed: Set<SiteId>
  nextInformMs: number
  /** How often it has been through all the neighbours in vain. Each rest is longer than the last. */
  rests: number
}

export class Queue {
  readonly lines = new Map<string, Line>()
  readonly #lineOf = new Map<Attempt, Line>()
  readonly #takesTurns: boolean
  /** Those that have something waiting or running. */
  readonly #parties = new Map<string, Party>()
  readonly #waiting = new Set<Party>()
  readonly #sites = new Map<string, Usage>()
  #arrivals = 0
  #starts = 0

  /** Without turns everyone is one party, and so the order is that of arrival. */
  constructor(takesTurns: boolean) {
    this.#takesTurns = takesTurns
  }

  get size(): number {
    return this.#lineOf.size
  }

  has(attempt: Attempt): boolean {
    return this.#lineOf.has(attempt)
  }

  /** In order of arrival. */
  [Symbol.iterator](): Iterator<Attempt> {
    return this.#lineOf.keys()
  }

  /** In the order of their turns: all, or those ahead of one more such task. */
  inTurn(newcomer?: Demand): Iterable<Attempt> {
    const party = newcomer && this.partyOf(newcomer)
    const isAlone = this.#waiting.size === (!party || this.#waiting.has(party) ? 1 : 0)
    return isAlone ? this : inTurn(this.#waiting, this.#starts, party)
  }

  partyOf({ home, isGuest, shape }: Demand): Party {
    const key = this.#takesTurns ? `${home} ${shape.submitter}` : ''
    const known = this.#parties.get(key)
    if (known) return known
    const site = this.#sites.get(home) ?? { cpus: 0, servedAt: 0 }
    return { key, isGuest, site, user: { cpus: 0, servedAt: 0 }, waiting: new Set(), waitingCpuMs: 0, lastArrival: 0 }
  }

  /** The expected CPU time that is served until this much of the party's own is. */
  cpuMsUntil(party: Party, ownCpuMs: number): number {
    let cpuMs = ownCpuMs
    for (const other of this.#waiting) {
      if (other === party || (other.isGuest && !party.isGuest)) continue
      cpuMs += other.isGuest === party.isGuest ? Math.min(other.waitingCpuMs, ownCpuMs) : other.waitingCpuMs
    }
    return cpuMs
  }

  add(attempt: Attempt): void {
    const like = attempt.placement
    let line = this.lines.get(like.kind)
    if (!line) {
      line = { topic: digest(like.kind), like, attempts: new Set(), informed: new Set(), nextInformMs: 0, rests: 0 }
      this.lines.set(like.kind, line)
    }
    attempt.arrival = this.#arrivals++
    line.attempts.add(attempt)
    this.#lineOf.set(attempt, line)
    const party = this.#enrol(like)
    party.waiting.add(attempt)
    party.waitingCpuMs += cpuMsOf(like)
    party.lastArrival = attempt.arrival
    this.#waiting.add(party)
  }

  delete(attempt: Attempt): void {
    const line = this.#lineOf.get(attempt)
    if (!line) return
    const { placement } = attempt
    this.#lineOf.delete(attempt)
    line.attempts.delete(attempt)
    if (line.attempts.size === 0) this.lines.delete(placement.kind)
    const party = this.partyOf(placement)
    party.waiting.delete(attempt)
    party.waitingCpuMs = party.waiting.size === 0 ? 0 : party.waitingCpuMs - cpuMsOf(placement)
    if (party.waiting.size === 0) this.#waiting.delete(party)
    if (isAbsent(party)) this.#parties.delete(party.key)
  }

  noteStart(demand: Demand): void {
    charge(this.#enrol(demand), demand.need.cpus, ++this.#starts)
  }

  noteEnd(demand: Demand): void {
    const party = this.partyOf(demand)
    charge(party, -demand.need.cpus)
    if (isAbsent(party)) this.#parties.delete(party.key)
  }

  #enrol(demand: Demand): Party {
    const party = this.partyOf(demand)
    this.#parties.set(party.key, party)
    this.#sites.set(demand.home, party.site)
    return party
  }
}

export function cpuMsOf({ need, shape }: Demand): number {
  return need.cpus * expectedRunMs(shape)
}
