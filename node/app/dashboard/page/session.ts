/** A user's calls to the node that served the page, and where the browser keeps their token. */
import { createContext } from 'preact'
import { useContext } from 'preact/hooks'
import type { Method, Params, Result } from '../../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import type * as users from '../../../../protocols/users.ts'
import { orElse } from '../../../base/errors.ts'

/** Importing the value would bring zod into the page. */
export const OWNER: typeof users.OWNER = 'owner'

const SILENCE_MS = 30_000
const UNKNOWN_TOKEN = 'This site does not know that token. It may be another site’s, or have been replaced.'

/** It dispatches `change` after the user has changed something, so that every view asks again. */
export class Session extends EventTarget {
  readonly #token: string
  readonly signOut: (why?: string) => void

  constructor(token: string, signOut: (why?: string) => void) {
    super()
    this.#token = token
    this.signOut = signOut
  }

  /** Throws RpcError if the node refuses, and any other error if it does not answer. */
  async call<M extends Method>(method: M, params: Params<M>, signal?: AbortSignal): Promise<Result<M>> {
    const { result, error } = await this.#send({ jsonrpc: '2.0', id: 1, method, params }, signal)
    if (error?.code === RPC_ERROR.unauthorized) this.signOut(UNKNOWN_TOKEN)
    if (error) throw new RpcError(error.code, error.message)
    return result as Result<M>
  }

  async change<M extends Method>(method: M, params: Params<M>): Promise<void> {
    try {
      await this.call(method, params)
    } finally {
      this.dispatchEvent(new Event('change'))
    }
  }

  async #send(request: object, signal?: AbortSignal): Promise<{ result?: unknown; error?: RpcError }> {
    // No token has other characters, and some could not be put in a header.
    if (!/^[!-~]+$/.test(this.#token)) return { error: new RpcError(RPC_ERROR.unauthorized, UNKNOWN_TOKEN) }
    const response = await fetch('rpc', {
      method: 'POST',
      headers: { authorization: `Bearer ${this.#token}`, 'content-type': 'application/json' },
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

/**
 * The token is never kept in a cookie, so no other page can make the browser send it. A browser that is set to store
 * nothing throws at each access, and its user then stays signed in until the page is loaded again.
 */
const KEY = 'peerbatch.token'

export function keptToken(): string | undefined {
  return orElse(undefined, () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY)) ?? undefined
}

/** Unless it is to last, it goes when the tab closes. */
export function keepToken(token: string, isLasting: boolean): void {
  orElse(undefined, () => (isLasting ? localStorage : sessionStorage).setItem(KEY, token))
}

export function forgetToken(): void {
  orElse(undefined, () => sessionStorage.removeItem(KEY))
  orElse(undefined, () => localStorage.removeItem(KEY))
}

/** Takes the token of a link like ../link.ts makes out of the address bar. */
export function takeLinkedToken(): string | undefined {
  const token = new URLSearchParams(location.hash.slice(1)).get('token')
  if (!token) return undefined
  history.replaceState(null, '', '#/jobs')
  keepToken(token, false)
  return token
}
