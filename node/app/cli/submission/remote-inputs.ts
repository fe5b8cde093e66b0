/** Turns the addresses among a job's inputs into entries of its tree. Every source is asked for, and none is read. */
import pMap from 'p-map'
import { formatS3Address, isS3, parseS3Address, parseWebAddress, shown } from '../../../../protocols/addresses.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { EMPTY_SHA256, isInsidePath } from '../../../../protocols/tree.ts'
import { getOrAdd } from '../../../../src/model/collections/multimap.ts'
import { InputError } from '../../../base/errors.ts'
import { expandAddresses, standInHash, TOO_MANY } from '../../../remote-data/address-inputs.ts'
import { Downloader, type RemoteFile } from '../../../remote-data/downloader.ts'
import type { S3Bucket } from '../../../remote-data/s3-bucket.ts'
import { SourceError } from '../../../remote-data/source-errors.ts'
import { type ListedInput, namesAddress } from './input-listing.ts'
import type { InputRequest } from './spec-draft.ts'

const ASKED_AT_ONCE = 8

/** A file, or else an empty folder. `inner` is its path below the address that was written. */
interface Found {
  address: string
  inner: string
  file?: RemoteFile
}

export async function listRemoteInputs(requests: InputRequest[], spec: JobSpec): Promise<ListedInput[]> {
  const written = requests.map((request) => ({
    ...request,
    address: String(request.entry),
    place: request.place(),
    request,
  }))
  const finder = new Finder()
  const listed = await pMap(
    expandAddresses(written, spec),
    async ({ address, path, pattern, request: { request } }) => {
      const found = await finder.find(address).catch((error: unknown) => {
        throw placed(error, request)
      })
      return found.map(({ address, inner, file }): ListedInput => {
        const sha256 = file ? standInHash(address) : EMPTY_SHA256
        return { path: path + inner, sha256, pattern, request, remote: file }
      })
    },
    { concurrency: ASKED_AT_ONCE },
  ).finally(() => finder.stop())
  return listed.flat()
}

/** For a dry run, which reads no source: the spec with its addresses in place of their entries. */
export function withAddresses(spec: JobSpec, inputs: ListedInput[]): object {
  const listed = inputs.filter(({ request }) => namesAddress(request))
  const remote = new Set(listed.map(({ request, path }) => `${request.step}/${path}`))
  const requests = [...new Set(listed.map(({ request }) => request))]
  const rewritten = (part: Pick<JobSpec, 'inputs'>, step?: string): object => {
    const addresses = (isShared: boolean): string[] =>
      requests.flatMap((each) => (each.step === step && !!each.shared === isShared ? shown(String(each.entry)) : []))
    const files = part.inputs.filter(({ path }) => !remote.has(`${step}/${path}`))
    return {
      ...part,
      inputs: [...files, ...addresses(false)],
      ...(addresses(true).length > 0 && { shared: addresses(true) }),
    }
  }
  const steps = Object.entries(spec.steps ?? {}).map(([name, step]) => [name, rewritten(step, name)])
  return { ...rewritten(spec), ...(spec.steps && { steps: Object.fromEntries(steps) }) }
}

/** Adds to an error where its input was written. */
export function placed(error: unknown, request: InputRequest): unknown {
  return error instanceof InputError ? new InputError(`${request.place()}: ${error.message}`) : error
}

class Finder {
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
    const { S3Bucket } = await import('../../../remote-data/s3-bucket.ts')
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
