/**
 * A TCP proxy on loopback that behaves like a long, thin link, and counts what crosses it.
 * Its connections share the rate in each direction. As in a router, only so much may wait for the wire; beyond that,
 * senders are no longer read, and their own socket buffers fill.
 */
import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net'

const LOOPBACK = '127.0.0.1'
/** How much may wait for the wire, as the time that it takes to send. */
const BUFFER_MS = 250
/** As TCP's largest window does, this bounds what one connection has under way. */
const WINDOW_BYTES = 64 * 2 ** 20
/** A thin link delivers this much of its time at once, and no less than a packet. */
const PIECE_MS = 2
const PACKET_BYTES = 1_500

export interface LinkConditions {
  /** Added to each round trip: half of it each way. */
  latencyMs?: number
  /** In each direction. Without it there is no limit. */
  bytesPerSecond?: number
}

/** One direction of the link. */
interface Wire {
  /** When all that it has been given will have left. */
  freeAtMs: number
  bytes: number
}

export class SlowLink {
  /** They may be changed at any time. */
  conditions: LinkConditions
  readonly #server: Server
  readonly #sockets = new Set<Socket>()
  readonly #toTarget: Wire = { freeAtMs: 0, bytes: 0 }
  readonly #fromTarget: Wire = { freeAtMs: 0, bytes: 0 }

  /** Port 0 picks a free one. */
  static async open(targetPort: number, conditions: LinkConditions, port = 0): Promise<SlowLink> {
    const link = new SlowLink(targetPort, conditions)
    await once(link.#server.listen(port, LOOPBACK), 'listening')
    return link
  }

  private constructor(targetPort: number, conditions: LinkConditions) {
    this.conditions = conditions
    this.#server = createServer({ allowHalfOpen: true, noDelay: true }, (caller) => {
      const target = connect({ port: targetPort, host: LOOPBACK, allowHalfOpen: true, noDelay: true })
      // TCP's own handshake takes a round trip.
      this.#carry(caller, target, this.#toTarget, this.conditions.latencyMs ?? 0)
      this.#carry(target, caller, this.#fromTarget, 0)
    })
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port
  }

  get bytesToTarget(): number {
    return this.#toTarget.bytes
  }

  get bytesFromTarget(): number {
    return this.#fromTarget.bytes
  }

  close(): void {
    this.#server.close()
    for (const socket of this.#sockets) socket.destroy()
  }

  #carry(from: Socket, to: Socket, wire: Wire, firstWaitMs: number): void {
    const openAtMs = performance.now() + firstWaitMs
    const underWay: { atMs: number; arrive(): void }[] = []
    let underWayBytes = 0
    let arrival: NodeJS.Timeout | undefined
    let room: NodeJS.Timeout | undefined

    const regulate = (): void => {
      clearTimeout(room)
      const excessMs = wire.freeAtMs - performance.now() - BUFFER_MS
      if (excessMs > 0) room = setTimeout(regulate, excessMs)
      if (excessMs > 0 || underWayBytes > WINDOW_BYTES || to.writableNeedDrain) from.pause()
      else from.resume()
    }
    const deliver = (): void => {
      clearTimeout(arrival)
      const nowMs = performance.now()
      const early = underWay.findIndex(({ atMs }) => atMs > nowMs)
      to.cork()
      for (const { arrive } of underWay.splice(0, early < 0 ? underWay.length : early)) arrive()
      to.uncork()
      if (underWay[0]) arrival = setTimeout(deliver, underWay[0].atMs - nowMs)
      regulate()
    }
    const send = (bytes: number, arrive: () => void): void => {
      const { latencyMs = 0, bytesPerSecond = Infinity } = this.conditions
      wire.freeAtMs = Math.max(wire.freeAtMs, performance.now()) + (1000 * bytes) / bytesPerSecond
      wire.bytes += bytes
      underWay.push({ atMs: Math.max(wire.freeAtMs, openAtMs) + latencyMs / 2, arrive })
    }

    from.on('data', (data: Buffer) => {
      const { bytesPerSecond = Infinity } = this.conditions
      const pieceBytes = Math.max(PACKET_BYTES, Math.floor((bytesPerSecond * PIECE_MS) / 1000))
      underWayBytes += data.length
      for (let at = 0; at < data.length; at += pieceBytes) {
        const piece = data.subarray(at, at + pieceBytes)
        send(piece.length, () => {
          underWayBytes -= piece.length
          if (to.writable) to.write(piece)
        })
      }
      deliver()
    })
    from.on('end', () => {
      send(0, () => to.end())
      deliver()
    })
    // A failed socket closes, and that is passed on.
    from.on('error', () => {})
    from.on('close', () => {
      this.#sockets.delete(from)
      send(0, () => to.destroySoon())
      deliver()
    })
    to.on('drain', regulate)
    this.#sockets.add(from)
  }
}
