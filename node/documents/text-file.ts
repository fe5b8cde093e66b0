/** Reads a text file in the encodings that editors and spreadsheets save. Every line of the result ends in \n. */
import '../base/polyfill.ts'
import { isAscii } from 'node:buffer'
import { closeSync, openSync, readSync } from 'node:fs'
import { ensureString } from 'ensure-string'
import { LIMITS } from '../../protocols/limits.ts'
import { formatSize } from '../../protocols/units.ts'
import { errorCode, errorMessage, InputError } from '../base/errors.ts'

const CHUNK = Buffer.allocUnsafe(64 * 1024)
const UNREADABLE: Record<string, string> = {
  ENOENT: 'no such file: check the path',
  ENOTDIR: 'no such file: check the path',
  EISDIR: 'this is a folder: name a file',
  EACCES: 'permission denied: make it readable for your account',
  ELOOP: 'its links form a loop: remove one of them',
}

/** A file in no Unicode encoding is refused, unless `onWindows1252` is there to tell the user of that guess. */
export function readTextFile(path: string, onWindows1252?: () => void): string {
  return withUnixLines(decodeText(path, readBytes(path), onWindows1252))
}

export function withUnixLines(text: string): string {
  return text.replace(/\r+(\n?)/g, (returns, feed) => feed || '\n'.repeat(returns.length))
}

/** As `readTextFile`, with the line ends left as they are. */
export function decodeText(path: string, bytes: Buffer, onWindows1252?: () => void): string {
  const text = ensureString(bytes)
  if (text.includes('\0')) {
    throw new InputError(`${path}: this is not a text file: save it as plain text in UTF-8 (a spreadsheet as CSV)`)
  }
  // Of the encodings that are read, only Windows-1252 makes one character of every byte beyond ASCII.
  const wasWindows1252 = text.length === bytes.length && !isAscii(bytes)
  if (wasWindows1252 && !onWindows1252) {
    const lines = withUnixLines(String(bytes).replace(/^\uFEFF|\uFFFD.*/gs, '')).split('\n')
    const place = `${path}:${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}`
    throw new InputError(`${place}: this character is not in UTF-8: save the file with the encoding UTF-8`)
  }
  if (text.startsWith('```')) {
    throw new InputError(`${path}:1:1: this is the fence of a Markdown code block: remove the first and last lines`)
  }
  if (wasWindows1252) onWindows1252?.()
  // Some tools add a second byte-order mark, and DOS ended files with Ctrl-Z.
  return text.replace(/^\uFEFF+/, '').slice(0, text.endsWith('\x1a') ? -1 : undefined)
}

/** Why a file could not be read, with the fix. */
export function whyUnreadable(error: unknown): string {
  return UNREADABLE[errorCode(error) ?? ''] ?? errorMessage(error)
}

/** Reads to the end instead of trusting a size, as the path may be a pipe. With `opened`, the path only names it. */
export function readBytes(path: string, opened?: number): Buffer {
  const chunks: Buffer[] = []
  let length = 0
  let file: number | undefined
  try {
    file = opened ?? openSync(path, 'r')
    for (let read = -1; read !== 0 && length <= LIMITS.requestBytes; length += read) {
      read = readSync(file, CHUNK)
      chunks.push(Buffer.from(CHUNK.subarray(0, read)))
    }
  } catch (error) {
    throw new InputError(`${path}: ${whyUnreadable(error)}`)
  } finally {
    if (file !== undefined && opened === undefined) closeSync(file)
  }
  if (length > LIMITS.requestBytes) {
    throw new InputError(
      `${path}: the file is larger than ${formatSize(LIMITS.requestBytes)}: check that it is the right one, or split it`,
    )
  }
  return Buffer.concat(chunks)
}
