/** Writes a task's outputs to their addresses, in place of what is there. To write one again does no harm. */
import { createHash } from 'node:crypto'
import { join } from 'node:path'
import { shown } from '../../../protocols/addresses.ts'
import type { Blob } from '../../../protocols/files.ts'
import type { OutputFileLog } from '../../../protocols/tes-replies.ts'
import { isFile, isFolder } from '../../../protocols/tree.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { ActionError } from '../../base/errors.ts'
import type { BlobStore } from '../../files/blob-store.ts'
import { mapOrAbort } from '../../remote-data/map-or-abort.ts'
import type { S3Bucket } from '../../remote-data/s3-bucket.ts'
import { failedTo } from './failures.ts'
import type { Location, Locations } from './locations.ts'
import type { Selected } from './output-selection.ts'

const WRITTEN_AT_ONCE = 4

export class OutputWriter {
  readonly #blobs: BlobStore
  readonly #locations: Locations
  readonly #buckets = new Map<string, Promise<S3Bucket>>()

  constructor(blobs: BlobStore, locations: Locations) {
    this.#blobs = blobs
    this.#locations = locations
  }

  async write(address: string, entries: Selected[], signal: AbortSignal): Promise<OutputFileLog[]> {
    const location = await this.#locations.ofFile(address, 'write')
    await mapOrAbort(entries, WRITTEN_AT_ONCE, signal, (entry, signal) => this.#writeOne(location, entry, signal))
    return entries.filter(isFile).map(({ path, inner, sizeBytes }) => ({
      url: location.kind === 'web' ? shown(urlBelow(location.url, inner)) : below(address, inner),
      path,
      size_bytes: String(sizeBytes),
    }))
  }

  /** Only a file system has folders. */
  async #writeOne(location: Location, entry: Selected, signal: AbortSignal): Promise<void> {
    const { sha256, sizeBytes, inner } = entry
    const content = (until: AbortSignal): AsyncIterable<Uint8Array> => verified(this.#blobs, entry, until)
    if (location.kind === 'file') {
      const { paths } = this.#locations
      const path = join(location.path, inner)
      // The node's umask decides who may read it, as the engine may run under another account.
      const mode = entry.executable ? 0o777 : 0o666
      const writing = isFolder(entry) ? paths.makeFolder(path) : paths.write(path, content(signal), mode)
      return writing.catch(failedTo(`write ${path}`))
    }
    if (isFolder(entry)) return
    if (location.kind === 'web') {
      const { putFile } = await import('../../remote-data/web-upload.ts')
      const url = urlBelow(location.url, inner)
      // The task chose this name, and a server might take it for a step out of the prefix.
      await this.#locations.ofFile(url.href, 'write')
      return putFile(url, { sizeBytes, content }, signal)
    }
    const { S3Bucket } = await import('../../remote-data/s3-bucket.ts')
    const { putObject } = await import('../../remote-data/s3-upload.ts')
    const bucket = await getOrAdd(this.#buckets, location.bucket, () => S3Bucket.open(location.bucket))
    await putObject(bucket, { key: below(location.key, inner), sha256, sizeBytes, content, replaces: true }, signal)
  }
}

function below(top: string, inner: string): string {
  return top && inner ? `${top.replace(/\/$/, '')}/${inner}` : top + inner
}

function urlBelow(top: URL, inner: string): URL {
  const url = new URL(top)
  url.pathname = below(top.pathname, inner.split('/').map(encodeURIComponent).join('/'))
  return url
}

/** It throws before it ends, if the site's copy is damaged. */
async function* verified(
  blobs: BlobStore,
  { sha256, sizeBytes }: Blob,
  signal: AbortSignal,
): AsyncIterable<Uint8Array> {
  const hash = createHash('sha256')
  for await (const chunk of sizeBytes > 0 ? blobs.read(sha256) : []) {
    signal.throwIfAborted()
    hash.update(chunk)
    yield chunk
  }
  if (hash.digest('hex') !== sha256) throw new ActionError("the site's copy of it is damaged: run the task again")
}
