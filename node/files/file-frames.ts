/** The frames of FILES_PROTOCOL: each holds a line of JSON, and then any bytes. */

import type { Stream } from '@libp2p/interface'
import { CHUNK_BYTES, type FileReply, type FileRequest } from '../../protocols/files.ts'
import { encodeFrame, parseFrame, readFrames } from '../base/frames.ts'

const NEWLINE = Buffer.from('\n')
const HEAD_BYTES = 4096
export const MAX_REQUEST_BYTES = HEAD_BYTES
export const MAX_REPLY_BYTES = HEAD_BYTES + CHUNK_BYTES

export interface Frame {
  head: unknown
  /** In the pieces in which it came: joining them would cost a large transfer much of its speed. */
  body: Uint8Array[]
}

export function sendFileFrame(stream: Stream, head: FileRequest | FileReply, body: Uint8Array[] = []): void {
  stream.send(encodeFrame(Buffer.from(`${JSON.stringify(head)}\n`), ...body))
}

/** `onBytes` is called whenever bytes arrive, also in the middle of a frame. */
export async function* readFileFrames(stream: Stream, maxBytes: number, onBytes: () => void): AsyncIterable<Frame> {
  stream.addEventListener('message', onBytes)
  for await (const frame of readFrames(stream, maxBytes)) {
    const newline = frame.indexOf(NEWLINE)
    if (newline < 0) throw new Error('a frame has no head')
    yield { head: parseFrame(frame.subarray(0, newline)), body: [...frame.sublist(newline + 1)] }
  }
}
