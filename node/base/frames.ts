/**
 * Frames on a stream from another machine: a varint length, and then that many bytes. Peers' links, the handshake,
 * file transfers and workers' channels are all read here, so the same limits hold for each of them.
 */
import type { MessageStream } from '@libp2p/interface'
import { errorCode } from './errors.ts'
import { countValues } from './json-limits.ts'
import { decode, encode, lpStream, Uint8ArrayList } from './libp2p.ts'

/** The decoder's codes for a length beyond the limit. */
const TOO_LONG = ['ERR_MSG_DATA_TOO_LONG', 'ERR_MSG_LENGTH_TOO_LONG']
const utf8 = new TextDecoder()

/** The sender passed a limit. The message is written to follow the sender's name. */
export class FrameLimitError extends Error {}

/** The pieces are not copied. */
export function encodeFrame(...pieces: Uint8Array[]): Uint8ArrayList {
  return encode.single(new Uint8ArrayList(...pieces), { maxDataLength: Number.POSITIVE_INFINITY })
}

/** libp2p buffers without bound for a reader that lags, so the caller must take each frame at once. */
export async function* readFrames(
  source: AsyncIterable<Uint8Array | Uint8ArrayList>,
  maxBytes: number,
): AsyncGenerator<Uint8ArrayList, void> {
  try {
    yield* decode(source, { maxDataLength: maxBytes })
  } catch (error) {
    throw TOO_LONG.includes(errorCode(error) ?? '') ? new FrameLimitError('sent a frame that is too large') : error
  }
}

/** Reads and writes one frame at a time. `unwrap` leaves the bytes that follow on the stream, for its next reader. */
export function leadingFrames(stream: MessageStream, maxBytes: number): ReturnType<typeof lpStream> {
  return lpStream(stream, { maxDataLength: maxBytes, maxBufferSize: 2 * maxBytes })
}

/** Throws `FrameLimitError` for JSON that would cost too much to check, and `SyntaxError` for what is not JSON. */
export function parseFrame(json: Uint8Array): unknown {
  if (typeof countValues(json) === 'string') {
    throw new FrameLimitError('sent a frame that is nested too deeply, or holds too many values')
  }
  return JSON.parse(utf8.decode(json))
}
