/** Reading what is kept of an ended attempt's log. Offsets count all that the task wrote, the cut included. */
import type { Log, LogPage } from '../../protocols/files.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { ActionError } from '../base/errors.ts'
import type { BlobStore } from './blob-store.ts'

/** How much the task wrote. */
export function logBytes(log: Log | undefined): number {
  if (!log) return 0
  const keptBytes = 'base64' in log.content ? Buffer.byteLength(log.content.base64, 'base64') : log.content.sizeBytes
  return keptBytes + (log.cut?.bytes ?? 0)
}

/** A page never spans the cut, and one asked for inside the cut starts after it. At the log's end it is empty. */
export async function readStoredLog(blobs: BlobStore, log: Log | undefined, offset: number): Promise<LogPage> {
  if (!log) return { offset, base64: '' }
  const cut = log.cut ?? { offset: 0, bytes: 0 }
  const beforeCut = offset < cut.offset
  const pageOffset = beforeCut ? offset : Math.max(offset, cut.offset + cut.bytes)
  const pageBytes = Math.min(LIMITS.logPageBytes, (beforeCut ? cut.offset : logBytes(log)) - pageOffset)
  if (pageBytes <= 0) return { offset: pageOffset, base64: '' }
  const page = await readContent(blobs, log.content, beforeCut ? pageOffset : pageOffset - cut.bytes, pageBytes)
  return { offset: pageOffset, base64: page.toString('base64') }
}

async function readContent(blobs: BlobStore, content: Log['content'], start: number, bytes: number): Promise<Buffer> {
  if ('base64' in content) return Buffer.from(content.base64, 'base64').subarray(start, start + bytes)
  if (blobs.sizeOf(content.sha256) !== content.sizeBytes) {
    throw new ActionError("this log's file is missing from the site's folder, or damaged: restore it from a backup")
  }
  return blobs.readPart(content.sha256, start, bytes)
}
