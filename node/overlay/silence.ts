/**
 * Notices a frozen peer. Yamux pings every other beat, and any byte at all counts as life, so a ping stuck behind a large
 * transfer ends nothing. Silence is counted in this process's own beats, so its own stall counts as only one.
 */
import type { MessageStream } from '@libp2p/interface'

export const BEAT_MS = 5_000
export const PING_EVERY_MS = 2 * BEAT_MS
const SILENT_BEATS = 6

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
