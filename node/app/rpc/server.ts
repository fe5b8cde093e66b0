/**
 * The node's HTTP server: JSON-RPC at /rpc, files at /blobs/, and the dashboard at /.
 * Nothing of a request's body is read before its token is checked. No timeout cuts a call that is being answered.
 */

import { X509Certificate } from 'node:crypto'
import { lookup } from 'node:dns/promises'
import { setMaxListeners } from 'node:events'
import type { AddressInfo } from 'node:net'
import { Readable } from 'node:stream'
import { type FastifyInstance, type FastifyReply, type FastifyRequest, fastify } from 'fastify'
import { LIMITS } from '../../../protocols/limits.ts'
import { isLoopback } from '../../../protocols/loopback.ts'
import { RPC_ERROR } from '../../../protocols/rpc-errors.ts'
import type { Address } from '../../../protocols/site-config.ts'
import { formatSize } from '../../../protocols/units.ts'
import { formatAddress } from '../../base/addresses.ts'
import { ActionError, errorCode, errorMessage } from '../../base/errors.ts'
import { addDashboardRoutes } from '../dashboard/routes.ts'
import type { Call, Caller } from '../service/access.ts'
import { addBlobRoutes, type BlobRouteOptions } from './blob-routes.ts'
import { Connections } from './connections.ts'
import { answerRequest, type ErrorObject, errorResponse, type RpcMethods, toErrorObject } from './json-rpc.ts'
import { originRefusal } from './origin-check.ts'
import { readBody, whileDiscardingBody } from './request-body.ts'
import { Tickets } from './tickets.ts'
import { type Share, UserLimits } from './user-limits.ts'

declare module 'fastify' {
  interface FastifyContextConfig {
    /** The route needs no token. */
    isPublic?: boolean
    /** The token may also be the password of Basic authentication. No browser is ever asked for one. */
    takesBasic?: boolean
    /** For a route whose protocol has errors of its own. */
    errorBody?: (status: number, message: string) => object
  }
}

interface RpcServerOptions extends RpcMethods, BlobRouteOptions {
  address: Address
  /** As PEM. Without it the server listens only on loopback. */
  tls?: { cert: string; key: string }
  /** What a request may call this node, beside any address, localhost and the names in its certificate. */
  names?: string[]
  authenticate: (token: string) => Caller | undefined
  /** Further routes, behind the same checks. */
  addRoutes?: (app: FastifyInstance) => void
}

interface RpcServer {
  /** Dialable from this machine, and without a path. */
  url: string
  /** Aborts the calls in progress and drops their connections, so that clients ask again as after any restart. */
  close(): Promise<void>
  /** Drops the requests in progress whose token is no longer good. */
  dropRevoked(): void
}

const ROUTES = 'POST calls to /rpc, and PUT or GET files at /blobs/SHA256'

const HTTP_STATUS: Record<number, number> = {
  [RPC_ERROR.invalidParams]: 400,
  [RPC_ERROR.forbidden]: 403,
  [RPC_ERROR.notFound]: 404,
  [RPC_ERROR.conflict]: 409,
  [RPC_ERROR.busy]: 429,
  [RPC_ERROR.storageFull]: 507,
}

export async function startRpcServer(options: RpcServerOptions): Promise<RpcServer> {
  const { tls, names = [] } = options
  const app: FastifyInstance = fastify({
    https: tls ? { cert: tls.cert, key: tls.key } : null,
    forceCloseConnections: true,
    return503OnClosing: false,
    frameworkErrors: (_badUrl, request, reply) => {
      refuse(request, reply, 400, { code: RPC_ERROR.invalidParams, message: `the URL is malformed: ${ROUTES}` })
    },
  })
  const connections = new Connections(LIMITS.connections)
  app.server.on('connection', (socket) => connections.add(socket))
  const certificate = tls && new X509Certificate(tls.cert)
  const isOwnName = (name: string): boolean => names.includes(name) || certificate?.checkHost(name) !== undefined
  const limits = new UserLimits()
  const tickets = new Tickets()
  const open = new Set<{ token: string; drop(): void }>()

  // Routes read their own bodies, whatever the content type, and only then answer `Expect: 100-continue`.
  for (const method of ['POST', 'PUT']) app.addHttpMethod(method, { hasBody: false, overrideExisting: true })
  app.server.on('checkContinue', (request, response) => app.server.emit('request', request, response))

  app.decorateRequest('call', null)
  app.decorateRequest('share', null)
  app.addHook('onRequest', async (request, reply) => {
    const message = originRefusal(request.headers, isOwnName)
    if (message) return refuse(request, reply, 403, { code: RPC_ERROR.forbidden, message })
    if (request.routeOptions.config.isPublic) return undefined
    const token = tickets.redeem(request) ?? tokenOf(request)
    const caller = token === undefined ? undefined : options.authenticate(token)
    if (token === undefined || !caller) return refuseToken(request, reply, token)
    const share = limits.shareFor(caller.user)
    share.takeCalls(1)
    const call = new AbortController()
    // A batch's calls share the signal.
    setMaxListeners(0, call.signal)
    const held = {
      token,
      // The connection goes first, or an aborted call could still be answered as though it had run its course.
      drop(): void {
        request.raw.socket.destroy()
        call.abort()
      },
    }
    open.add(held)
    const letGo = connections.keep(request.raw.socket)
    onceOver(request, reply, () => {
      letGo()
      open.delete(held)
      share.giveBack()
      if (!reply.raw.writableFinished) call.abort()
    })
    request.setDecorator<Share>('share', share)
    request.setDecorator<Call>('call', { caller, signal: call.signal })
    return undefined
  })

  app.setErrorHandler((thrown, request, reply) => {
    if (request.getDecorator<Call | null>('call')?.signal.aborted) return void reply.raw.destroy()
    const error = toErrorObject(thrown, options.log, `${request.method} ${request.url}`)
    refuse(request, reply, HTTP_STATUS[error.code] ?? 500, error)
  })
  app.setNotFoundHandler((request, reply) => {
    const message = `there is nothing here: ${ROUTES}`
    if (!isForRpc(request)) return refuse(request, reply, 404, { code: RPC_ERROR.notFound, message })
    return refuse(request, reply.header('allow', 'POST'), 405, { code: RPC_ERROR.invalidRequest, message })
  })

  addRpcRoute(app, options)
  addBlobRoutes(app, options)
  tickets.addRoute(app, tokenOf)
  addDashboardRoutes(app)
  options.addRoutes?.(app)

  return {
    url: await listen(app, options),
    async close(): Promise<void> {
      app.server.closeAllConnections()
      for (const held of open) held.drop()
      await app.close()
    },
    dropRevoked(): void {
      for (const held of open) if (!options.authenticate(held.token)) held.drop()
    },
  }
}

/** A response that is still queued behind another never hears that its connection has closed. */
function onceOver({ raw: { socket } }: FastifyRequest, { raw: response }: FastifyReply, action: () => void): void {
  const over = (): void => {
    socket.off('close', over)
    response.off('close', over)
    action()
  }
  socket.setMaxListeners(0).on('close', over)
  response.on('close', over)
}

function addRpcRoute(app: FastifyInstance, methods: RpcMethods): void {
  app.post('/rpc', async (request, reply) => {
    const call = request.getDecorator<Call>('call')
    const share = request.getDecorator<Share>('share')
    const body = await readBody(request.raw, reply.raw, LIMITS.requestBytes, (bytes) => {
      call.signal.throwIfAborted()
      share.takeBytes(bytes)
    })
    if (!body) {
      const limit = formatSize(LIMITS.requestBytes)
      const message = `the request is larger than ${limit}: split it, and send files by PUT /blobs/SHA256`
      return refuse(request, reply, 413, { code: RPC_ERROR.invalidRequest, message })
    }
    call.signal.throwIfAborted()
    const response = await answerRequest(methods, body, call, (calls) => share.takeCalls(calls))
    return response === undefined ? reply.code(204).send() : reply.type('application/json').send(response)
  })
}

function tokenOf({ headers: { authorization = '' }, routeOptions }: FastifyRequest): string | undefined {
  const [, login] = (routeOptions.config.takesBasic && /^Basic +(\S+)$/i.exec(authorization)) || []
  if (login) return String(Buffer.from(login, 'base64')).replace(/^[^:]*:/, '')
  return /^Bearer +(\S+)$/i.exec(authorization)?.[1]
}

function refuseToken(request: FastifyRequest, reply: FastifyReply, token: string | undefined): FastifyReply {
  const cause =
    token === undefined ? 'the request has no token' : 'this site does not know that token, or it has expired'
  const message = `${cause}: send "Authorization: Bearer TOKEN". The owner's is in the file "token" in the site's folder`
  reply.header('www-authenticate', `Bearer realm="peerbatch"${token === undefined ? '' : ', error="invalid_token"'}`)
  return refuse(request, reply, 401, { code: RPC_ERROR.unauthorized, message })
}

function refuse(request: FastifyRequest, reply: FastifyReply, status: number, error: ErrorObject): FastifyReply {
  const answer = request.routeOptions.config?.errorBody?.(status, error.message) ?? { error }
  const body = Buffer.from(isForRpc(request) ? errorResponse(null, error) : JSON.stringify(answer))
  reply.code(status).type('application/json').header('content-length', body.length)
  return reply.send(request.raw.complete ? body : Readable.from(whileDiscardingBody(request.raw, body)))
}

function isForRpc(request: FastifyRequest): boolean {
  return request.url.split('?')[0] === '/rpc'
}

async function listen(app: FastifyInstance, { address: { host, port }, tls }: RpcServerOptions): Promise<string> {
  try {
    const { address } = await lookup(host)
    if (!tls && !isLoopback(address)) throw new Error('plain HTTP is for loopback only')
    // Given "localhost", fastify would start a second server, without the listeners of the first.
    await app.listen({ host: address, port })
  } catch (error) {
    const place = `cannot serve JSON-RPC on ${formatAddress({ host, port })}`
    throw new ActionError(
      errorCode(error) === 'EADDRINUSE'
        ? `${place}, as the port is in use: stop the program that has it, or change rpc.listen in site.yaml`
        : `${place} (${errorMessage(error)}): set rpc.listen in site.yaml to an address of this machine`,
      { cause: error },
    )
  }
  const bound = app.server.address() as AddressInfo
  const loopback: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '::1' }
  return `${tls ? 'https' : 'http'}://${formatAddress({ host: loopback[bound.address] ?? bound.address, port: bound.port })}`
}
