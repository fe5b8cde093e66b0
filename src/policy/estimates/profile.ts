/** The free room of one pool from now on, as a step function of time. */
import { firstWhere } from '../../model/collections/sorted.ts'
import { fits, give, type Room, take } from './room.ts'

interface Step extends Room {
  fromMs: number
}

export interface Release {
  atMs: number
  room: Room
}

function stepAt(fromMs: number, { cpus, memoryMiB, gpus, tasks }: Room): Step {
  return { fromMs, cpus, memoryMiB, gpus, tasks }
}

export class Profile {
  /** In order of time. Each lasts until the next, and the last for ever. */
  readonly #steps: Step[]

  /** When the first running or booked task ends. */
  #nextReleaseMs: number

  private constructor(steps: Step[], nextReleaseMs: number) {
    this.#steps = steps
    this.#nextReleaseMs = nextReleaseMs
  }

  static of(nowMs: number, free: Room, releases: Release[]): Profile {
    let last = stepAt(nowMs, free)
    const steps = [last]
    for (const { atMs, room } of releases.toSorted((a, b) => a.atMs - b.atMs)) {
      if (atMs > last.fromMs) {
        last = stepAt(atMs, last)
        steps.push(last)
      }
      give(last, room)
    }
    return new Profile(steps, steps[1]?.fromMs ?? Infinity)
  }

  copy(): Profile {
    return new Profile(
      this.#steps.map((step) => stepAt(step.fromMs, step)),
      this.#nextReleaseMs,
    )
  }

  get nextReleaseMs(): number {
    return this.#nextReleaseMs
  }

  /** The first time at which `need` is free for the whole duration. Infinity if it never is. */
  earliest(need: Room, durationMs: number, notBeforeMs: number): number {
    let startMs = Infinity
    for (let at = this.#indexAt(notBeforeMs); at < this.#steps.length; at++) {
      const step = this.#steps[at] as Step
      if (step.fromMs >= startMs + durationMs) break
      startMs = fits(need, step) ? Math.min(startMs, Math.max(step.fromMs, notBeforeMs)) : Infinity
    }
    return startMs
  }

  reserve(need: Room, startMs: number, durationMs: number): void {
    this.#nextReleaseMs = Math.min(this.#nextReleaseMs, startMs + durationMs)
    const first = this.#split(startMs)
    const end = this.#split(startMs + durationMs)
    for (let at = first; at < end; at++) take(this.#steps[at] as Step, need)
  }

  /** Makes a step begin at `atMs`, and returns its index. */
  #split(atMs: number): number {
    const at = this.#indexAt(atMs)
    const step = this.#steps[at] as Step
    if (step.fromMs >= atMs) return at
    this.#steps.splice(at + 1, 0, stepAt(atMs, step))
    return at + 1
  }

  #indexAt(atMs: number): number {
    return Math.max(0, firstWhere(this.#steps, (step) => step.fromMs > atMs) - 1)
  }
}
