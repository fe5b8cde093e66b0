/** A JSON-RPC server on a free loopback port, with the handlers that a test gives it. */
import { once } from 'node:events'
import { type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http'
import { json } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import type { Handlers } from '../../../../node/app/rpc/json-rpc.ts'
import { startRpcServer } from '../../../../node/app/rpc/server.ts'
import { newStore, recordingLog } from '../../files/stores.ts'

export const authorization = 'Bearer good'

export async function serve(
  handlers: object = {},
  { quotaBytes = 2 ** 30, host = '127.0.0.1', port = 0, ...options } = {},
) {
  const { blobs, dir } = await newStore(quotaBytes)
  const { log, lines } = recordingLog()
  const uploaded = new Map<string, string>()
  const server = await startRpcServer({
    ...options,
    address: { host, port },
    log,
    blobs,
    authenticate: (token) => (token === 'good' ? { user: 'ada' } : undefined),
    handlers: handlers as Handlers,
    onUploaded: ({ user }, { sha256 }) => uploaded.set(sha256, user),
    mayDownload: ({ user }, sha256) => uploaded.get(sha256) === user,
  })
  onTestFinished(() => server.close())

  const send = (path: string, init: RequestInit = {}) =>
    fetch(server.url + path, { ...init, headers: { authorization, ...init.headers } })
  const post = (body: string | Buffer, init?: RequestInit) => send('/rpc', { method: 'POST', body, ...init })
  const call = async (method: string, params?: unknown, init?: RequestInit) =>
    (await post(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }), init)).json()

  /** Sends only the headers, and leaves the body to the test. */
  function begin(method: string, path: string, headers: OutgoingHttpHeaders) {
    const sending = request(server.url + path, { method, headers: { authorization, ...headers } })
    sending.on('error', () => {}).flushHeaders()
    onTestFinished(() => void sending.destroy())
    const answer = async () => {
      const [response] = (await once(sending, 'response')) as [IncomingMessage]
      return { status: response.statusCode, body: await json(response) }
    }
    return { sending, answer }
  }
  return { ...server, blobs, dir, lines, uploaded, send, post, call, begin }
}
