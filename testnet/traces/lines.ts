/**
 * Streams the lines of a log: plain or gzip, UTF-8 or UTF-16, with any line ending. The content decides, never the
 * name, and nothing is read twice, so the path may be a pipe. Memory holds one chunk and one line.
 */
import { createReadStream } from 'node:fs'
import { pipeline } from 'node:stream'
import { createGunzip } from 'node:zlib'
import { errorCode, InputError } from '../../node/base/errors.ts'
import { whyUnreadable } from '../../node/documents/text-file.ts'

export const MAX_LINE_LENGTH = 65_536

export const NOT_TEXT = 'this is not text: give an SWF log, plain or gzip, and unpack any other archive first'

/** A fault in one line. Whoever throws it from `onLine` gets the place put before its message. */
export class LineError extends Error {
  override name = 'LineError'
}

/** Returns how many lines there were. */
export async function readLines(path: string, onLine: (line: string) => void): Promise<number> {
  let linesRead = 0
  const take = (line: string): void => {
    checkLength(line)
    onLine(line)
    linesRead++
  }
  const file = createReadStream(path)
  try {
    let rest = ''
    for await (const text of decoded(unpacked(file))) {
      // A CR at the very end stays in `rest`, as its LF may open the next chunk.
      const lines = (rest + text).split(/\r{0,2}\n|\r(?!\r?$)/)
      rest = lines.pop() ?? ''
      for (const line of lines) take(line)
      checkLength(rest)
    }
    if (rest !== '') take(rest)
    return linesRead
  } catch (error) {
    throw explained(error, path, linesRead + 1)
  } finally {
    file.destroy()
  }
}

function checkLength(line: string): void {
  if (line.length <= MAX_LINE_LENGTH) return
  if (line.includes('\0')) throw new LineError(NOT_TEXT)
  throw new LineError(`this line is longer than ${MAX_LINE_LENGTH} characters: put each job on a line of its own`)
}

function explained(error: unknown, path: string, line: number): unknown {
  if (error instanceof LineError) return new InputError(`${path}:${line}: ${error.message}`)
  const code = errorCode(error)
  if (code?.startsWith('Z_')) {
    const fault = code === 'Z_BUF_ERROR' ? 'is cut short' : 'is damaged'
    return new InputError(`${path}:${line}: the gzip data ${fault} near this line: download or copy the file again`)
  }
  return error instanceof Error && 'syscall' in error ? new InputError(`${path}: ${whyUnreadable(error)}`) : error
}

async function* unpacked(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const { signature, chunks } = await sniff(source)
  // The pipeline hands its errors to the reader of its last stream, so the callback has nothing to do.
  yield* signature === '1f8b' ? pipeline(chunks, createGunzip(), () => {}) : chunks
}

async function* decoded(source: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const { signature, chunks } = await sniff(source)
  const decoder = new TextDecoder(encodingOf(signature))
  for await (const chunk of chunks) yield decoder.decode(chunk, { stream: true })
  yield decoder.decode()
}

/** Without a byte-order mark, UTF-16 shows in the zero half of its first character. */
function encodingOf(signature: string): string {
  if (/^(fffe|..00)$/.test(signature) && signature !== '0000') return 'utf-16le'
  return /^(feff|00..)$/.test(signature) ? 'utf-16be' : 'utf-8'
}

/** The first two bytes in hex, and the whole stream again. */
async function sniff(source: AsyncIterable<Buffer>): Promise<{ signature: string; chunks: AsyncIterable<Buffer> }> {
  const iterator = source[Symbol.asyncIterator]()
  let head = Buffer.alloc(0)
  while (head.length < 2) {
    const next = await iterator.next()
    if (next.done) break
    head = Buffer.concat([head, next.value])
  }
  async function* chunks(): AsyncGenerator<Buffer> {
    yield head
    yield* { [Symbol.asyncIterator]: () => iterator }
  }
  return { signature: head.toString('hex', 0, 2), chunks: chunks() }
}
