/** Reads inputs from `tes.paths`. A link travels as what it points to, which must lie there too. */
import type { Stats } from 'node:fs'
import { type FileHandle, readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { addAbortSignal } from 'node:stream'
import type { Blob } from '../../../protocols/files.ts'
import type { SpecInput } from '../../../protocols/job-fields.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { ActionError, InputError } from '../../base/errors.ts'
import { READ_BYTES } from '../../files/incoming-file.ts'
import { describeEntry, SETTLED_MS } from '../../files/tree-entry.ts'
import type { Call } from '../service/access.ts'
import type { AllowedPaths } from './allowed-paths.ts'
import { failedTo } from './failures.ts'
import { claim, storeStream, type UploadComponents } from './uploads.ts'

const FILES_REMEMBERED = 10_000

export class LocalInputs {
  readonly #site: UploadComponents
  /** By version, as every task of a scatter names the same large files. */
  readonly #read = new Map<string, Promise<Blob | undefined>>()

  constructor(site: UploadComponents) {
    this.#site = site
  }

  /** `path` is where `source` goes, and `above` has the folders that it lies in. */
  async *tree(
    paths: AllowedPaths,
    { source, path }: { source: string; path: string },
    call: Call,
    above: string[] = [],
  ): AsyncGenerator<SpecInput> {
    call.signal.throwIfAborted()
    const { stats, sha256, names } = await paths
      .read(source, async ({ handle, pin }) => {
        const stats = await handle.stat()
        if (stats.isDirectory()) return { stats, sha256: EMPTY_SHA256, names: await readdir(pin) }
        if (!stats.isFile()) throw new InputError(`${source} is a pipe or a device: only files and folders can travel`)
        return { stats, sha256: (await this.#store(source, handle, stats, call)).sha256, names: [] }
      })
      .catch(failedTo(`read ${source}`))
    const inode = `${stats.dev} ${stats.ino}`
    if (above.includes(inode)) throw new InputError(`${source} links back to a folder that holds it: remove the link`)
    yield { ...describeEntry(path, stats), sha256 }
    for (const name of names.sort()) {
      yield* this.tree(paths, { source: join(source, name), path: `${path}/${name}` }, call, [...above, inode])
    }
  }

  async #store(source: string, file: FileHandle, stats: Stats, call: Call): Promise<Blob> {
    const version = versionOf(stats)
    const earlier = this.#read.get(version)
    const blob = earlier && (await earlier)
    if (blob && claim(this.#site, call.caller.user, blob)) return blob
    const reading = storeStream(this.#site, call.caller.user, contentOf(source, file, stats, call.signal), stats.size)
    if (this.#read.size >= FILES_REMEMBERED) this.#read.clear()
    if (stats.ctimeMs < Date.now() - SETTLED_MS) {
      this.#read.set(
        version,
        reading.catch(() => undefined),
      )
    }
    return reading
  }
}

const versionOf = ({ dev, ino, size, mtimeMs, ctimeMs }: Stats): string => [dev, ino, size, mtimeMs, ctimeMs].join(' ')

/** It throws before it ends if the file has changed. A new hard link or a `touch -a` is no change. */
async function* contentOf(source: string, file: FileHandle, before: Stats, signal: AbortSignal): AsyncIterable<Buffer> {
  if (before.size === 0) return
  yield* addAbortSignal(
    signal,
    file.createReadStream({ end: before.size - 1, highWaterMark: READ_BYTES, autoClose: false }),
  )
  const after = await file.stat()
  if (after.size === before.size && after.mtimeMs === before.mtimeMs) return
  throw new ActionError(`${source} changed while it was being read: create the task again once it is written`)
}
