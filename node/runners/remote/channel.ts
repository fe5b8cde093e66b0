/** Checked JSON messages on one stream. It ends when the other side breaks the protocol or falls silent. */
import type { Stream } from '@libp2p/interface'
import type { z } from 'zod'
import { REMOTE_LIMITS } from '../../../protocols/remote-worker.ts'
import { errorMessage } from '../../base/errors.ts'
import { encodeFrame, parseFrame, readFrames } from '../../base/frames.ts'

export class Channel<In, Out> {
  readonly #stream: Stream
  readonly #schema: z.ZodType<In>
  readonly #maxBytes: number

  constructor(stream: Stream, schema: z.ZodType<In>, maxBytes: number) {
    this.#stream = stream
    this.#schema = schema
    this.#maxBytes = maxBytes
  }

  /** Dropped once the stream is over, which the reader of `messages` learns. */
  send(message: Out): void {
    this.#write(Buffer.from(JSON.stringify(message)))
  }

  async *messages(): AsyncGenerator<In, void> {
    const stream = this.#stream
    const beat = setInterval(() => this.#write(new Uint8Array()), REMOTE_LIMITS.beatMs)
    const silence = setTimeout(() => stream.abort(new Error('the other side fell silent')), REMOTE_LIMITS.silenceMs)
    stream.addEventListener('message', () => silence.refresh())
    try {
      for await (const frame of readFrames(stream, this.#maxBytes)) {
        if (frame.byteLength > 0) yield this.#schema.parse(parseFrame(frame.subarray()))
      }
    } finally {
      clearInterval(beat)
      clearTimeout(silence)
    }
  }

  async first(): Promise<In> {
    for await (const message of this.messages()) return message
    throw new Error('the other side hung up')
  }

  /** Sends what is queued, and then no more. */
  async close(): Promise<void> {
    await this.#stream.close({ signal: AbortSignal.timeout(REMOTE_LIMITS.beatMs) }).catch(() => {})
  }

  #write(bytes: Uint8Array): void {
    if (this.#stream.writeStatus !== 'writable') return
    try {
      this.#stream.send(encodeFrame(bytes))
    } catch (error) {
      this.#stream.abort(new Error(errorMessage(error)))
    }
  }
}
