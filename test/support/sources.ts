/** Servers of remote data, on loopback: a web server that does as a test says, and a real S3 server. */
import { once } from 'node:events'
import { mkdirSync } from 'node:fs'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { expect, vi } from 'vitest'
import { freePort } from '../../node/app/setup/free-port.ts'
import { PATIENCE_MS } from './patience.ts'
import { launch } from './processes.ts'

/** `count` is how often the path was asked for before. */
export type Handler = (request: IncomingMessage, response: ServerResponse, count: number) => void

export async function startWebServer() {
  const handlers = new Map<string, Handler>()
  const asked: IncomingMessage[] = []
  const pathOf = (request: IncomingMessage) => request.url.split('?')[0]
  const askedFor = (path: string) => asked.filter((request) => pathOf(request) === path)
  const server = createServer((request, response) => {
    const count = askedFor(pathOf(request)).length
    asked.push(request)
    const handle = handlers.get(pathOf(request))
    if (handle) handle(request, response, count)
    else response.writeHead(404).end()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  return {
    origin,
    askedFor,
    /** Returns the address. */
    serve(path: string, handler: Handler) {
      handlers.set(path, handler)
      return origin + path
    },
    stop() {
      server.close()
      server.closeAllConnections()
    },
  }
}

/** Serves `content`. After `upTo` bytes of an answer it hangs up, or else falls silent. */
export function file(
  content: Buffer | string,
  { etag = '"1"', ranges = true, upTo = Infinity, stalls = false } = {},
): Handler {
  const bytes = Buffer.from(content)
  return (request, response) => {
    const [, first, last] = (ranges && /^bytes=(\d+)-(\d*)$/.exec(request.headers.range ?? '')) || []
    if (Number(first) >= bytes.length)
      return response.writeHead(416, { 'content-range': `bytes */${bytes.length}` }).end()
    const [from, to] = [Number(first ?? 0), last ? Number(last) + 1 : bytes.length]
    response.writeHead(first ? 206 : 200, {
      'content-length': to - from,
      ...(etag && { etag }),
      ...(first && { 'content-range': `bytes ${from}-${to - 1}/${bytes.length}` }),
    })
    if (upTo >= to - from) return response.end(bytes.subarray(from, to))
    response.write(bytes.subarray(from, from + upTo), () => stalls || request.socket.end())
  }
}

export const redirect =
  (location: string): Handler =>
  (_, response) =>
    response.writeHead(302, { location }).end()

export const S3_KEYS = { accessKeyId: 'testkey', secretAccessKey: 'testsecret' }

export async function startS3Server(dir: string) {
  mkdirSync(dir, { recursive: true })
  const port = await freePort('127.0.0.1', { owner: dir })
  const server = launch([join(import.meta.dirname, '../../testnet/s3-server.sh'), dir, String(port)])
  const endpoint = `http://127.0.0.1:${port}`
  const isUp = async () => expect((await fetch(`${endpoint}/minio/health/cluster`)).status).toBe(200)
  await vi.waitFor(isUp, { timeout: PATIENCE_MS })
  return {
    endpoint,
    /** Under these, the SDK finds this server and nothing of the machine's own. */
    variables: {
      AWS_ENDPOINT_URL: endpoint,
      AWS_ENDPOINT_URL_S3: endpoint,
      AWS_ACCESS_KEY_ID: S3_KEYS.accessKeyId,
      AWS_SECRET_ACCESS_KEY: S3_KEYS.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_CONFIG_FILE: '/dev/null',
      AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
    },
    stop: () => server.end('SIGKILL'),
  }
}
