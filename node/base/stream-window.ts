/**
 * Yamux lets a stream have 256 KiB under way, and widens that slowly. Its setting for the first window must be the same
 * at both ends, and so can never change. A receiver may grant more at any time, but the library has no call for that.
 */
import type { Stream } from '@libp2p/interface'

/** More than a transfer ever asks for at once, so that its own limit is the only one that counts. */
const WINDOW_BYTES = 128 * 2 ** 20

/** Only for a reader that limits what it asks for, as what is under way holds up all else on the connection. */
export function widenWindow(stream: Stream): void {
  Object.assign(stream, { recvWindow: WINDOW_BYTES, maxStreamWindowSize: WINDOW_BYTES })
  // Resuming is what tells the sender.
  stream.pause()
  stream.resume()
}
