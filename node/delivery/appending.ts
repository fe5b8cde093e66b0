/** Adds what a task appended to its copy of a file to the file at home, where other tasks may have added theirs. */

import { createHash } from 'node:crypto'
import { constants, createReadStream } from 'node:fs'
import { open, stat } from 'node:fs/promises'
import type { Blob } from '../../protocols/files.ts'

export async function startsWith(file: string, { sha256, sizeBytes }: Blob): Promise<boolean> {
  return (await stat(file)).size >= sizeBytes && (await hashOfRange(file, 0, sizeBytes)) === sha256
}

/** The end of `file`, from `start` on. */
export interface Addition {
  file: string
  start: number
}

/** How much of the addition an earlier try wrote at `offset`. Undefined if something else lies there. */
export async function alreadyAppended(
  { file, start }: Addition,
  to: string,
  offset: number,
): Promise<number | undefined> {
  const bytes = Math.min((await stat(file)).size - start, (await stat(to)).size - offset)
  if (bytes < 0) return undefined
  return (await hashOfRange(file, start, bytes)) === (await hashOfRange(to, offset, bytes)) ? bytes : undefined
}

export async function append({ file, start }: Addition, to: string): Promise<void> {
  const handle = await open(to, constants.O_WRONLY | constants.O_APPEND | constants.O_NOFOLLOW)
  try {
    for await (const chunk of createReadStream(file, { start })) await handle.appendFile(chunk)
    await handle.sync()
  } finally {
    await handle.close()
  }
}

async function hashOfRange(file: string, start: number, bytes: number): Promise<string> {
  const hash = createHash('sha256')
  if (bytes > 0) for await (const chunk of createReadStream(file, { start, end: start + bytes - 1 })) hash.update(chunk)
  return hash.digest('hex')
}
