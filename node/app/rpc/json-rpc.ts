/** JSON-RPC 2.0, from a request's bytes to the response's text. Within the limits, no call's failure touches another. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Logger } from 'pino'
import { LIMITS } from '../../../protocols/limits.ts'
import { type CheckedParams, METHODS, type Method, type Result } from '../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
import { formatSize } from '../../../protocols/units.ts'
import { ActionError, errorMessage, InputError } from '../../base/errors.ts'
import { countValues } from '../../base/json-limits.ts'
import { StorageFullError } from '../../files/storage-errors.ts'
import type { Call, Operation } from '../service/access.ts'
import { ForbiddenError, NotFoundError } from '../service/errors.ts'
import { openRpcDocument } from './open-rpc.ts'
import { checkParameters } from './parameters.ts'

/** One for each method. Its parameters have already been checked. */
export type Handlers = { [M in Method]: Operation<CheckedParams<M>, Result<M>> }

export interface RpcMethods {
  handlers: Handlers
  log: Logger
}

type Id = string | number | null

interface Request {
  method: string
  params?: object
  /** A notification has none. */
  id?: Id
}

/** What the calls of one request share. */
interface Exchange extends RpcMethods {
  call: Call
  isLarge: boolean
  answeredLength: number
  /** Of the parameters that were found faulty. */
  faultyLength: number
}

const EXAMPLE = '{"jsonrpc": "2.0", "id": 1, "method": "site.status"}'
/** A request with more values counts as large. */
const FULLY_CHECKED_VALUES = 1_000
/** How long a batch may keep the node from its other work. */
const TURN_MS = 20
/** A longer answer is to a query, so dropping it hides no change. */
const SHORT_ANSWER_LENGTH = 16_384
/** Drops a byte order mark. */
const utf8 = new TextDecoder('utf-8', { fatal: true })

export function errorResponse(id: Id, error: ErrorObject): string {
  return JSON.stringify({ jsonrpc: '2.0', id, error })
}

/**
 * Undefined when the body held only notifications. A batch's calls start in order and run side by side.
 * `admit` is told how many more than one there are, and may refuse them all by throwing.
 */
export async function answerRequest(
  { handlers, log }: RpcMethods,
  body: Uint8Array,
  call: Call,
  admit: (calls: number) => void,
): Promise<string | undefined> {
  const values = countValues(body)
  if (typeof values === 'string') return invalidRequest(null, values)
  const exchange = { handlers, log, call, isLarge: values > FULLY_CHECKED_VALUES, answeredLength: 0, faultyLength: 0 }
  let message: unknown
  try {
    message = JSON.parse(utf8.decode(body))
  } catch (error) {
    const text = `the body is not JSON in UTF-8 (${errorMessage(error)}): send a call such as ${EXAMPLE}`
    return errorResponse(null, { code: RPC_ERROR.parseError, message: text })
  }
  if (!Array.isArray(message)) return answerCall(message, exchange)
  if (message.length === 0 || message.length > LIMITS.callsPerBatch) {
    return invalidRequest(null, `a batch holds 1 to ${LIMITS.callsPerBatch} calls, not ${message.length}`)
  }
  admit(message.length - 1)
  const answers: Promise<string | undefined>[] = []
  let turnEndsMs = performance.now() + TURN_MS
  for (const request of message) {
    if (call.signal.aborted) break
    answers.push(answerCall(request, exchange))
    if (performance.now() < turnEndsMs) continue
    await nextTurn()
    turnEndsMs = performance.now() + TURN_MS
  }
  const responses = (await Promise.all(answers)).filter((answer) => answer !== undefined)
  return responses.length > 0 ? `[${responses.join(',')}]` : undefined
}

async function answerCall(message: unknown, exchange: Exchange): Promise<string | undefined> {
  if (!isObject(message)) return invalidRequest(null, `a call is an object, such as ${EXAMPLE}`)
  const request = readRequest(message)
  if (typeof request === 'string') return invalidRequest(isId(message.id) ? message.id : null, request)
  const { id, method } = request
  try {
    assertRoomToAnswer(exchange)
    const result = (await invoke(request, exchange)) ?? null
    if (id === undefined) return undefined
    const answer = JSON.stringify({ jsonrpc: '2.0', id, result })
    if (answer.length > SHORT_ANSWER_LENGTH) assertRoomToAnswer(exchange)
    exchange.answeredLength += answer.length
    return answer
  } catch (error) {
    // Nobody is left to answer, and a handler that gave up is no fault.
    if (exchange.call.signal.aborted) return undefined
    const described = toErrorObject(error, exchange.log, method)
    return id === undefined ? undefined : errorResponse(id, described)
  }
}

function invoke({ method, params = {} }: Request, exchange: Exchange): unknown {
  if (method === 'rpc.discover') return openRpcDocument()
  if (!isMethod(method)) {
    const name = JSON.stringify(method.slice(0, LIMITS.nameLength))
    throw new RpcError(RPC_ERROR.methodNotFound, `there is no method ${name}: rpc.discover lists them`)
  }
  const checked = check(method, params, exchange)
  // The compiler cannot see that the schema and the handler belong to the same method.
  return (exchange.handlers[method] as (params: unknown, call: Call) => unknown)(checked, exchange.call)
}

/** To describe a fault costs far more than to send one, so a batch may hold only so many. */
function check(method: Method, params: object, exchange: Exchange): unknown {
  if (exchange.faultyLength > LIMITS.faultyBytes) {
    const limit = formatSize(LIMITS.faultyBytes)
    throw new RpcError(RPC_ERROR.busy, `the faulty calls of this batch have passed ${limit}: send this call in another`)
  }
  try {
    return checkParameters(METHODS[method].params, params, exchange.isLarge)
  } catch (error) {
    exchange.faultyLength += JSON.stringify(params).length
    throw error
  }
}

function assertRoomToAnswer({ answeredLength }: Exchange): void {
  if (answeredLength <= LIMITS.answerBytes) return
  const limit = formatSize(LIMITS.answerBytes)
  throw new RpcError(RPC_ERROR.busy, `the answers to this batch have passed ${limit}: send this call in another`)
}

/** The request, or what is wrong with it. */
function readRequest({ jsonrpc, method, params, id }: Record<string, unknown>): Request | string {
  if (jsonrpc !== '2.0') return 'a call needs "jsonrpc": "2.0"'
  if (typeof method !== 'string') return 'a call needs a "method", as a string'
  if (id !== undefined && !isId(id)) return '"id" must be a string, a number or null'
  if (params === null || (params !== undefined && typeof params !== 'object')) {
    return '"params" must be an object, or left out'
  }
  return { method, params, id }
}

function invalidRequest(id: Id, message: string): string {
  return errorResponse(id, { code: RPC_ERROR.invalidRequest, message })
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

function isId(value: unknown): value is Id {
  return value === null || typeof value === 'string' || Number.isFinite(value)
}

function isMethod(name: string): name is Method {
  return Object.hasOwn(METHODS, name)
}

export interface ErrorObject {
  code: number
  message: string
  data?: unknown
}

/** What a caller is told of an error. The cause of an unexpected one goes only to the node's log. */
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
