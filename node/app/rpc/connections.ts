/**
 * Bounds the server's connections. Refusing new ones at the limit would let callers with no token shut out everyone
 * else, so the one that has been of no use for longest makes room.
 */
import type { Socket } from 'node:net'

/** TLS wraps a socket in another, and only these show that the two are one connection. */
type Ends = Pick<Socket, 'localAddress' | 'remoteAddress' | 'remotePort'>

interface Connection {
  key: string
  socket: Socket
  requests: number
}

export class Connections {
  readonly #limit: number
  readonly #open = new Map<string, Connection>()
  /** Those with no user's request in progress, in the order in which they became idle. */
  readonly #idle = new Set<Connection>()

  constructor(limit: number) {
    this.#limit = limit
  }

  add(socket: Socket): void {
    const key = keyOf(socket)
    const connection = { key, socket, requests: 0 }
    this.#open.set(key, connection)
    this.#idle.add(connection)
    socket.once('close', () => this.#forget(connection))
    if (this.#open.size <= this.#limit) return
    const [oldest = connection] = this.#idle
    this.#forget(oldest)
    oldest.socket.destroy()
  }

  /** For a request with a good token. Its connection is kept until the returned function is called. */
  keep(socket: Ends): () => void {
    const key = keyOf(socket)
    const connection = this.#open.get(key)
    if (!connection) return () => {}
    connection.requests++
    this.#idle.delete(connection)
    return () => {
      if (--connection.requests === 0 && this.#open.get(key) === connection) this.#idle.add(connection)
    }
  }

  #forget(connection: Connection): void {
    if (this.#open.get(connection.key) === connection) this.#open.delete(connection.key)
    this.#idle.delete(connection)
  }
}

function keyOf({ localAddress, remoteAddress, remotePort }: Ends): string {
  return `${localAddress} ${remoteAddress} ${remotePort}`
}
