/** What the JSON-RPC server asks of the node: one handler for each method, given parameters that are already checked. */
import type { CheckedParams, Method, Result } from '../../protocols/rpc.ts'

/** Whom a token belongs to. */
export interface Caller {
  user: string
}

export interface Call {
  caller: Caller
  /** Aborts when the client goes away or the server closes. */
  signal: AbortSignal
}

/** A handler refuses by throwing RpcError, StorageFullError, ActionError or InputError. */
export type Handler<M extends Method> = (params: CheckedParams<M>, call: Call) => Result<M> | Promise<Result<M>>

export type Handlers = { [M in Method]: Handler<M> }
