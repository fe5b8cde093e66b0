/** The typed client of a node's JSON-RPC interface, and the package's only export. It loads neither zod nor libp2p. */
import type { Blob } from '../../../protocols/files.ts'
import type { Method, Params, Result } from '../../../protocols/rpc.ts'
import { LONGEST_TIMEOUT_MS } from '../../base/timeouts.ts'
import { endpointOfSite, tokenOfSite } from './site-access.ts'
import { Transport } from './transport.ts'

// Its own name would shadow the global Blob.
export type { Blob as StoredFile, OutputFile } from '../../../protocols/files.ts'
export type { JobSpec } from '../../../protocols/job-spec.ts'
/** A spec in any spelling that `job.submit` accepts. */
export type JobSpecInput = Params<'job.submit'>['spec']
export type { JobStatus, Method, Params, Result, State, TaskStatus } from '../../../protocols/rpc.ts'
export { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
export { UnreachableError } from './transport.ts'

/** On top of the time that a call asks the node to wait. It also outlasts the default of `job.wait`. */
const SILENCE_MS = 90_000

/** Every method throws UnreachableError when no node answers, and RpcError when the node refuses. */
export class Client {
  readonly #transport: Transport

  /** `ca` is the text of a PEM certificate to trust in place of the usual authorities: the node's own, or its issuer's. */
  constructor({ url, token, ca }: { url: string; token: string; ca?: string }) {
    this.#transport = new Transport(url, token, ca)
  }

  /** The client of the running node whose site's folder is `dir`, acting as its owner. */
  static fromFolder(dir: string): Client {
    return new Client({ ...endpointOfSite(dir), token: tokenOfSite(dir) })
  }

  get url(): string {
    return this.#transport.url
  }

  async call<M extends Method>(
    method: M,
    params: Params<M>,
    { signal }: { signal?: AbortSignal } = {},
  ): Promise<Result<M>> {
    const waitSeconds = waitsForDownload(method, params)
      ? Infinity
      : Number((params as { timeoutSeconds?: unknown } | undefined)?.timeoutSeconds) || 0
    const answer = await this.#transport.send({
      method: 'POST',
      path: '/rpc',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
      silenceMs: Math.min(SILENCE_MS + 1000 * Math.max(waitSeconds, 0), LONGEST_TIMEOUT_MS),
      signal,
    })
    return (await this.#transport.resultOf(answer)) as Result<M>
  }

  /** Stores a file at the node, for use as an input. Giving its `known` hash and size saves reading it twice. */
  async upload(file: string, known?: Blob): Promise<Blob> {
    const { upload } = await import('./blobs.ts')
    return upload(this.#transport, file, known)
  }

  /** As `upload`, for content that is in memory. */
  async uploadBytes(bytes: Uint8Array, known?: Blob): Promise<Blob> {
    const { uploadBytes } = await import('./blobs.ts')
    return uploadBytes(this.#transport, bytes, known)
  }

  /** Writes `toFile`, in a folder that exists, whole and checked by hash or not at all. */
  async download(sha256: string, toFile: string, { signal }: { signal?: AbortSignal } = {}): Promise<void> {
    const { download } = await import('./blobs.ts')
    await download(this.#transport, sha256, toFile, signal)
  }

  /** A file's content. If that does not match its hash, it throws in place of ending. */
  async *read(sha256: string, { signal }: { signal?: AbortSignal } = {}): AsyncGenerator<Uint8Array> {
    const { read } = await import('./blobs.ts')
    yield* read(this.#transport, sha256, `file ${sha256}`, signal)
  }
}

/** Such a call lasts as long as the download, and the node itself gives up on a source that stalls. */
function waitsForDownload(method: Method, params: unknown): boolean {
  if (method !== 'job.submit') return method === 'blob.fetch'
  const { spec } = (params ?? {}) as Partial<Params<'job.submit'>>
  return [spec, ...Object.values(spec?.steps ?? {})].some(
    (part) => Array.isArray(part?.inputs) && part.inputs.some((input) => typeof input === 'string'),
  )
}
