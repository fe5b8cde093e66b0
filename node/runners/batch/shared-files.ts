/** Reads files that a job wrote. It may have put anything in their place, so only a regular file counts. */
import { constants } from 'node:fs'
import { type FileHandle, open } from 'node:fs/promises'
import type { Log, LogPage } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { errorCode } from '../../errors.ts'
import { keptLog } from '../../worker/bounded-log.ts'

type Read = (from: number, to: number) => Promise<Buffer>

/** The last `bytes` of a file. A missing one is empty, here and below. */
export function readEnd(path: string, bytes: number): Promise<string> {
  return reading(path, async (read, size) => String(await read(Math.max(0, size - bytes), size)))
}

export function readPage(path: string, offset: number): Promise<LogPage> {
  return reading(path, async (read, size) => {
    return { offset, base64: (await read(offset, Math.min(size, offset + LIMITS.logPageBytes))).toString('base64') }
  })
}

/** What is kept of the log at `path`. Unless that fits inline, it is written to `keptPath`. */
export function keepLog(path: string, keptPath: string): Promise<Log | undefined> {
  return reading(path, async (read, size) => {
    const cutFrom = Math.min(LIMITS.logHalfBytes, size)
    const cutTo = Math.max(cutFrom, size - LIMITS.logHalfBytes)
    return keptLog(Buffer.concat([await read(0, cutFrom), await read(cutTo, size)]), { cutFrom, cutTo }, keptPath)
  })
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
