/** Holds back each outcome until its files are in the node's store, however long that takes. */
import { existsSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import pMap from 'p-map'
import type { Blob } from '../../protocols/files.ts'
import type { AttemptId } from '../../protocols/ids.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { blobsOf, type Outcome, withoutFiles } from '../../protocols/outcome.ts'
import { counted } from '../../protocols/units.ts'
import { errorMessage } from '../base/errors.ts'
import { filesOf, type ResultFolder } from '../execution/task-files/result-files.ts'
import type { SingleWorkerOptions } from './single-worker.ts'

const FILES_AT_ONCE = 8
const FIRST_RETRY_MS = 100
const LAST_RETRY_MS = 10_000

/** Trying again cannot help. */
export class LostFileError extends Error {}

/**
 * Tries `store` until it succeeds, and so waits out a full disk. Resolves to the outcome, which has no files if one
 * was lost, or to undefined once `signal` aborts.
 */
export async function whenStored(
  outcome: Outcome,
  signal: AbortSignal,
  store: () => Promise<void>,
  onFailure: (error: unknown, isFirst: boolean) => void,
): Promise<Outcome | undefined> {
  for (let retryMs = FIRST_RETRY_MS; !signal.aborted; retryMs = Math.min(2 * retryMs, LAST_RETRY_MS)) {
    try {
      await store()
      return signal.aborted ? undefined : outcome
    } catch (error) {
      if (signal.aborted) break
      if (error instanceof LostFileError) return withoutFiles(outcome, error.message.slice(0, LIMITS.reasonLength))
      onFailure(error, retryMs === FIRST_RETRY_MS)
      await delay(retryMs, undefined, { signal }).catch(() => {})
    }
  }
  return undefined
}

/** For outcomes whose files are on a disk that the node can read. */
export class PendingOutcomes {
  readonly #options: SingleWorkerOptions
  readonly #storing = new Map<AttemptId, AbortController>()
  /** The last error of each outcome that waits for another try. */
  readonly #failures = new Map<AbortController, unknown>()

  constructor(options: SingleWorkerOptions) {
    this.#options = options
  }

  async report(attempt: AttemptId, folder: ResultFolder, outcome: Outcome): Promise<void> {
    const { log, store, onEnded } = this.#options
    if (blobsOf(outcome).length === 0) return onEnded(attempt, outcome)
    const storing = new AbortController()
    const { signal } = storing
    this.#storing.set(attempt, storing)
    const storeAll = async (): Promise<void> => {
      // Every file that was begun is waited for, so that none is pinned after the outcome has been reported.
      let failure: unknown
      const storeOne = async ({ file, blob }: { file: string; blob: Blob }): Promise<void> => {
        if (failure || signal.aborted) return
        await store(file, blob, attempt).catch((error: unknown) => {
          failure ??= existsSync(file) ? error : new LostFileError(`${file} vanished before it was stored`)
        })
      }
      await pMap(filesOf(folder, outcome), storeOne, { concurrency: FILES_AT_ONCE })
      if (failure) throw failure
    }
    const stored = await whenStored(outcome, signal, storeAll, (err, isFirst) => {
      if (isFirst) log.warn({ err, folder: folder.root }, 'cannot store a result yet; keeping it and trying again')
      this.#failures.set(storing, err)
    })
    this.#failures.delete(storing)
    if (this.#storing.get(attempt) === storing) this.#storing.delete(attempt)
    if (stored && !signal.aborted) onEnded(attempt, stored)
  }

  forget(attempt: AttemptId): void {
    this.#storing.get(attempt)?.abort()
    this.#options.onForgotten?.(attempt)
  }

  abortAll(): void {
    for (const storing of this.#storing.values()) storing.abort()
  }

  warnings(): string[] {
    if (this.#failures.size === 0) return []
    const [cause] = this.#failures.values()
    const tasks = counted(this.#failures.size, 'finished task')
    return [`the outputs of ${tasks} cannot be stored yet, and are kept until they can: ${errorMessage(cause)}`]
  }
}
