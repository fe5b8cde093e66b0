/**
 * A remote worker's checkpoints. It offers its node one of each attempt at a time, and keeps that one's files until the
 * node is done with it: were each new one to replace it, none would ever arrive over a slow link.
 */
import type { Checkpoint } from '../../../../protocols/checkpoint.ts'
import type { AttemptId } from '../../../../protocols/ids.ts'
import type { FromWorker } from '../../../../protocols/worker.ts'
import { filesOfCheckpoint, type ResultFolder } from '../../../execution/task-files/result-files.ts'
import type { FileCache } from './file-cache.ts'

export class CheckpointOffers {
  readonly #cache: FileCache
  readonly #send: (message: FromWorker) => void
  /** The one on offer, and then the latest if that is another. */
  readonly #byAttempt = new Map<AttemptId, Checkpoint[]>()

  constructor(cache: FileCache, send: (message: FromWorker) => void) {
    this.#cache = cache
    this.#send = send
  }

  /** What a new link is told. */
  get reports(): FromWorker[] {
    return [...this.#byAttempt].flatMap(([attempt, [checkpoint]]) =>
      checkpoint ? [{ type: 'checkpoint', attempt, checkpoint } as const] : [],
    )
  }

  /** One whose files have been replaced meanwhile is passed over. */
  async add(attempt: AttemptId, checkpoint: Checkpoint, folder: ResultFolder): Promise<void> {
    const held = this.#byAttempt.get(attempt) ?? []
    this.#byAttempt.set(attempt, held)
    try {
      for (const { file, blob } of filesOfCheckpoint(folder, checkpoint)) {
        this.#cache.hold(checkpoint, blob)
        await this.#cache.blobs.adopt(file, blob)
      }
    } catch {
      return this.#cache.release(checkpoint)
    }
    const isStale = this.#byAttempt.get(attempt) !== held || held.some(({ number }) => number >= checkpoint.number)
    if (isStale) return this.#cache.release(checkpoint)
    for (const superseded of held.splice(1, Infinity, checkpoint)) this.#cache.release(superseded)
    if (held.length === 1) this.#send({ type: 'checkpoint', attempt, checkpoint })
  }

  onAnswered(attempt: AttemptId, number: number): void {
    const held = this.#byAttempt.get(attempt) ?? []
    const [offered, checkpoint] = held
    if (offered?.number !== number) return
    held.shift()
    this.#cache.release(offered)
    if (checkpoint) this.#send({ type: 'checkpoint', attempt, checkpoint })
  }

  forget(attempt: AttemptId): void {
    for (const checkpoint of this.#byAttempt.get(attempt) ?? []) this.#cache.release(checkpoint)
    this.#byAttempt.delete(attempt)
  }
}
