/** Brings one blob from one site, in pipelined chunks, continuing any partial file. */
import { createHash } from 'node:crypto'
import type { Logger } from 'pino'
import { type Blob, CHUNK_BYTES } from '../../protocols/files.ts'
import type { JobId } from '../../protocols/ids.ts'
import { type IncomingFile, lengthOf } from './incoming-file.ts'
import type { RequestPipeline } from './request-pipeline.ts'
import { MismatchError } from './storage-errors.ts'
import { TransferError } from './transfer-error.ts'

export interface Download {
  blob: Blob
  job: JobId
  pipeline: RequestPipeline
  log: Logger
  signal: AbortSignal
}

/** Completes and commits `file`. */
export async function downloadInto(file: IncomingFile, download: Download): Promise<void> {
  const { blob, job, log } = download
  const { sha256 } = blob
  const offset = file.lengthBytes
  if (offset > 0) log.info({ job, sha256, offset }, 'resuming')
  try {
    await appendRest(file, download)
    await file.commit()
  } catch (error) {
    if (!(error instanceof MismatchError)) throw error
    await file.empty()
    if (offset > 0) {
      // The fault may lie in the part that was kept.
      log.warn({ job, sha256 }, 'a resumed file failed its hash: fetching it from the start')
      return downloadInto(file, download)
    }
    throw await damaged(download, error)
  }
}

/** Has the site send a file that is here already. Nothing is stored: it only shows that the site has more than the hash. */
export async function confirmHeld(download: Download): Promise<void> {
  const hash = createHash('sha256')
  const append = async (pieces: Uint8Array[]): Promise<void> => {
    for (const piece of pieces) hash.update(piece)
  }
  const { sha256 } = download.blob
  try {
    await appendRest({ lengthBytes: 0, append }, download)
    if (hash.digest('hex') !== sha256) throw new MismatchError('its hash differs')
  } catch (error) {
    throw error instanceof MismatchError ? await damaged(download, error) : error
  }
}

async function damaged({ blob: { sha256 }, job, pipeline, signal }: Download, cause: Error): Promise<TransferError> {
  // Only a hint to the source: the verdict stands whether or not it arrives.
  await pipeline.ask({ type: 'damaged', job, sha256 }, signal).catch(() => {})
  return new TransferError('unavailable', `the other site's copy of file ${sha256} is damaged`, { cause })
}

/**
 * Waits for one place in the window at a time, so the downloads of a pipeline take turns.
 * Chunks are appended in order, and none is still being appended when this settles.
 */
async function appendRest(file: Pick<IncomingFile, 'lengthBytes' | 'append'>, download: Download): Promise<void> {
  const { blob, pipeline, signal } = download
  let appended = Promise.resolve()
  let failed = false
  const fail = (): void => {
    failed = true
  }
  try {
    for (let offset = file.lengthBytes; offset < blob.sizeBytes && !failed; offset += CHUNK_BYTES) {
      await pipeline.window.acquire(signal)
      const chunk = askChunk(download, offset)
      chunk.catch(fail)
      appended = appended.then(async () => file.append(await chunk)).finally(() => pipeline.window.release())
      appended.catch(fail)
    }
  } finally {
    await appended
  }
}

async function askChunk({ blob, job, pipeline, signal }: Download, offset: number): Promise<Uint8Array[]> {
  const { sha256, sizeBytes } = blob
  const bytes = Math.min(CHUNK_BYTES, sizeBytes - offset)
  const { reply, body } = await pipeline.ask({ type: 'blob', job, sha256, offset, bytes }, signal)
  if (reply.type !== 'chunk') {
    throw new TransferError('unavailable', `the other site does not have file ${sha256}, or refuses it`)
  }
  if (lengthOf(body) !== bytes) throw new MismatchError(`the chunk at offset ${offset} is not ${bytes} bytes long`)
  return body
}
