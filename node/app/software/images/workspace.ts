/** The scratch folder in which one image is built, with the count of what has been put there. */
import { join } from 'node:path'
import { LIMITS } from '../../../../protocols/limits.ts'
import { formatSize } from '../../../../protocols/units.ts'
import { ImageError } from './image-error.ts'

export class Workspace {
  readonly folder: string
  readonly signal: AbortSignal
  #files = 0

  constructor(folder: string, signal: AbortSignal) {
    this.folder = folder
    this.signal = signal
  }

  /** A path that is not in use. No name from an image is ever part of it. */
  newPath(): string {
    this.signal.throwIfAborted()
    return join(this.folder, String(this.#files++))
  }
}

/** Refuses an image as soon as it is known to be past the limits, before the excess is written. */
export class SizeCount {
  #entries = 0
  #bytes = 0

  add(entries: number, bytes: number): void {
    this.#entries += entries
    this.#bytes += bytes
    if (this.#entries > LIMITS.softwareEntries) {
      const limit = LIMITS.softwareEntries.toLocaleString('en-US')
      throw new ImageError(`it has more than the limit of ${limit} files, folders and links. Use a smaller image`)
    }
    if (this.#bytes > LIMITS.softwareBytes) {
      throw new ImageError(`it is larger than the limit of ${formatSize(LIMITS.softwareBytes)}. Use a smaller image`)
    }
  }
}

/** Adds up the bytes of an image's steps for `onProgress`. */
export class Progress {
  readonly #report: (doneBytes: number, totalBytes: number) => void
  #done = 0
  #total = 0

  constructor(report: (doneBytes: number, totalBytes: number) => void) {
    this.#report = report
  }

  expect(bytes: number): void {
    this.#total += bytes
  }

  advance(bytes: number): void {
    this.#done += bytes
    this.#report(this.#done, this.#total)
  }
}
