/** The hash by which a file is named. */
import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import type { Blob } from '../../protocols/files.ts'

/** That of an empty file. An empty folder among a job's inputs has it too. */
export const EMPTY_SHA256 = createHash('sha256').digest('hex')

export async function hashFile(path: string): Promise<Blob> {
  const hash = createHash('sha256')
  let sizeBytes = 0
  for await (const chunk of createReadStream(path)) {
    hash.update(chunk)
    sizeBytes += chunk.length
  }
  return { sha256: hash.digest('hex'), sizeBytes }
}
