/** Moves the files of an outcome from the worker's spool into the node's store, however long that takes. */
import { existsSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import type { Logger } from 'pino'
import type { Blob, Log } from '../../protocols/files.ts'
import { LIMITS } from '../../protocols/limits.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import type { AttemptFolder } from '../worker/layout.ts'
import { filesOf } from '../worker/recovered-attempt.ts'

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

/**
 * Resolves to an outcome all of whose blobs are in the store: the given one, or a fault if a file has vanished.
 * A refusal, such as a full disk's, is waited out. Resolves to undefined once `signal` aborts.
 */
export async function adoptOutcome(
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
export function withoutFiles({ ranMs, stdout, stderr }: Outcome, reason: string): Outcome {
  const ifInline = (log: Log | undefined): Log | undefined => (log && 'base64' in log.content ? log : undefined)
  const logs = { stdout: ifInline(stdout), stderr: ifInline(stderr) }
  return { result: 'fault', reason: reason.slice(0, LIMITS.reasonLength), ranMs, ...logs }
}
