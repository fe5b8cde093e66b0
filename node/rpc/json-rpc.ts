/** JSON-RPC 2.0, from a request's bytes to the response's text. No call's failure touches another in its batch. */
import type { Logger } from 'pino'
import { LIMITS } from '../../protocols/limits.ts'
import { METHODS, type Method } from '../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../protocols/rpc-errors.ts'
import { describeIssues } from '../documents/issues.ts'
import { errorMessage } from '../errors.ts'
import { type ErrorObject, toErrorObject } from './error-object.ts'
import type { Call, Handlers } from './handlers.ts'
import { openRpcDocument } from './open-rpc.ts'

type Id = string | number | null

interface Request {
  method: string
  params?: object
  /** A notification has none. */
  id?: Id
}

const EXAMPLE = '{"jsonrpc": "2.0", "id": 1, "method": "site.status"}'
/** Drops a byte order mark. */
const utf8 = new TextDecoder('utf-8', { fatal: true })

export function errorResponse(id: Id, error: ErrorObject): string {
  return JSON.stringify({ jsonrpc: '2.0', id, error })
}

export class JsonRpc {
  readonly #handlers: Handlers
  readonly #version: string
  readonly #log: Logger
  #document: object | undefined

  constructor({ handlers, version, log }: { handlers: Handlers; version: string; log: Logger }) {
    this.#handlers = handlers
    this.#version = version
    this.#log = log
  }

  /** Undefined when the body held only notifications. A batch's calls start in order and run side by side. */
  async answer(body: Uint8Array, call: Call): Promise<string | undefined> {
    let message: unknown
    try {
      message = JSON.parse(utf8.decode(body))
    } catch (error) {
      const text = `the body is not JSON in UTF-8 (${errorMessage(error)}): send a call such as ${EXAMPLE}`
      return errorResponse(null, { code: RPC_ERROR.parseError, message: text })
    }
    if (!Array.isArray(message)) return this.#answerOne(message, call)
    if (message.length === 0 || message.length > LIMITS.callsPerBatch) {
      return invalidRequest(null, `a batch holds 1 to ${LIMITS.callsPerBatch} calls, not ${message.length}`)
    }
    const answers = await Promise.all(message.map((request) => this.#answerOne(request, call)))
    const responses = answers.filter((answer) => answer !== undefined)
    return responses.length > 0 ? `[${responses.join(',')}]` : undefined
  }

  async #answerOne(message: unknown, call: Call): Promise<string | undefined> {
    if (!isObject(message)) return invalidRequest(null, `a call is an object, such as ${EXAMPLE}`)
    const request = readRequest(message)
    if (typeof request === 'string') return invalidRequest(isId(message.id) ? message.id : null, request)
    const { id, method } = request
    try {
      const result = (await this.#invoke(request, call)) ?? null
      return id === undefined ? undefined : JSON.stringify({ jsonrpc: '2.0', id, result })
    } catch (error) {
      // Nobody is left to answer, and a handler that gave up is no fault.
      if (call.signal.aborted) return undefined
      const described = toErrorObject(error, this.#log, method)
      return id === undefined ? undefined : errorResponse(id, described)
    }
  }

  #invoke({ method, params = {} }: Request, call: Call): unknown {
    if (method === 'rpc.discover') {
      this.#document ??= openRpcDocument(this.#version)
      return this.#document
    }
    if (!isMethod(method)) {
      const name = JSON.stringify(method.slice(0, LIMITS.nameLength))
      throw new RpcError(RPC_ERROR.methodNotFound, `there is no method ${name}: rpc.discover lists them`)
    }
    const schema = METHODS[method].params
    if (Array.isArray(params) && params.length > 0) {
      const fields = Object.keys(schema.shape).map((name) => `"${name}": ...`)
      throw new RpcError(RPC_ERROR.invalidParams, `parameters go by name: send "params": {${fields.join(', ')}}`)
    }
    // Many libraries spell "no parameters" as an empty list.
    const checked = schema.safeParse(Array.isArray(params) ? {} : params)
    if (!checked.success) throw new RpcError(RPC_ERROR.invalidParams, describeIssues(checked.error))
    // The compiler cannot see that the schema and the handler belong to the same method.
    return (this.#handlers[method] as (params: unknown, call: Call) => unknown)(checked.data, call)
  }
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
