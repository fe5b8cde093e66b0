/**
 * Notices a frozen peer. The end that dialled pings every other beat, and the other answers. Any byte counts as a sign
 * of life, so a ping stuck behind a large transfer ends nothing. Silence is counted in this process's own beats, so its
 * own stall counts as only one.
 */
import type { MessageStream, StreamMuxerFactory } from '@libp2p/interface'
import { yamux } from '../../base/libp2p.ts'

export const BEAT_MS = 5_000
/** The end that was dialled pings only to learn the round trip. */
const PING_EVERY_MS = { outbound: 2 * BEAT_MS, inbound: 600_000 }
const SILENT_BEATS = 6

export function pingingMuxer(): StreamMuxerFactory {
  return {
    protocol: yamux()().protocol,
    createStreamMuxer: (socket) =>
      yamux({ keepAliveInterval: PING_EVERY_MS[socket.direction] })().createStreamMuxer(socket),
  }
}

export function abortWhenSilent(socket: MessageStream): void {
  let beats = 0
  const timer = setInterval(() => {
    if (++beats > SILENT_BEATS) socket.abort(new Error('the peer fell silent'))
  }, BEAT_MS).unref()
  socket.addEventListener('message', () => {
    beats = 0
  })
  socket.addEventListener('close', () => clearInterval(timer), { once: true })
}
