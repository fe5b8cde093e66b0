/** Reading an HTTP request's body, or refusing it so that the client still hears why. */
import type { IncomingMessage, ServerResponse } from 'node:http'
import { finished } from 'node:stream/promises'

/** An upload that stalls for this long is dropped, as it holds part of the quota. */
const STALL_MS = 120_000
/** How long a client may go on sending a body that was refused. */
const DISCARD_MS = 10_000

/** Undefined for a chunked body. */
export function declaredBytes(request: IncomingMessage): number | undefined {
  const length = request.headers['content-length']
  return length === undefined ? undefined : Number(length)
}

/** A client that sent `Expect: 100-continue` is answered at the first read. A reader that stops early leaves the socket open. */
export async function* streamBody(request: IncomingMessage, response: ServerResponse): AsyncIterable<Uint8Array> {
  const { socket } = request
  if (request.headers.expect?.toLowerCase() === '100-continue') response.writeContinue()
  socket.setTimeout(STALL_MS)
  try {
    yield* request.iterator({ destroyOnReturn: false })
  } finally {
    socket.setTimeout(0)
  }
}

/** Undefined as soon as the body is known to pass `limitBytes`. `onBytes` may refuse each piece by throwing. */
export async function readBody(
  request: IncomingMessage,
  response: ServerResponse,
  limitBytes: number,
  onBytes: (count: number) => void,
): Promise<Buffer | undefined> {
  if ((declaredBytes(request) ?? 0) > limitBytes) return undefined
  const pieces: Uint8Array[] = []
  let totalBytes = 0
  for await (const piece of streamBody(request, response)) {
    totalBytes += piece.length
    if (totalBytes > limitBytes) return undefined
    onBytes(piece.length)
    pieces.push(piece)
  }
  return Buffer.concat(pieces)
}

/**
 * Yields `answer` at once, but ends only when the refused body has passed. Ending sooner may close the connection,
 * and a client that is still sending would then see a reset instead of the answer.
 */
export async function* whileDiscardingBody(request: IncomingMessage, answer: Buffer): AsyncIterable<Buffer> {
  yield answer
  const { socket } = request
  await finished(request.resume(), { signal: AbortSignal.timeout(DISCARD_MS) }).catch(() => socket.destroy())
}
