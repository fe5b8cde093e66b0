/** A user's calls to the node that served the page. */
import { createContext } from 'preact'
import { useContext } from 'preact/hooks'
import type { Method, Params, Result } from '../../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import type * as users from '../../../../protocols/users.ts'

/** Importing the value would bring zod into the page. */
export const OWNER: typeof users.OWNER = 'owner'

const SILENCE_MS = 30_000

/** What may become of a session's token. */
export interface TokenEvents {
  /** Called once, at the node's first answer. */
  onAccepted(): void
  onRefused(): void
  onSignOut(): void
}

/** It dispatches `change` after the user has changed something, so that every view asks again. */
export class Session extends EventTarget {
  readonly #token: string
  readonly #events: TokenEvents
  #isAccepted = false
  /** How many there have been. */
  changes = 0

  constructor(token: string, events: TokenEvents) {
    super()
    this.#token = token
    this.#events = events
  }

  signOut(): void {
    this.#events.onSignOut()
  }

  /** Throws RpcError if the node refuses, and any other error if it does not answer. */
  async call<M extends Method>(method: M, params: Params<M>, signal?: AbortSignal): Promise<Result<M>> {
    const { result, error } = await this.#send({ jsonrpc: '2.0', id: 1, method, params }, signal)
    if (error?.code === RPC_ERROR.unauthorized) this.#events.onRefused()
    if (error) throw new RpcError(error.code, error.message, error.data)
    if (!this.#isAccepted) this.#events.onAccepted()
    this.#isAccepted = true
    return result as Result<M>
  }

  async change<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
    try {
      return await this.call(method, params)
    } finally {
      this.changes++
      this.dispatchEvent(new Event('change'))
    }
  }

  /** As `fetch`, with the user's token. */
  request(path: string, init: RequestInit = {}): Promise<Response> {
    const headers = new Headers(init.headers)
    headers.set('authorization', `Bearer ${this.#token}`)
    return fetch(path, { ...init, headers })
  }

  async #send(request: object, signal?: AbortSignal): Promise<{ result?: unknown; error?: RpcError }> {
    // No token has other characters, and some could not be put in a header.
    if (!/^[!-~]+$/.test(this.#token)) return { error: new RpcError(RPC_ERROR.unauthorized, 'this is not a token') }
    const response = await this.request('rpc', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(request),
      signal: AbortSignal.any([AbortSignal.timeout(SILENCE_MS), ...(signal ? [signal] : [])]),
    })
    return response.json()
  }
}

export const SessionContext = createContext<Session | undefined>(undefined)

export function useSession(): Session {
  return useContext(SessionContext) as Session
}

export function describeFailure(error: unknown): string {
  return error instanceof RpcError ? error.message : 'The node did not answer. Try again.'
}
