/**
 * The attempts that wait at a host, by submitter. They are also kept in groups of those that are alike,
 * as what holds for the first of a group holds for all: a pass over the queue costs only as much as it has groups.
 */
import type { SiteId } from '../../../protocols/ids.ts'
import { getOrAdd } from '../../model/collections/multimap.ts'
import { digest } from '../../model/digest.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import type { Attempt, Placement } from './attempt.ts'
import { charge, inTurn, isAbsent, oldestOf, type Submitter, type Usage } from './fair-share.ts'
import { Seniority } from './seniority.ts'

export interface AttemptGroup {
  /** Names the group to other sites. A later group of the same kind has the same topic. */
  topic: number
  /** Any placement of the group, as all have the same submitter, needs and permitted sites. */
  example: Placement
  attempts: Set<Attempt>
  /** The neighbours that have been informed of it since it last rested, and when the next will be. */
  informed: Set<SiteId>
  nextInformMs: number
  /** How often it has been through all the neighbours in vain. Each rest is longer than the last. */
  rests: number
}

export class Queue {
  readonly groups = new Map<string, AttemptGroup>()
  /** Only where users take turns. In order of arrival, nobody can be passed over. */
  readonly seniority: Seniority | undefined
  readonly #groupOf = new Map<Attempt, AttemptGroup>()
  readonly #takesTurns: boolean
  /** Those that have something waiting or running. */
  readonly #submitters = new Map<string, Submitter>()
  readonly #waiting = new Set<Submitter>()
  readonly #sites = new Map<string, Usage>()
  #arrivals = 0
  #starts = 0

  /** If users do not take turns, they all count as one submitter, and so attempts start in order of arrival. */
  constructor(takesTurns: boolean) {
    this.#takesTurns = takesTurns
    this.seniority = takesTurns ? new Seniority(this.#waiting, (demand) => this.submitterOf(demand)) : undefined
  }

  get size(): number {
    return this.#groupOf.size
  }

  has(attempt: Attempt): boolean {
    return this.#groupOf.has(attempt)
  }

  /** In order of arrival. */
  [Symbol.iterator](): Iterator<Attempt> {
    return this.#groupOf.keys()
  }

  /** The overdue attempt, and then the rest in the order of their turns: all, or those ahead of one more such task. */
  inTurn(newcomer?: Demand): Iterable<Attempt> {
    const submitter = newcomer && this.submitterOf(newcomer)
    const isAlone = this.#waiting.size === (!submitter || this.#waiting.has(submitter) ? 1 : 0)
    const [only] = this.#waiting
    const rest = isAlone ? (only?.waiting ?? []) : inTurn(this.#waiting, this.#starts, submitter)
    const overdue = this.seniority?.aheadOf(newcomer)
    return overdue ? withFirst(overdue, rest) : rest
  }

  /** Since when the oldest attempt has waited. */
  get sinceMs(): number {
    return [...this.#waiting].reduce((ms, submitter) => Math.min(ms, oldestOf(submitter)?.sinceMs ?? ms), Infinity)
  }

  submitterOf({ home, isGuest, shape }: Demand): Submitter {
    const key = this.#takesTurns ? `${home} ${shape.submitter}` : ''
    const known = this.#submitters.get(key)
    if (known) return known
    const site = this.#sites.get(home) ?? { cpus: 0, servedAt: 0 }
    return { key, isGuest, site, user: { cpus: 0, servedAt: 0 }, waiting: new Set(), waitingCpuMs: 0, lastArrival: 0 }
  }

  /** The expected CPU time that is served until this much of the submitter's own is. */
  cpuMsUntil(submitter: Submitter, ownCpuMs: number): number {
    let cpuMs = ownCpuMs
    for (const other of this.#waiting) {
      if (other === submitter || (other.isGuest && !submitter.isGuest)) continue
      cpuMs += other.isGuest === submitter.isGuest ? Math.min(other.waitingCpuMs, ownCpuMs) : other.waitingCpuMs
    }
    return cpuMs
  }

  add(attempt: Attempt): void {
    const example = attempt.placement
    const group = getOrAdd(this.groups, example.kind, () => ({
      topic: digest(example.kind),
      example,
      attempts: new Set<Attempt>(),
      informed: new Set<SiteId>(),
      nextInformMs: 0,
      rests: 0,
    }))
    attempt.arrival = this.#arrivals++
    group.attempts.add(attempt)
    this.#groupOf.set(attempt, group)
    const submitter = this.#enrol(example)
    submitter.waiting.add(attempt)
    submitter.waitingCpuMs += cpuMsOf(example)
    submitter.lastArrival = attempt.arrival
    this.#waiting.add(submitter)
    if (!this.#takesTurns || !attempt.record.task.waitedMs) return
    // A task that has moved goes before its user's younger ones.
    putYoungerBehind(attempt, group.attempts)
    attempt.arrival = putYoungerBehind(attempt, submitter.waiting)?.arrival ?? attempt.arrival
  }

  delete(attempt: Attempt): void {
    const group = this.#groupOf.get(attempt)
    if (!group) return
    const { placement } = attempt
    this.#groupOf.delete(attempt)
    if (this.seniority?.overdue === attempt) this.seniority.overdue = undefined
    group.attempts.delete(attempt)
    if (group.attempts.size === 0) this.groups.delete(placement.kind)
    const submitter = this.submitterOf(placement)
    submitter.waiting.delete(attempt)
    submitter.waitingCpuMs = submitter.waiting.size === 0 ? 0 : submitter.waitingCpuMs - cpuMsOf(placement)
    if (submitter.waiting.size === 0) this.#waiting.delete(submitter)
    if (isAbsent(submitter)) this.#submitters.delete(submitter.key)
  }

  noteStart(demand: Demand): void {
    charge(this.#enrol(demand), demand.need.cpus, ++this.#starts)
  }

  noteEnd(demand: Demand): void {
    const submitter = this.submitterOf(demand)
    charge(submitter, -demand.need.cpus)
    if (isAbsent(submitter)) this.#submitters.delete(submitter.key)
  }

  #enrol(demand: Demand): Submitter {
    const submitter = this.submitterOf(demand)
    this.#submitters.set(submitter.key, submitter)
    this.#sites.set(demand.home, submitter.site)
    return submitter
  }
}

function* withFirst(first: Attempt, rest: Iterable<Attempt>): Generator<Attempt> {
  yield first
  for (const attempt of rest) if (attempt !== first) yield attempt
}

/** Returns the first of them. */
function putYoungerBehind({ sinceMs }: Attempt, attempts: Set<Attempt>): Attempt | undefined {
  const younger = [...attempts].filter((other) => other.sinceMs > sinceMs)
  for (const other of younger) {
    attempts.delete(other)
    attempts.add(other)
  }
  return younger[0]
}

export function cpuMsOf({ need, shape }: Demand): number {
  return need.cpus * expectedRunMs(shape)
}
