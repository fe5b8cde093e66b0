/**
 * The folder of flattened images. Each is built in a scratch folder, published by one rename and never changed, so any
 * number of submits may share the cache without a lock.
 *
 *   sha256-HEX/    root/ and image.json. The folder's date is that of its last use
 *   file-HEX       the digest of the image in a file, under the hash of that file's stat
 *   scratch-…/     an image that is being built or removed
 */
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { mkdirSync, readdirSync, readFileSync, renameSync, statSync, utimesSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { errorCode, orElse, unlessMissing } from '../../../base/errors.ts'
import { removeTree } from '../../../execution/task-files/remove-tree.ts'
import { DIGEST, digestOf } from './digest.ts'

const UNUSED_MS = 14 * 86_400_000
/** A scratch folder is touched every minute while it is in use. An older one was left by a submit that was killed. */
const HEARTBEAT_MS = 60_000
const ABANDONED_MS = 60 * HEARTBEAT_MS

export interface CachedImage {
  root: string
  variables: Record<string, string>
  workdir?: string
  arch: string
}

export class ImageCache {
  readonly #folder: string

  constructor(folder: string) {
    this.#folder = resolve(folder)
  }

  /** Counts as a use. */
  find(digest: string): CachedImage | undefined {
    const entry = this.#entryOf(digest)
    return unlessMissing(() => {
      touch(entry)
      return { ...JSON.parse(readFileSync(join(entry, 'image.json'), 'utf8')), root: join(entry, 'root') }
    })
  }

  findByStat(stat: string): CachedImage | undefined {
    const note = this.#noteOf(stat)
    const digest = unlessMissing(() => {
      touch(note)
      return readFileSync(note, 'utf8')
    })
    return digest && DIGEST.test(digest) ? this.find(digest) : undefined
  }

  noteStat(stat: string, digest: string): void {
    writeFileSync(this.#noteOf(stat), digest)
  }

  async withScratch<T>(use: (folder: string) => Promise<T>): Promise<T> {
    // An image may be private, and its root is readable by all.
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 })
    const folder = this.#newScratchPath()
    mkdirSync(folder, { mode: 0o700 })
    const heartbeat = setInterval(() => orElse(undefined, () => touch(folder)), HEARTBEAT_MS)
    try {
      return await use(folder)
    } finally {
      clearInterval(heartbeat)
      await removeTree(folder)
    }
  }

  /** `built` is in a scratch folder, and holds root/. If another submit was faster, its copy is used. */
  async publish(built: string, digest: string, settings: Omit<CachedImage, 'root'>): Promise<CachedImage> {
    const entry = this.#entryOf(digest)
    writeFileSync(join(built, 'image.json'), JSON.stringify(settings))
    // Otherwise a power cut could leave an image with empty files, which every later job would be given.
    await promisify(execFile)('sync', ['-f', built])
    try {
      renameSync(built, entry)
    } catch (error) {
      if (errorCode(error) !== 'ENOTEMPTY' && errorCode(error) !== 'EEXIST') throw error
    }
    touch(entry)
    return { root: join(entry, 'root'), ...settings }
  }

  async removeUnused(): Promise<void> {
    for (const name of unlessMissing(() => readdirSync(this.#folder)) ?? []) {
      if (!/^(sha256|sha512|file|scratch)-/.test(name)) continue
      const path = join(this.#folder, name)
      const keptMs = name.startsWith('scratch-') ? ABANDONED_MS : UNUSED_MS
      const isOld = (at: string): boolean => Date.now() - statSync(at).mtimeMs > keptMs
      // It leaves by one rename too, so nobody finds half an image.
      const leaving = this.#newScratchPath()
      const hasLeft = orElse(false, () => {
        if (!isOld(path)) return false
        renameSync(path, leaving)
        if (isOld(leaving)) return true
        // Another submit began to use it just before the rename.
        renameSync(leaving, path)
        return false
      })
      // Another submit may be removing it too, and what is left is tried again next time.
      if (hasLeft) await removeTree(leaving).catch(() => {})
    }
  }

  #entryOf(digest: string): string {
    return join(this.#folder, digest.replace(':', '-'))
  }

  #noteOf(stat: string): string {
    return join(this.#folder, digestOf(stat).replace('sha256:', 'file-'))
  }

  #newScratchPath(): string {
    return join(this.#folder, `scratch-${randomUUID()}`)
  }
}

function touch(path: string): void {
  const now = new Date()
  utimesSync(path, now, now)
}
