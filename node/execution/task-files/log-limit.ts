/** Stops a task that prints too much. Logs are kept whole, but of such a task's only the start and the end. */
import { rm, writeFile } from 'node:fs/promises'
import type { Log } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { formatSize } from '../../../protocols/units.ts'
import { hashFile } from '../../files/hash-file.ts'
import type { Verdict } from '../verdict.ts'
import { freeBytes } from './disk-space.ts'

/** The free disk space is checked each time that the logs have grown by this much. */
const STRIDE_BYTES = 16 * 2 ** 20

export class LogGuard {
  /** Why the task must stop, once it must. */
  verdict: Verdict | undefined
  readonly #folder: string
  readonly #limitBytes: number
  #bytes = 0

  constructor(folder: string, limitBytes: number) {
    this.#folder = folder
    this.#limitBytes = limitBytes
  }

  /** Counts bytes of either log. Logs never take more than they leave free, however many tasks write at once. */
  count(bytes: number): Verdict | undefined {
    const isDue = (this.#bytes % STRIDE_BYTES) + bytes >= STRIDE_BYTES
    this.#bytes += bytes
    if (this.#bytes > this.#limitBytes) this.verdict ??= { result: 'failed', reason: logLimitReason(this.#limitBytes) }
    if (isDue && this.#bytes > freeBytes(this.#folder)) {
      const reason = `the site's disk has too little room for what it prints, ${formatSize(this.#bytes)} so far`
      this.verdict ??= { result: 'fault', reason, noRoom: true }
    }
    return this.verdict
  }
}

export function logLimitReason(limitBytes: number): string {
  return `log limit of ${formatSize(limitBytes)} reached: print less, or ask for more with --disk`
}

export function inlineLog(bytes: Buffer): Log | undefined {
  return bytes.length > 0 ? { content: { base64: bytes.toString('base64') } } : undefined
}

/** Writes the start and the end of a long log to `path`, where the log itself may lie. */
export async function cutLog(
  read: (from: number, to: number) => Promise<Buffer>,
  sizeBytes: number,
  path: string,
): Promise<Log> {
  const half = LIMITS.logHalfBytes
  const kept = [await read(0, half), await read(sizeBytes - half, sizeBytes)]
  await rm(path, { force: true })
  await writeFile(path, kept)
  return { content: await hashFile(path), cut: { offset: half, bytes: sizeBytes - 2 * half } }
}
