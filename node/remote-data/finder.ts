/** Finds the files that an address stands for, without reading them. In S3 those may be all under a prefix. */
import { formatS3Address, isS3, parseS3Address, parseWebAddress, shown } from '../../protocols/addresses.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { isInsidePath } from '../../protocols/tree.ts'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import { InputError } from '../base/errors.ts'
import { TOO_MANY } from './address-inputs.ts'
import { Downloader, type RemoteFile } from './downloader.ts'
import type { S3Bucket } from './s3-bucket.ts'
import { SourceError } from './source-errors.ts'

/** A file, or else an empty folder. `inner` is its path below the address that was written. */
interface Found {
  address: string
  inner: string
  file?: RemoteFile
}

export class Finder {
  readonly #downloader = new Downloader()
  readonly #over = new AbortController()
  readonly #buckets = new Map<string, Promise<S3Bucket>>()
  readonly #found = new Map<string, Promise<Found[]>>()
  #listedCount = 0

  find(address: string): Promise<Found[]> {
    return getOrAdd(this.#found, address, async () =>
      isS3(address) ? this.#findInS3(address) : [await this.#describe(address, async () => parseWebAddress(address))],
    )
  }

  stop(): void {
    this.#over.abort()
  }

  async #describe(address: string, url: RemoteFile['url'], s3Server?: string): Promise<Found> {
    const name = s3Server ? address : shown(address)
    const version = await this.#downloader.describe({ url: await url(), name, signal: this.#over.signal })
    return { address, inner: '', file: { name, url, s3Server, ...version } }
  }

  /** A key that names no object may still name a folder. */
  async #findInS3(address: string): Promise<Found[]> {
    const { bucket: name, key } = parseS3Address(address)
    const { S3Bucket } = await import('./s3-bucket.ts')
    const bucket = await getOrAdd(this.#buckets, name, () => S3Bucket.open(name))
    const isPrefix = key === '' || key.endsWith('/')
    try {
      if (!isPrefix) return [await this.#describe(address, () => bucket.presign(key), await bucket.server())]
    } catch (error) {
      if (!(error instanceof SourceError && error.kind === 'missing')) throw error
      const found = await this.#list(bucket, `${key}/`).catch((cause: unknown) => {
        throw this.#listedCount > 0 ? cause : error
      })
      if (found.length > 0) return found
      throw /[*?]/.test(key) ? new InputError(`${error.message}. A glob is not expanded: name its folder`) : error
    }
    const found = await this.#list(bucket, key)
    if (found.length === 0) throw new InputError(`there is no object under ${shown(address)}: check the prefix`)
    return found
  }

  async #list(bucket: S3Bucket, prefix: string): Promise<Found[]> {
    const found: Found[] = []
    for await (const { key, ...version } of bucket.list(prefix)) {
      this.#over.signal.throwIfAborted()
      if (++this.#listedCount > LIMITS.inputFilesPerJob) throw new InputError(TOO_MANY)
      const address = formatS3Address({ bucket: bucket.name, key })
      const inner = `/${key.slice(prefix.length)}`
      const isFolder = key.endsWith('/') && !version.sizeBytes
      if (!isInsidePath(`top${isFolder ? inner.slice(0, -1) : inner}`)) {
        throw new InputError(`${address} has a name that no file can have: rename it, or list the other objects`)
      }
      const file = { name: address, url: () => bucket.presign(key), s3Server: await bucket.server(), ...version }
      found.push({ address, inner, file: isFolder ? undefined : file })
    }
    return found
  }
}
