/** The hash by which a file is named. */
import { createHash } from 'node:crypto'
import { createReadStream, type Stats } from 'node:fs'
import type { Blob } from '../../protocols/files.ts'

export async function hashFile(path: string): Promise<Blob> {
  const hash = createHash('sha256')
  let sizeBytes = 0
  for await (const chunk of createReadStream(path)) {
    hash.update(chunk)
    sizeBytes += chunk.length
  }
  return { sha256: hash.digest('hex'), sizeBytes }
}

/** Whether what lies at `path` is a file with this content. */
export async function holds(path: string, stats: Stats, { sizeBytes, sha256 }: Blob): Promise<boolean> {
  if (!stats.isFile() || stats.size !== sizeBytes) return false
  return (await hashFile(path).catch(() => undefined))?.sha256 === sha256
}

export function sha256Of(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex')
}

export function blobOf(bytes: Uint8Array): Blob {
  return { sha256: sha256Of(bytes), sizeBytes: bytes.length }
}
