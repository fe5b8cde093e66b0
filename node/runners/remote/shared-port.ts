/**
 * The workers' port, which is all that a firewall need open. A connection that starts as an HTTP GET may have the
 * worker bundle. Any other is passed on to libp2p, which cannot share a port itself.
 */
import { once } from 'node:events'
import { createServer as createHttpServer } from 'node:http'
import { connect, createServer, type Socket } from 'node:net'
import { LIMITS } from '../../../protocols/limits.ts'
import { BUNDLE_PATH, REMOTE_LIMITS } from '../../../protocols/remote-worker.ts'
import type { Address } from '../../../protocols/site-config.ts'
import { formatAddress } from '../../base/addresses.ts'
import { ActionError, errorMessage } from '../../base/errors.ts'
import { workerBundle } from './bundle.ts'

const GET = 'G'.charCodeAt(0)

/** Resolves to a function that closes the port and every connection. */
export async function openSharedPort(address: Address, libp2pPort: number): Promise<() => void> {
  const http = createHttpServer(async (request, response) => {
    const body = request.url === BUNDLE_PATH ? (await workerBundle().catch(() => undefined))?.bytes : undefined
    response.writeHead(body ? 200 : 404, { connection: 'close', 'content-length': body?.length ?? 0 }).end(body)
  })
  const sockets = new Set<Socket>()
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket)
    socket.on('close', () => sockets.delete(socket))
    socket.on('error', () => {})
    socket.setTimeout(2 * REMOTE_LIMITS.silenceMs, () => socket.destroy())
    socket.once('data', (start: Buffer) => {
      socket.pause().unshift(start)
      if (start[0] === GET) http.emit('connection', socket)
      else relay(socket, libp2pPort)
      socket.resume()
    })
  })
  // Strangers can reach this port, and must not use up the node's descriptors.
  server.maxConnections = LIMITS.connections
  try {
    await once(server.listen(address), 'listening')
  } catch (error) {
    throw new ActionError(
      `cannot listen for workers on ${formatAddress(address)} (${errorMessage(error)}): change \`workers.listen\` in site.yaml`,
    )
  }
  return () => {
    server.close()
    for (const socket of sockets) socket.destroy()
  }
}

function relay(outer: Socket, port: number): void {
  const inner = connect({ host: '127.0.0.1', port, noDelay: true })
  inner.on('error', () => outer.destroy())
  outer.on('close', () => inner.destroySoon())
  outer.pipe(inner).pipe(outer)
}
