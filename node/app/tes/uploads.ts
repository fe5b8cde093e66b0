/** Stores what the node has read for a user, as though they had uploaded it. It is kept for a day, or until a job holds it. */
import { Readable } from 'node:stream'
import type { Blob } from '../../../protocols/files.ts'
import { blobOf } from '../../files/hash-file.ts'
import type { Clock } from '../../site/clock.ts'
import type { Storage } from '../../site/storage.ts'

export interface UploadComponents {
  storage: Pick<Storage, 'blobs' | 'userFiles' | 'onUploaded' | 'pin'>
  clock: Clock
}

/** False if the site does not have it. The caller must know that the user could read it anyway. */
export function claim({ storage, clock }: UploadComponents, user: string, { sha256 }: Blob): boolean {
  if (storage.blobs.touch(sha256) === undefined) return false
  storage.onUploaded(user, sha256, clock.nowMs())
  return true
}

export async function storeBytes(
  site: UploadComponents,
  user: string,
  bytes: Uint8Array,
  blob: Blob = blobOf(bytes),
): Promise<Blob> {
  return claim(site, user, blob) ? blob : storeStream(site, user, Readable.from([bytes]), bytes.length)
}

export async function storeStream(
  { storage, clock }: UploadComponents,
  user: string,
  content: AsyncIterable<Uint8Array>,
  sizeBytes: number,
): Promise<Blob> {
  const blob = await storage.blobs.putUnhashed(content, sizeBytes)
  storage.onUploaded(user, blob.sha256, clock.nowMs())
  return blob
}
