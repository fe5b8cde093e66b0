/** The launches that the node sent before the worker had capacity for them. Each starts, in order, once it fits. */
import type { AttemptId } from '../../../protocols/ids.ts'
import type { Amounts, Launch } from '../../../protocols/worker.ts'
import { fits, give, take } from '../../../src/policy/estimates/room.ts'

export class LaunchQueue {
  readonly #start: (launch: Launch) => void
  /** What the running attempts use, as amounts of zero or less to add to the worker's capacity. */
  readonly #balance: Amounts = { cpus: 0, memoryMiB: 0, gpus: 0 }
  /** In order of arrival. */
  readonly #waiting = new Map<AttemptId, Launch>()

  constructor(start: (launch: Launch) => void) {
    this.#start = start
  }

  get isEmpty(): boolean {
    return this.#waiting.size === 0
  }

  /** Starts the launch, at once unless it was sent ahead. */
  enter(launch: Launch): void {
    if (!launch.ahead) return this.#startNow(launch)
    this.#waiting.set(launch.attempt, launch)
    this.#advance()
  }

  /** For an attempt that was started, and has ended. */
  leave(launch: Launch): void {
    give(this.#balance, launch.resources)
    this.#advance()
  }

  /** Whether it was waiting. If so, it will never start. */
  withdraw(attempt: AttemptId): boolean {
    return this.#waiting.delete(attempt)
  }

  withdrawAll(): void {
    this.#waiting.clear()
  }

  #advance(): void {
    for (const launch of this.#waiting.values()) {
      const room = { ...(launch.ahead?.capacity as Amounts) }
      give(room, this.#balance)
      if (!fits(launch.resources, room)) return
      this.#waiting.delete(launch.attempt)
      this.#startNow(launch)
    }
  }

  #startNow(launch: Launch): void {
    take(this.#balance, launch.resources)
    this.#start(launch)
  }
}
