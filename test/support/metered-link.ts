/** A TCP forwarder on loopback that counts what its target sends, and can hold that back. */
import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { onTestFinished } from 'vitest'

export async function meteredLink(targetPort: number, ownPort = 0) {
  const sockets = new Set<Socket>()
  const link = {
    port: ownPort,
    sentBytes: 0,
    /** Whatever comes once this much was sent is lost. */
    limitBytes: Infinity,
    closedConnections: 0,
    cut() {
      for (const socket of sockets) socket.destroy()
    },
  }
  const server = createServer((caller) => {
    const target = connect(targetPort, '127.0.0.1')
    caller.pipe(target)
    target.on('data', (bytes) => {
      if (link.sentBytes >= link.limitBytes) return
      link.sentBytes += bytes.length
      caller.write(bytes)
    })
    caller.on('close', () => link.closedConnections++)
    for (const [socket, other] of [
      [caller, target],
      [target, caller],
    ] as const) {
      sockets.add(socket.setNoDelay())
      socket.on('error', () => {})
      socket.on('close', () => {
        sockets.delete(socket)
        other.destroy()
      })
    }
  })
  await once(server.listen(ownPort, '127.0.0.1'), 'listening')
  link.port = (server.address() as AddressInfo).port
  onTestFinished(() => {
    server.close()
    link.cut()
  })
  return link
}
