/**
 * Small files that came with a site's messages. They wait here for the fetch that those messages cause, which then
 * needs no round trip. One that has been dropped is simply asked for.
 */
import type { Blob } from '../../protocols/files.ts'
import type { SiteId } from '../../protocols/ids.ts'
import { sha256Of } from './hash-file.ts'

const KEEP_MS = 10_000
const MOST_FILES = 256

export class EnclosedFiles {
  readonly #files = new Map<string, { bytes: Buffer; expiry: NodeJS.Timeout }>()

  add(from: SiteId, bytes: Buffer): void {
    const key = from + sha256Of(bytes)
    this.#drop(key)
    this.#files.set(key, { bytes, expiry: setTimeout(() => this.#drop(key), KEEP_MS).unref() })
    const [oldest = key] = this.#files.keys()
    if (this.#files.size > MOST_FILES) this.#drop(oldest)
  }

  take(from: SiteId, { sha256, sizeBytes }: Blob): Buffer | undefined {
    const bytes = this.#files.get(from + sha256)?.bytes
    this.#drop(from + sha256)
    return bytes?.length === sizeBytes ? bytes : undefined
  }

  #drop(key: string): void {
    clearTimeout(this.#files.get(key)?.expiry)
    this.#files.delete(key)
  }
}
