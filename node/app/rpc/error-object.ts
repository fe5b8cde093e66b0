/** What a caller is told of an error. The cause of an unexpected one goes only to the node's log. */

import type { Logger } from 'pino'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
import { ActionError, InputError } from '../../base/errors.ts'
import { StorageFullError } from '../../files/storage-errors.ts'
import { ForbiddenError, NotFoundError } from '../service/errors.ts'

export interface ErrorObject {
  code: number
  message: string
  data?: unknown
}

export function toErrorObject(error: unknown, log: Logger, call: string): ErrorObject {
  if (error instanceof RpcError) return { code: error.code, message: error.message, data: error.data }
  if (error instanceof NotFoundError) return { code: RPC_ERROR.notFound, message: error.message }
  if (error instanceof ForbiddenError) return { code: RPC_ERROR.forbidden, message: error.message }
  if (error instanceof StorageFullError) return { code: RPC_ERROR.storageFull, message: error.message }
  if (error instanceof ActionError) return { code: RPC_ERROR.conflict, message: error.message }
  if (error instanceof InputError) return { code: RPC_ERROR.invalidParams, message: error.message }
  log.error({ call, err: error }, 'a call failed unexpectedly')
  return { code: RPC_ERROR.internalError, message: `${call} failed inside the node: the node's log has the cause` }
}
