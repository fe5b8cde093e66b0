/**
 * Gets a job's remote files into its home's store, after which they are inputs like any other. The home downloads each
 * itself. Where it may not or cannot, the file comes to this machine and is uploaded.
 */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { shown } from '../../../../protocols/addresses.ts'
import { Sha256 } from '../../../../protocols/ids.ts'
import { allInputs } from '../../../../protocols/job-parts.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { isLoopback } from '../../../../protocols/loopback.ts'
import { counted, formatSize } from '../../../../protocols/units.ts'
import { InputError, orElse } from '../../../base/errors.ts'
import type { InputRequest } from '../../../documents/drafts/job-draft.ts'
import { sha256Of } from '../../../files/hash-file.ts'
import { Downloader, type RemoteFile } from '../../../remote-data/downloader.ts'
import { mapOrAbort } from '../../../remote-data/map-or-abort.ts'
import { type Client, RPC_ERROR, RpcError } from '../../client/index.ts'
import { withReconnect } from '../connect.ts'
import { interruptibly } from '../exit.ts'
import { note } from '../output.ts'
import { userCache } from '../user-cache.ts'
import type { Submission } from './prepare.ts'
import { placed } from './remote-inputs.ts'

/** The home may not read the address, cannot reach it, or is of a release that downloads nothing. */
const LEFT_TO_US: number[] = [RPC_ERROR.forbidden, RPC_ERROR.conflict, RPC_ERROR.methodNotFound]

interface Wanted extends RemoteFile {
  request: InputRequest
  sha256?: Sha256
}

/** Puts each file's hash into the spec, in place of its stand-in. */
export function bringToHome(client: Client, { spec, listed }: Submission): Promise<void> {
  return interruptibly('no job was submitted', async (interrupted) => {
    const files = new Map<Sha256, Wanted>()
    for (const { sha256, remote, request } of listed) if (sha256 && remote) files.set(sha256, { ...remote, request })
    for (const file of files.values()) file.sha256 = recall(file)
    // This also finds out whether the node answers, and whether the token may submit.
    const sha256s = [...files.values()].flatMap(({ sha256 }) => sha256 ?? [])
    const missing = new Set((await client.call('blob.missing', { sha256s })).missing)
    const wanted = [...files.values()].filter(({ sha256 }) => !sha256 || missing.has(sha256))
    if (wanted.length > 0) note(`downloading ${describeFiles(wanted)}`)

    const transfer = new Transfer(client)
    const bring = async (file: Wanted, signal: AbortSignal): Promise<void> => {
      file.sha256 = await transfer.bring(file, signal)
    }
    await mapOrAbort(wanted, LIMITS.downloadsAtOnce, interrupted, bring)
    for (const input of allInputs(spec)) input.sha256 = files.get(input.sha256)?.sha256 ?? input.sha256
  })
}

function describeFiles(files: RemoteFile[]): string {
  const bytes = formatSize(files.reduce((sum, { sizeBytes = 0 }) => sum + sizeBytes, 0))
  const isKnown = files.every(({ sizeBytes }) => sizeBytes !== undefined)
  return counted(files.length, 'remote file') + (isKnown ? ` (${bytes})` : '')
}

class Transfer {
  readonly #client: Client
  readonly #downloader = new Downloader()
  /** The servers for which the home has declined once. It is not asked again. */
  readonly #declined = new Set<string>()

  constructor(client: Client) {
    this.#client = client
  }

  async bring(file: Wanted, signal: AbortSignal): Promise<Sha256> {
    try {
      const url = await file.url()
      const sha256 = (await this.#askHome(file, url, signal)) ?? (await this.#relay(file, url, signal))
      remember(file, sha256)
      return sha256
    } catch (error) {
      throw placed(error, file.request)
    }
  }

  async #askHome({ name, sizeBytes, etag }: RemoteFile, url: URL, signal: AbortSignal): Promise<Sha256 | undefined> {
    // On another machine, loopback is another server.
    if (isLoopback(url.hostname) && !isLoopback(new URL(this.#client.url).hostname)) return undefined
    if (this.#declined.has(url.origin)) return undefined
    const fetch = () => this.#client.call('blob.fetch', { url: url.href, sizeBytes, etag }, { signal })
    try {
      return (await withReconnect(fetch, { signal })).sha256
    } catch (error) {
      if (!(error instanceof RpcError)) throw error
      const message = error.message.replace(shown(url), () => name)
      if (error.code === RPC_ERROR.invalidParams) throw new InputError(message)
      if (!LEFT_TO_US.includes(error.code)) throw error
      const why =
        error.code === RPC_ERROR.forbidden ? 'may not read it for you (data.urls)' : `cannot read it (${message})`
      if (!this.#declined.has(url.origin)) note(`${name} goes by way of this machine, as the home ${why}`)
      this.#declined.add(url.origin)
      return undefined
    }
  }

  /** The system's folder for temporary files is often in memory, so the file waits in the user's cache. */
  async #relay({ name, sizeBytes, etag }: RemoteFile, url: URL, signal: AbortSignal): Promise<Sha256> {
    mkdirSync(userCache('remote'), { recursive: true, mode: 0o700 })
    const folder = await mkdtemp(join(userCache('remote'), 'download-'))
    const path = join(folder, 'content')
    try {
      await this.#downloader.download({ url, name, sizeBytes, etag, signal }, (content) => writeFile(path, content))
      return (await this.#client.upload(path)).sha256
    } finally {
      await rm(folder, { recursive: true, force: true })
    }
  }
}

/** Only S3's ETags follow from the bytes. A web server's may stay the same through a change, so those are read anew. */
function memoryOf({ s3Server, name, etag, sizeBytes }: RemoteFile): string | undefined {
  if (!s3Server || !etag) return undefined
  const version = JSON.stringify([s3Server, name, etag.replaceAll('"', ''), sizeBytes])
  return join(userCache('remote'), sha256Of(version))
}

/** The hash that this version of the file had at an earlier submit. */
function recall(file: RemoteFile): Sha256 | undefined {
  const path = memoryOf(file)
  return path && orElse(undefined, () => Sha256.parse(readFileSync(path, 'utf8')))
}

function remember(file: RemoteFile, sha256: Sha256): void {
  const path = memoryOf(file)
  // An account with no home folder can still submit.
  orElse(undefined, () => {
    mkdirSync(userCache('remote'), { recursive: true, mode: 0o700 })
    if (path) writeFileSync(path, sha256)
  })
}
