/** Reads the start of a stream, and leaves the rest for whoever reads next. */
import { addAbortListener } from 'node:events'
import type { MessageStream, StreamMessageEvent } from '@libp2p/interface'
import type { z } from 'zod'
import { type Arrival, RELAY_LIMITS, type RelayAnswer, type RelayRequest } from '../../../protocols/relay.ts'
import { parseFrame } from '../../base/frames.ts'

export function sendHead(stream: MessageStream, head: RelayRequest | RelayAnswer | Arrival): void {
  stream.send(Buffer.from(`${JSON.stringify(head)}\n`))
}

export async function readHead<T>(stream: MessageStream, schema: z.ZodType<T>, signal?: AbortSignal): Promise<T> {
  return schema.parse(parseFrame(await readThrough(stream, '\n', signal)))
}

/** The first line of an HTTP request or response. Its headers are skipped. */
export async function readHttpLine(stream: MessageStream, signal?: AbortSignal): Promise<string> {
  const head = String(await readThrough(stream, '\r\n\r\n', signal))
  return head.slice(0, head.indexOf('\r\n'))
}

/** Takes nothing from the stream. */
export function startsWith(stream: MessageStream, letter: string, signal: AbortSignal): Promise<boolean> {
  return read(stream, signal, (bytes) => ({ value: bytes[0] === letter.charCodeAt(0), length: 0 }))
}

function readThrough(stream: MessageStream, end: string, signal: AbortSignal | undefined): Promise<Buffer> {
  return read(stream, signal, (bytes) => {
    const at = bytes.subarray(0, RELAY_LIMITS.headBytes).indexOf(end)
    const length = at + end.length
    return at < 0 ? undefined : { value: bytes.subarray(0, length), length }
  })
}

function read<T>(
  stream: MessageStream,
  signal: AbortSignal | undefined,
  take: (bytes: Buffer) => { value: T; length: number } | undefined,
): Promise<T> {
  return new Promise((resolve, reject) => {
    let bytes = Buffer.alloc(0)
    const onMessage = ({ data }: StreamMessageEvent): void => {
      bytes = Buffer.concat([bytes, data.subarray()])
      const taken = take(bytes)
      if (taken) {
        stopListening()
        stream.unshift(bytes.subarray(taken.length))
        resolve(taken.value)
      } else if (bytes.length >= RELAY_LIMITS.headBytes) fail('its head is too long')
    }
    const onEnd = (): void => fail('it hung up')
    const timer = setTimeout(() => fail('it timed out'), RELAY_LIMITS.headMs).unref()
    const onAbort = signal && addAbortListener(signal, () => fail('it was aborted'))

    function stopListening(): void {
      clearTimeout(timer)
      onAbort?.[Symbol.dispose]()
      stream.removeEventListener('message', onMessage)
      stream.removeEventListener('end', onEnd)
    }

    function fail(why: string): void {
      stopListening()
      reject(new Error(why))
    }

    stream.addEventListener('message', onMessage)
    stream.addEventListener('end', onEnd)
    if (stream.readableEnded) onEnd()
  })
}
