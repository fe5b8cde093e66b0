/**
 * HTTP exchanges with one node, over Node's shared keep-alive agents. `fetch` takes too long to load for a quick
 * command, and gives up on a long `job.wait`.
 *
 * Every failure of the network becomes an UnreachableError. Other errors, such as a local disk's, pass unchanged.
 */
import { once } from 'node:events'
import type { ClientRequest, IncomingMessage } from 'node:http'
import { createRequire } from 'node:module'
import { text } from 'node:stream/consumers'
import { isLoopback } from '../../../protocols/loopback.ts'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
import { errorCode, errorMessage, InputError, orElse } from '../../base/errors.ts'

const CONNECT_MS = 10_000

// Importing these as ES modules would load all that they export lazily, which on Node 22 includes fetch's machinery.
const require = createRequire(import.meta.url)

export interface Exchange {
  method: 'GET' | 'POST' | 'PUT'
  path: string
  headers?: Record<string, string | number>
  body?: string | Uint8Array | AsyncIterable<Uint8Array>
  /** How long the node may stay silent before it counts as unreachable. */
  silenceMs: number
  signal?: AbortSignal
}

export interface Answer {
  status: number
  body: AsyncIterable<Uint8Array>
}

type Reply = { result?: unknown; error?: { code?: unknown; message?: unknown; data?: unknown } }

export class Transport {
  readonly url: string
  readonly #token: string
  readonly #ca: string | undefined
  #trust: object | undefined

  constructor(url: string, token: string, ca?: string) {
    const parsed = URL.canParse(url) ? new URL(url) : undefined
    if (parsed?.protocol !== 'http:' && parsed?.protocol !== 'https:') {
      throw new InputError(`"${url}" is not a node's URL: write it as in http://127.0.0.1:4711`)
    }
    if (parsed.protocol === 'http:' && !isLoopback(parsed.hostname)) {
      throw new InputError(`${parsed.origin} would get the token unencrypted: off loopback a node serves https://`)
    }
    this.#ca = parsed.protocol === 'https:' ? ca : undefined
    this.url = parsed.origin + parsed.pathname.replace(/(\/rpc)?\/*$/, '')
    this.#token = token.trim()
    if (!/^[!-~]+$/.test(this.#token)) {
      throw new InputError(
        `the token is empty or holds odd characters: copy it again. The owner's is the file "token" in the site's folder`,
      )
    }
  }

  /** The caller must read the answer's body to its end, or break off reading it. */
  async send({ method, path, headers, body, silenceMs, signal }: Exchange): Promise<Answer> {
    if (this.#ca !== undefined) this.#trust ??= (await import('./trust.ts')).trusting(this.#ca)
    const http: typeof import('node:http') = require(this.url.startsWith('https:') ? 'node:https' : 'node:http')
    const request = http.request(this.url + path, {
      ...this.#trust,
      method,
      headers: { ...headers, authorization: `Bearer ${this.#token}` },
      timeout: CONNECT_MS,
      signal,
    })
    let connected = false
    const failure = (error: unknown): unknown => (signal?.aborted ? signal.reason : this.#unreachable(error, connected))
    request.on('socket', (socket) => {
      const onConnect = (): void => {
        connected = true
        socket.setTimeout(silenceMs)
      }
      if (socket.connecting) socket.once('encrypted' in socket ? 'secureConnect' : 'connect', onConnect)
      else onConnect()
    })
    request.on('timeout', () => request.destroy(new Error('no answer in time')))
    return new Promise((resolve, reject) => {
      request.on('error', (error) => reject(failure(error)))
      request.on('response', (response) => {
        resolve({ status: response.statusCode ?? 0, body: bodyOf(request, response, failure) })
      })
      write(request, body).catch((error) => {
        reject(error)
        request.destroy()
      })
    })
  }

  /** The `result` of a JSON answer. Its `error`, or anything else in its place, is thrown. */
  async resultOf(answer: Answer): Promise<unknown> {
    const body = await text(answer.body)
    const { result, error } = orElse<Reply>({}, () => JSON.parse(body) ?? {})
    if (answer.status === 401) {
      throw new RpcError(
        RPC_ERROR.unauthorized,
        `the node at ${this.url} refused the token: it is unknown or has expired, so ask the site's owner for a new one. Theirs is the file "token" in the site's folder`,
      )
    }
    if (typeof error?.code === 'number') throw new RpcError(error.code, String(error.message), error.data)
    if (result !== undefined) return result
    throw new UnreachableError(
      `what answers at ${this.url} (HTTP ${answer.status}) is not a peerbatch node: check the URL against node.json in the site's folder`,
      { maybeDelivered: answer.status >= 500 },
    )
  }

  #unreachable(cause: unknown, connected: boolean): UnreachableError {
    const why = errorCode(cause) ?? errorMessage(cause)
    if (/CERT|UNABLE_TO_(GET|VERIFY)/.test(why)) {
      const fix = "give --ca, or set PEERBATCH_CA, to a copy of rpc.crt from the site's folder"
      return new UnreachableError(`cannot trust the certificate of ${this.url} (${why}): ${fix}`, { cause })
    }
    const message = connected
      ? `lost the connection to the node at ${this.url} (${why}): check that \`peerbatch start\` still runs, and try again`
      : `cannot reach a node at ${this.url} (${why}): start it with \`peerbatch start --dir DIR\`, or check the URL`
    return new UnreachableError(message, { maybeDelivered: connected, cause })
  }
}

/** Rejects only when the body's source fails: the request reports its own errors. */
async function write(request: ClientRequest, body: Exchange['body']): Promise<void> {
  if (typeof body !== 'object' || body instanceof Uint8Array) return void request.end(body)
  const closed = new AbortController()
  request.once('close', () => closed.abort())
  for await (const chunk of body) {
    if (!request.write(chunk)) await once(request, 'drain', { signal: closed.signal }).catch(() => closed.abort())
    if (closed.signal.aborted) return
  }
  request.end()
}

async function* bodyOf(
  request: ClientRequest,
  response: IncomingMessage,
  failure: (error: unknown) => unknown,
): AsyncGenerator<Buffer> {
  try {
    yield* response
  } catch (error) {
    throw failure(error)
  } finally {
    // A node may answer an upload before its end, as when its disk is full.
    if (!request.writableEnded) request.destroy()
  }
}

/** No node answered. The message names the address and the fix. */
export class UnreachableError extends Error {
  override name = 'UnreachableError'
  /** Whether a connection was made, so that the node may have acted on the request. */
  readonly maybeDelivered: boolean

  constructor(message: string, { maybeDelivered = false, cause }: { maybeDelivered?: boolean; cause?: unknown } = {}) {
    super(message, { cause })
    this.maybeDelivered = maybeDelivered
  }
}
