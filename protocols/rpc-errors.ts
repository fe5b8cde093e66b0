/** JSON-RPC errors. Free of zod, so that the client can afford to load it. */

export const RPC_ERROR = {
  parseError: -32700,
  invalidRequest: -32600,
  methodNotFound: -32601,
  invalidParams: -32602,
  internalError: -32603,
  /** Comes with HTTP status 401. */
  unauthorized: -32001,
  /** No such job, task or attempt. */
  notFound: -32002,
  /** The request is well formed, but not possible in the present state. */
  conflict: -32003,
  /** The disk is full, or the site's quota is used up. Nothing was changed. */
  storageFull: -32004,
  /** The token is good, but its user may not do this. */
  forbidden: -32005,
  /** The user is past a limit on calls. Nothing was changed, and the same call can succeed later. */
  busy: -32006,
} as const

/** An error that a node answers with. The message names the cause and the fix. */
export class RpcError extends Error {
  override name = 'RpcError'
  readonly code: number
  readonly data: unknown

  constructor(code: number, message: string, data?: unknown) {
    super(message)
    this.code = code
    this.data = data
  }
}
