/** A stand-in for a batch system's scheduler: first come, first served by CPUs, a moment after anything changes. */
import type { AttemptId } from '../../protocols/ids.ts'
import type { Launch, Load } from '../../protocols/worker.ts'
import type { VirtualTime } from './environment.ts'

const CYCLE_MS = 500

export class BatchQueue {
  readonly waiting = new Map<AttemptId, Launch>()
  readonly #running = new Map<AttemptId, number>()
  readonly #world: VirtualTime
  readonly #cpus: number
  readonly #start: (launch: Launch) => void
  #othersCpus = 0

  constructor(world: VirtualTime, cpus: number, start: (launch: Launch) => void) {
    this.#world = world
    this.#cpus = cpus
    this.#start = start
  }

  submit(launch: Launch): void {
    this.waiting.set(launch.attempt, launch)
    this.#cycleSoon()
  }

  remove(attempt: AttemptId): void {
    this.waiting.delete(attempt)
    this.#running.delete(attempt)
    this.#cycleSoon()
  }

  /** Other people's jobs hold these CPUs until the next call. */
  setOthers({ running }: Load): void {
    this.#othersCpus = running.reduce((sum, job) => sum + job.cpus, 0)
    this.#cycleSoon()
  }

  #cycleSoon(): void {
    this.#world.after(CYCLE_MS, () => {
      let free = [...this.#running.values()].reduce((left, cpus) => left - cpus, this.#cpus - this.#othersCpus)
      for (const launch of this.waiting.values()) {
        const cpus = launch.resources.cpus * launch.resources.nodes
        free -= cpus
        if (free < 0) return
        this.waiting.delete(launch.attempt)
        this.#running.set(launch.attempt, cpus)
        this.#start(launch)
      }
    })
  }
}
