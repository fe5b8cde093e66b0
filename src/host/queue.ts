/**
 * The attempts that wait at a host, in order of arrival. They are also kept in lines of those that are alike,
 * as what holds for the first of a line holds for all: a pass over the queue costs only as much as it has lines.
 */
import type { SiteId } from '../../protocols/ids.ts'
import { digest } from '../digest.ts'
import { expectedRunMs } from '../estimates/run-time.ts'
import type { Attempt, Placement } from './state.ts'

export interface Line {
  /** Names the line to other sites. A later line of the same kind has the same topic. */
  topic: number
  /** Any placement of the line, as all have the same home, needs and permitted sites. */
  like: Placement
  attempts: Set<Attempt>
  /** The neighbours that have been informed of it since it last rested, and when the next will be. */
  informed: Set<SiteId>
  nextInformMs: number
  rests: number
}

export class Queue {
  readonly lines = new Map<string, Line>()
  readonly #lineOf = new Map<Attempt, Line>()
  /** Attempts are numbered as they arrive. */
  nextArrival = 0
  /** The expected CPU time of all that waits. */
  cpuMs = 0

  get size(): number {
    return this.#lineOf.size
  }

  get firstArrival(): number {
    return this.#lineOf.keys().next().value?.arrival ?? this.nextArrival
  }

  has(attempt: Attempt): boolean {
    return this.#lineOf.has(attempt)
  }

  [Symbol.iterator](): Iterator<Attempt> {
    return this.#lineOf.keys()
  }

  add(attempt: Attempt): void {
    const like = attempt.placement
    let line = this.lines.get(like.kind)
    if (!line) {
      line = { topic: digest(like.kind), like, attempts: new Set(), informed: new Set(), nextInformMs: 0, rests: 0 }
      this.lines.set(like.kind, line)
    }
    attempt.arrival = this.nextArrival++
    line.attempts.add(attempt)
    this.#lineOf.set(attempt, line)
    this.cpuMs += like.need.cpus * expectedRunMs(like.shape)
  }

  delete(attempt: Attempt): void {
    const line = this.#lineOf.get(attempt)
    if (!line) return
    const { kind, need, shape } = attempt.placement
    this.#lineOf.delete(attempt)
    line.attempts.delete(attempt)
    if (line.attempts.size === 0) this.lines.delete(kind)
    this.cpuMs = this.size === 0 ? 0 : this.cpuMs - need.cpus * expectedRunMs(shape)
  }
}
