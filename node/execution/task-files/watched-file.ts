/**
 * Shows that nothing has changed a file or a folder's own entries, mode or attributes. Each of those changes moves its
 * ctime, which no program can set. But the kernel's clock moves in ticks, so that proves something only of a task that
 * started at least a tick after the ctime was noted.
 */

import { closeSync, constants, fstatSync, openSync, type Stats } from 'node:fs'
import { O_PATH } from '../../files/pinned-walk.ts'

/** Above the longest tick, which is 10 ms. */
export const TICK_MS = 12

/** Whether a change that comes this long after a ctime was read would move it. Some file systems keep only whole seconds. */
export function wouldShowChange(ctimeMs: number, afterMs: number): boolean {
  return afterMs >= TICK_MS && ctimeMs % 1000 !== 0
}

export class WatchedFile {
  /** Leads to this very file, whatever is renamed. */
  readonly pin: string
  readonly #fd: number
  #noted: Stats
  #notedAtMs = performance.now()

  constructor(path: string | Buffer, { follows = false } = {}) {
    this.#fd = openSync(path, O_PATH | (follows ? 0 : constants.O_NOFOLLOW))
    this.pin = `/proc/self/fd/${this.#fd}`
    this.#noted = fstatSync(this.#fd)
  }

  get noted(): Stats {
    return this.#noted
  }

  /** Call after a change of one's own. */
  note(): void {
    this.#noted = fstatSync(this.#fd)
    this.#notedAtMs = performance.now()
  }

  /** `startMs` is the task's start, by `performance.now()`. */
  changeSince(startMs: number): 'none' | 'changed' | 'unknown' {
    const { ctimeMs, mode, size } = fstatSync(this.#fd)
    if (ctimeMs !== this.#noted.ctimeMs || mode !== this.#noted.mode || size !== this.#noted.size) return 'changed'
    return wouldShowChange(ctimeMs, startMs - this.#notedAtMs) ? 'none' : 'unknown'
  }

  close(): void {
    closeSync(this.#fd)
  }
}
