/** What the JSON-RPC server asks of the node: one handler for each method, given parameters that are already checked. */
import type { CheckedParams, Method, Result } from '../../../protocols/rpc.ts'

/** Whom a token belongs to. */
export interface Caller {
  user: string
  readOnly?: boolean
}

export interface Call {
  caller: Caller
  /** Aborts when the client goes away or the server closes. */
  signal: AbortSignal
}

/** A handler refuses by throwing RpcError, StorageFullError, ActionError or InputError. */
export type Handler<M extends Method> = (params: CheckedParams<M>, call: Call) => Result<M> | Promise<Result<M>>

export type Handlers = { [M in Method]: Handler<M> }

/** A handler of any method, for what treats them all alike. */
type AnyHandler = (params: object, call: Call) => unknown

export function wrapHandlers(handlers: Handlers, wrap: (method: Method, handler: AnyHandler) => AnyHandler): Handlers {
  const entries = Object.entries(handlers) as [Method, AnyHandler][]
  return Object.fromEntries(entries.map(([method, handler]) => [method, wrap(method, handler)])) as Handlers
}
