/** Keeps a task that prints without end from filling its site's disk. */

import { formatSize } from '../../../protocols/units.ts'
import { freeBytes } from '../task-files/disk-space.ts'
import { logLimitReason } from '../task-files/log-limit.ts'
import type { Verdict } from '../verdict.ts'

/** The free disk is looked at once for so many bytes. */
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
