/** Reads files that a job wrote. It may have put anything in their place, so only a regular file counts. */

import { constants } from 'node:fs'
import { type FileHandle, open, rm, writeFile } from 'node:fs/promises'
import { CHUNK_BYTES, type Log, type LogPage } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { errorCode } from '../../base/errors.ts'
import { SecretMask } from '../../execution/secret-mask.ts'
import { cutLog, inlineLog } from '../../execution/task-files/log-limit.ts'
import { hashFile } from '../../files/hash-file.ts'

type Read = (from: number, to: number) => Promise<Buffer>

/** The last `bytes` of a file. A missing one is empty, here and below. */
export function readEnd(path: string, bytes: number): Promise<string> {
  return reading(path, async (read, size) => String(await read(Math.max(0, size - bytes), size)))
}

export function readPage(path: string, offset: number, secrets: string[] = []): Promise<LogPage> {
  return reading(path, async (readRaw, size) => {
    const read = masking(readRaw, size, secrets, { mayGrow: true })
    return { offset, base64: (await read(offset, Math.min(size, offset + LIMITS.logPageBytes))).toString('base64') }
  })
}

export function sizeOf(path: string): Promise<number> {
  return reading(path, async (_, size) => size)
}

/** The log at `path`. Unless it fits inline, it is copied to `keptPath`: of a runaway's, only the start and end. */
export function keepLog(
  path: string,
  keptPath: string,
  isRunaway: boolean,
  secrets: string[] = [],
): Promise<Log | undefined> {
  return reading(path, async (readRaw, size) => {
    const read = masking(readRaw, size, secrets, { mayGrow: false })
    if (size <= LIMITS.inlineLogBytes) return inlineLog(await read(0, size))
    if (isRunaway && size > 2 * LIMITS.logHalfBytes) return cutLog(read, size, keptPath)
    // An earlier copy may be linked into the node's store, and must not be overwritten in place.
    await rm(keptPath, { force: true })
    await writeFile(keptPath, piecesOf(read, size))
    return { content: await hashFile(keptPath) }
  })
}

/** It reads past both ends of a range, as a secret may lie across them. */
function masking(read: Read, size: number, secrets: string[], { mayGrow }: { mayGrow: boolean }): Read {
  if (secrets.length === 0) return read
  const margin = Math.max(...secrets.map((secret) => Buffer.byteLength(secret)))
  return async (from, to) => {
    if (to <= from) return Buffer.alloc(0)
    const start = Math.max(0, from - margin)
    const mask = new SecretMask(secrets)
    const shown = mask.add(await read(start, Math.min(size, to + margin)))
    return (mayGrow ? shown : Buffer.concat([shown, mask.rest()])).subarray(from - start, to - start)
  }
}

async function* piecesOf(read: Read, size: number): AsyncGenerator<Buffer> {
  for (let at = 0; at < size; at += CHUNK_BYTES) yield await read(at, Math.min(size, at + CHUNK_BYTES))
}

async function reading<T>(path: string, use: (read: Read, size: number) => Promise<T>): Promise<T> {
  let file: FileHandle | undefined
  try {
    file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK)
  } catch (error) {
    if (errorCode(error) !== 'ENOENT' && errorCode(error) !== 'ELOOP') throw error
  }
  try {
    const stats = await file?.stat()
    const read: Read = async (from, to) => {
      if (!file || to <= from) return Buffer.alloc(0)
      const { buffer, bytesRead } = await file.read(Buffer.alloc(to - from), 0, to - from, from)
      return buffer.subarray(0, bytesRead)
    }
    return await use(read, stats?.isFile() && stats.nlink === 1 ? stats.size : 0)
  } finally {
    await file?.close()
  }
}
