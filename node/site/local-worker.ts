/**
 * Joins the local runner to the core. An attempt's files are pinned from when they are taken in until its end is
 * committed, or it is forgotten. The worker keeps its own copies until then, so letting go never loses one.
 */
import { type AttemptId, WorkerId } from '../../protocols/ids.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import type { Machine, ToWorker } from '../../protocols/worker.ts'
import { LocalRunner } from '../runners/local-runner.ts'
import type { Site } from './site.ts'

/** One name across restarts: the worker's memory is its folder, not its process. */
export const LOCAL = WorkerId.parse('local')

export class LocalWorker {
  readonly runner: LocalRunner
  readonly #site: Site
  readonly #pinning = new Set<AttemptId>()

  constructor(site: Site, machine: Machine) {
    const { folder, log, storage } = site
    this.#site = site
    this.runner = new LocalRunner({
      folder,
      log,
      adopt: (file, blob, attempt) => {
        this.#pinning.add(attempt)
        storage.pin(attempt, [blob.sha256])
        return storage.blobs.adopt(file, blob)
      },
      onUp: (held) => site.driver.dispatch({ type: 'worker-up', worker: LOCAL, machine, held }),
      onDown: () => this.#onDown(),
      onStarted: (attempt) => site.driver.dispatch({ type: 'attempt-started', attempt }),
      onEnded: (attempt, outcome) => void this.#onEnded(attempt, outcome),
    })
  }

  order(orders: ToWorker[]): void {
    this.runner.send(orders)
    for (const order of orders) if (order.type === 'forget') this.#letGo(order.attempt)
  }

  async #onEnded(attempt: AttemptId, outcome: Outcome): Promise<void> {
    // After a failed commit the worker reports the attempt again.
    await this.#site.driver.commit({ type: 'attempt-ended', attempt, outcome }).catch(() => {})
    this.#letGo(attempt)
  }

  #onDown(): void {
    this.#site.driver.dispatch({ type: 'worker-down', worker: LOCAL })
    this.#site.driver.endTurn()
    for (const attempt of this.#pinning) this.#letGo(attempt)
  }

  #letGo(attempt: AttemptId): void {
    if (this.#pinning.delete(attempt)) this.#site.storage.letGo(attempt)
  }
}
