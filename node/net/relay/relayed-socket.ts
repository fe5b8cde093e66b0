/** Wraps a stream to a relay as a socket, so that libp2p can make a connection of it. */
import type { AbortOptions, Stream } from '@libp2p/interface'
import type { SendResult } from '@libp2p/utils'
import type { Multiaddr } from '@multiformats/multiaddr'
import { AbstractMultiaddrConnection } from '../../base/libp2p.ts'
import { PAUSED_BYTES } from './splice.ts'

export class RelayedSocket extends AbstractMultiaddrConnection {
  readonly #stream: Stream

  constructor(stream: Stream, remoteAddr: Multiaddr) {
    super({ remoteAddr, direction: stream.direction, log: stream.log, maxReadBufferLength: PAUSED_BYTES })
    this.#stream = stream
    stream.maxReadBufferLength = PAUSED_BYTES
    stream.addEventListener('message', ({ data }) => this.onData(data))
    stream.addEventListener('drain', () => this.safeDispatchEvent('drain'))
    stream.addEventListener('close', ({ error }) => this.onTransportClosed(error))
    // A socket has no half-closed state. An abort says `end` too, just before its `close`.
    stream.addEventListener('end', () => void stream.close().catch((error) => stream.abort(error)))
  }

  sendData(data: Parameters<AbstractMultiaddrConnection['sendData']>[0]): SendResult {
    return { sentBytes: data.byteLength, canSendMore: this.#stream.send(data) }
  }

  sendClose(options?: AbortOptions): Promise<void> {
    return this.#stream.close(options)
  }

  sendReset(error: Error): void {
    this.#stream.abort(error)
  }

  sendPause(): void {
    this.#stream.pause()
  }

  sendResume(): void {
    this.#stream.resume()
  }
}
