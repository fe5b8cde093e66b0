/** Moves the files of an outcome from the worker's spool into the node's store, however long that takes. */
import { existsSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import type { Logger } from 'pino'
import type { Blob } from '../../protocols/files.ts'
import type { AttemptId } from '../../protocols/ids.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { blobsOf, inlineLogsOf, type Outcome } from '../../protocols/outcome.ts'
import { counted } from '../../protocols/units.ts'
import { errorMessage } from '../base/errors.ts'
import type { AttemptFolder } from '../execution/worker/layout.ts'
import { filesOf } from '../execution/worker/recovered-attempt.ts'
import type { RunnerOptions } from './runner.ts'

/** Links or copies `file` into the store, and syncs it. */
export type Adopt = (file: string, blob: Blob) => Promise<void>

interface AdoptionOptions {
  adopt: Adopt
  log: Logger
  signal: AbortSignal
  onRefused(error: unknown): void
}

const FILES_AT_ONCE = 8
const FIRST_RETRY_MS = 100
const LAST_RETRY_MS = 10_000

/** Holds back each outcome from `onEnded` until its files are stored. */
export class Adoptions {
  readonly #options: Pick<RunnerOptions, 'adopt' | 'log' | 'onEnded'>
  readonly #open = new Map<AttemptId, AbortController>()
  /** Why each adoption that is waiting was last refused. */
  readonly #refusals = new Map<AbortController, unknown>()

  constructor(options: Pick<RunnerOptions, 'adopt' | 'log' | 'onEnded'>) {
    this.#options = options
  }

  async report(attempt: AttemptId, folder: AttemptFolder, outcome: Outcome): Promise<void> {
    const { log, onEnded } = this.#options
    if (blobsOf(outcome).length === 0) return onEnded(attempt, outcome)
    const adopt: Adopt = (file, blob) => this.#options.adopt(file, blob, attempt)
    const adoption = new AbortController()
    const { signal } = adoption
    this.#open.set(attempt, adoption)
    const onRefused = (error: unknown): void => void this.#refusals.set(adoption, error)
    const stored = await adoptOutcome(folder, outcome, { adopt, log, signal, onRefused })
    this.#refusals.delete(adoption)
    if (this.#open.get(attempt) === adoption) this.#open.delete(attempt)
    if (stored && !signal.aborted) onEnded(attempt, stored)
  }

  abort(attempt: AttemptId): void {
    this.#open.get(attempt)?.abort()
  }

  abortAll(): void {
    for (const adoption of this.#open.values()) adoption.abort()
  }

  warnings(): string[] {
    if (this.#refusals.size === 0) return []
    const [cause] = this.#refusals.values()
    const tasks = counted(this.#refusals.size, 'finished task')
    return [`the outputs of ${tasks} cannot be stored yet, and are kept until they can: ${errorMessage(cause)}`]
  }
}

/**
 * Resolves to an outcome all of whose blobs are in the store: the given one, or a fault if a file has vanished.
 * A refusal, such as a full disk's, is waited out. Resolves to undefined once `signal` aborts.
 */
async function adoptOutcome(
  folder: AttemptFolder,
  outcome: Outcome,
  { adopt, log, signal, onRefused }: AdoptionOptions,
): Promise<Outcome | undefined> {
  for (let retryMs = FIRST_RETRY_MS; ; retryMs = Math.min(2 * retryMs, LAST_RETRY_MS)) {
    const refusal = await adoptAll(filesOf(folder, outcome), adopt, signal)
    if (signal.aborted) return undefined
    if (!refusal) return outcome
    if (!existsSync(refusal.file)) return withoutFiles(outcome, `${refusal.file} vanished before it was stored`)
    if (retryMs === FIRST_RETRY_MS) log.warn(refusal, 'cannot store a result yet; keeping it and trying again')
    onRefused(refusal.err)
    await delay(retryMs, undefined, { signal }).catch(() => {})
  }
}

async function adoptAll(
  files: { file: string; blob: Blob }[],
  adopt: Adopt,
  signal: AbortSignal,
): Promise<{ file: string; err: unknown } | undefined> {
  let refusal: { file: string; err: unknown } | undefined
  const queue = files.values()
  const work = async (): Promise<void> => {
    for (const { file, blob } of queue) {
      if (refusal || signal.aborted) return
      try {
        await adopt(file, blob)
      } catch (err) {
        refusal ??= { file, err }
      }
    }
  }
  await Promise.all(files.slice(0, FILES_AT_ONCE).map(work))
  return refusal
}

/** The fault that stands for an outcome whose files are lost. */
export function withoutFiles(outcome: Outcome, reason: string): Outcome {
  return {
    result: 'fault',
    reason: reason.slice(0, LIMITS.reasonLength),
    ranMs: outcome.ranMs,
    ...inlineLogsOf(outcome),
  }
}
