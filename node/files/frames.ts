/** The frames of FILES_PROTOCOL: a varint length, a line of JSON, and any bytes. */

import type { Stream } from '@libp2p/interface'
import { CHUNK_BYTES, type FileReply, type FileRequest } from '../../protocols/files.ts'
import { decode, encode, Uint8ArrayList } from '../base/libp2p.ts'

const NEWLINE = Buffer.from('\n')
const HEAD_BYTES = 4096
export const MAX_REQUEST_BYTES = HEAD_BYTES
export const MAX_REPLY_BYTES = HEAD_BYTES + CHUNK_BYTES

export interface Frame {
  head: unknown
  /** In the pieces in which it came: joining them would cost a large transfer much of its speed. */
  body: Uint8Array[]
}

export function sendFrame(stream: Stream, head: FileRequest | FileReply, body: Uint8Array[] = []): void {
  stream.send(encode.single(new Uint8ArrayList(Buffer.from(`${JSON.stringify(head)}\n`), ...body)))
}

/**
 * libp2p buffers without bound for a reader that lags, so the caller must take each frame at once.
 * `onBytes` hears of progress within a frame too.
 */
export async function* readFrames(stream: Stream, maxBytes: number, onBytes: () => void): AsyncIterable<Frame> {
  stream.addEventListener('message', onBytes)
  for await (const frame of decode(stream, { maxDataLength: maxBytes })) {
    const newline = frame.indexOf(NEWLINE)
    if (newline < 0) throw new Error('a frame has no head')
    const head = JSON.parse(new TextDecoder().decode(frame.subarray(0, newline)))
    yield { head, body: [...frame.sublist(newline + 1)] }
  }
}
