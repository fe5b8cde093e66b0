/**
 * Yamux lets a stream have 256 KiB under way, and widens that only where a round trip takes measurable time. On a fast
 * link, sender and receiver would then take turns. Its setting for the first window must be the same at both ends,
 * and so can never change. A receiver may grant more at any time, but the library has no call for that.
 */
import type { Stream } from '@libp2p/interface'

/** More than a transfer ever asks for at once, so that its own limit is the only one that counts. */
const WINDOW_BYTES = 16 * 2 ** 20

/** The sender learns of it once its first bytes have arrived. */
export function widenWindow(stream: Stream): void {
  if ('recvWindow' in stream) stream.recvWindow = WINDOW_BYTES
}
