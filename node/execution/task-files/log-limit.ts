/** How much a task may print, and what is kept of its logs: all, unless it printed more. */
import { rm, writeFile } from 'node:fs/promises'
import type { Log } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { formatSize } from '../../../protocols/units.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { hashFile } from '../../files/hash-file.ts'

/** For both logs together. */
export function logLimitBytes({ resources }: Pick<Launch, 'resources'>): number {
  return resources.diskMiB * 2 ** 20 || LIMITS.logBytes
}

export function logLimitReason(limitBytes: number): string {
  return `log limit of ${formatSize(limitBytes)} reached: print less, or ask for more with --disk`
}

export function inlineLog(bytes: Buffer): Log | undefined {
  return bytes.length > 0 ? { content: { base64: bytes.toString('base64') } } : undefined
}

/** Writes the start and the end of a long log to `path`, where the log itself may lie. */
export async function cutLog(
  read: (from: number, to: number) => Promise<Buffer>,
  sizeBytes: number,
  path: string,
): Promise<Log> {
  const half = LIMITS.logHalfBytes
  const kept = [await read(0, half), await read(sizeBytes - half, sizeBytes)]
  await rm(path, { force: true })
  await writeFile(path, kept)
  return { content: await hashFile(path), cut: { offset: half, bytes: sizeBytes - 2 * half } }
}
