/**
 * Keeps fair share from starving a task. Free CPUs are reserved for whoever is first in turn, so a task that needs many
 * could lose its reservation to each newcomer before enough have come free. A task that later ones have overtaken
 * therefore becomes overdue, and the oldest overdue task goes first until it starts. What a user or site may get out of
 * turn is limited, so that fair share still holds.
 */
import { getOrAdd } from '../../model/collections/multimap.ts'
import { RULES } from '../../model/rules.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import type { Attempt } from './attempt.ts'
import { compareTurns, oldestOf, type Submitter } from './fair-share.ts'

/** A site or user that holds this much of a host's CPUs gets only one task at a time out of turn. */
const SHARE_OUT_OF_TURN = 0.5

/** What one guest site, or one of the site's own users, has been given out of turn. */
interface Advance {
  cpus: number
  /** After such a task has ended, the others get as much CPU time as it took. */
  restsUntilMs: number
}

export class Seniority {
  /** The attempt that goes before all turns. */
  overdue: Attempt | undefined
  readonly #waiting: ReadonlySet<Submitter>
  readonly #submitterOf: (demand: Demand) => Submitter
  readonly #advances = new Map<string, Advance>()
  readonly #startedMs = new Map<Attempt, number>()
  #hostCpus = 0
  /** The overdue attempt is a guest's, which goes first only while none of the site's own users waits. */
  #yieldsToOwnUsers = false

  /** `waiting` is kept up to date by the queue. */
  constructor(waiting: ReadonlySet<Submitter>, submitterOf: (demand: Demand) => Submitter) {
    this.#submitterOf = submitterOf
    this.#waiting = waiting
  }

  /** Chooses among each submitter's oldest attempt. Returns whether the choice has changed. */
  review(nowMs: number, hostCpus: number, canRun: (attempt: Attempt) => boolean): boolean {
    const before = this.overdue
    this.#hostCpus = hostCpus
    const due: Attempt[] = []
    for (const submitter of this.#waiting) {
      const attempt = oldestOf(submitter)
      if (attempt && this.#isDue(attempt, nowMs) && canRun(attempt)) due.push(attempt)
    }
    this.overdue = undefined
    // Only the oldest of each user or guest site. Otherwise its small tasks could keep using up the allowance
    // that its large one waits for.
    const tried = new Set<string>()
    for (const attempt of due.sort((a, b) => a.sinceMs - b.sinceMs || a.arrival - b.arrival)) {
      const holder = holderOf(attempt.placement)
      if (!tried.has(holder) && this.mayGoOutOfTurn(attempt.placement, nowMs)) this.overdue ??= attempt
      tried.add(holder)
    }
    const { placement, sinceMs = nowMs } = this.overdue ?? {}
    this.#yieldsToOwnUsers =
      !!placement?.isGuest && !(hasWaitedLong(nowMs - sinceMs) && this.#hasNoAdvance(placement, nowMs))
    return this.overdue !== before
  }

  /** The overdue attempt, if it would still go first once the newcomer had come. */
  aheadOf(newcomer: Demand | undefined): Attempt | undefined {
    return newcomer && !newcomer.isGuest && this.#yieldsToOwnUsers ? undefined : this.overdue
  }

  /** Before the site's own users, a guest site gets only one task at a time. */
  mayGoOutOfTurn(demand: Demand, nowMs: number): boolean {
    if (this.#hasNoAdvance(demand, nowMs)) return true
    const { site, user } = this.#submitterOf(demand)
    const held = demand.isGuest ? site : user
    return !this.#passesOwnUsers(demand) && held.cpus + demand.need.cpus <= SHARE_OUT_OF_TURN * this.#hostCpus
  }

  /** Call while the attempt is still in the queue. */
  noteStart(attempt: Attempt, nowMs: number): void {
    const { cpus } = attempt.placement.need
    let isOutOfTurn = false
    for (const other of this.#waiting) {
      isOutOfTurn ||= attempt === this.overdue && compareTurns(other, this.#submitterOf(attempt.placement)) < 0
      const oldest = oldestOf(other)
      if (!oldest || oldest.sinceMs >= attempt.sinceMs) continue
      oldest.passedBy = cpus < oldest.placement.need.cpus ? 'narrower' : (oldest.passedBy ?? 'other')
    }
    if (!isOutOfTurn) return
    this.#startedMs.set(attempt, nowMs)
    this.#advanceOf(attempt.placement).cpus += cpus
  }

  noteEnd(attempt: Attempt, nowMs: number): void {
    const startedMs = this.#startedMs.get(attempt)
    if (startedMs === undefined) return
    this.#startedMs.delete(attempt)
    const { cpus } = attempt.placement.need
    const advance = this.#advanceOf(attempt.placement)
    advance.cpus -= cpus
    const restMs = ((nowMs - startedMs) * cpus) / Math.max(this.#hostCpus, cpus)
    advance.restsUntilMs = Math.max(advance.restsUntilMs, nowMs + restMs)
  }

  #isDue({ placement, sinceMs, passedBy }: Attempt, nowMs: number): boolean {
    if (!passedBy) return false
    return hasWaitedLong(nowMs - sinceMs) || (passedBy === 'narrower' && !this.#passesOwnUsers(placement))
  }

  /** What is narrower than the task does not count, or one long narrow task would hold up a wide one. */
  #hasNoAdvance(demand: Demand, nowMs: number): boolean {
    const { cpus = 0, restsUntilMs = nowMs } = this.#advances.get(holderOf(demand)) ?? {}
    return cpus < demand.need.cpus && nowMs >= restsUntilMs
  }

  #advanceOf(demand: Demand): Advance {
    return getOrAdd(this.#advances, holderOf(demand), () => ({ cpus: 0, restsUntilMs: -Infinity }))
  }

  #passesOwnUsers({ isGuest }: Demand): boolean {
    return isGuest && [...this.#waiting].some((submitter) => !submitter.isGuest)
  }
}

export function hasWaitedLong(waitedMs: number): boolean {
  return waitedMs >= RULES.overdueMs
}

/** A site gets no more as a guest for having more users. */
function holderOf({ home, isGuest, shape }: Demand): string {
  return isGuest ? home : `${home} ${shape.submitter}`
}
