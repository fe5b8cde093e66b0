/**
 * Yamux lets a stream have 256 KiB under way, and widens that only where a round trip takes measurable time. On a fast
 * link, sender and receiver would then take turns. Its setting for the first window must be the same at both ends,
 * and so can never change. A receiver may grant more at any time, but the library has no call for that.
 */
import type { Stream } from '@libp2p/interface'

/** More than a transfer ever asks for at once, so that its own limit is the only one that counts. */
const WINDOW_BYTES = 16 * 2 ** 20

/** What is under way holds up all else on the connection, so a slow link keeps its narrow window. */
const FAST_LINK = { bytes: 4 * 2 ** 20, withinMs: 200 }

export function widenWindowIfFast(stream: Stream): void {
  let sample = { bytes: 0, sinceMs: performance.now() }
  stream.addEventListener('message', function measure({ data }) {
    sample.bytes += data.byteLength
    if (sample.bytes < FAST_LINK.bytes) return
    if (performance.now() - sample.sinceMs <= FAST_LINK.withinMs) {
      Object.assign(stream, { recvWindow: WINDOW_BYTES })
      stream.removeEventListener('message', measure)
    }
    sample = { bytes: 0, sinceMs: performance.now() }
  })
}
