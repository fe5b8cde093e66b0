/** For a started job whose task counts on a warning: takes its checkpoints, and has its wrapper stop it. */
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import type { Checkpointer } from '../../execution/checkpoints/checkpointer.ts'
import { askToStop, checkpointerFor, readWarnedEnd } from './job-checkpoints.ts'
import type { JobFolder } from './job-folder.ts'
import type { Journal } from './preparation.ts'

/** Beyond the grace, for a shared disk to show the wrapper that it is asked. Then the batch system ends the job. */
const PATIENCE_MS = 90_000

export class GracefulJob {
  readonly #folder: JobFolder
  readonly #graceMs: number
  readonly #checkpointer: Checkpointer | undefined
  readonly #over = new AbortController()
  #cancelAtMs: number | undefined

  /** `signal` aborts when the runner stops. */
  constructor(folder: JobFolder, journal: Journal, signal: AbortSignal, onTaken: (checkpoint: Checkpoint) => void) {
    this.#folder = folder
    this.#graceMs = journal.graceMs ?? 0
    this.#checkpointer = checkpointerFor(folder, journal, this.#over.signal, onTaken)
    this.#checkpointer?.watch()
    signal.addEventListener('abort', () => this.abandon(), { signal: this.#over.signal })
  }

  get checkpoint(): Checkpoint | undefined {
    return this.#checkpointer?.latest
  }

  /** Asks the wrapper to stop the task, if it has not been asked yet. Returns whether to leave that to it. */
  stopsByItself(): boolean {
    if (this.#cancelAtMs === undefined) {
      this.#cancelAtMs = performance.now() + this.#graceMs + PATIENCE_MS
      Promise.resolve(this.#checkpointer?.hurry())
        .then(() => askToStop(this.#folder))
        .catch(() => this.abandon())
    }
    return performance.now() < this.#cancelAtMs
  }

  /** Nobody wants the task's work any more. */
  abandon(): void {
    this.#cancelAtMs = -Infinity
    this.#over.abort()
    void this.#checkpointer?.stop()
  }

  /** Adds the last checkpoint, once the job has ended. */
  async finish(outcome: Outcome): Promise<Outcome> {
    this.abandon()
    return this.#checkpointer?.finish(outcome, await readWarnedEnd(this.#folder).catch(() => undefined)) ?? outcome
  }
}
