/** Brings one blob from one site, in pipelined chunks, continuing any partial file. */
import { createHash } from 'node:crypto'
import type { Logger } from 'pino'
import { type Blob, type BlobRequest, CHUNK_BYTES } from '../../protocols/files.ts'
import type { JobId } from '../../protocols/ids.ts'
import type { Semaphore } from '../base/semaphore.ts'
import { decompress } from './compression.ts'
import type { FetchCounter } from './fetch-counter.ts'
import { type IncomingFile, lengthOf } from './incoming-file.ts'
import type { RequestPipeline } from './request-pipeline.ts'
import { MismatchError } from './storage-errors.ts'
import { TransferError } from './transfer-error.ts'
import type { TransferWindow, WindowShare } from './transfer-window.ts'

/** A chunk is expected to shrink by no more than this. The next may not shrink at all, and would then clog the link. */
const MOST_SHRINKAGE = 5

/** What the downloads of one fetch have in common. */
export interface Flow extends WindowShare {
  /** How many times smaller its chunks have lately been on the wire. */
  shrinkage: number
  /** Held while a file is being asked for. Files that took turns would all end at once, and leave the link idle. */
  asking: Semaphore
  /** Whether to ask for compression before the link's speed is known. */
  compressesAtFirst: boolean
}

export interface Download {
  blob: Blob
  job: JobId
  pipeline: RequestPipeline
  window: TransferWindow
  flow: Flow
  /** All of the file, if it came with a message. */
  enclosed: Uint8Array | undefined
  counter: FetchCounter | undefined
  onChunk(request: BlobRequest): void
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
  const add = (pieces: Uint8Array[]): void => {
    for (const piece of pieces) hash.update(piece)
  }
  const { sha256 } = download.blob
  try {
    await appendRest({ lengthBytes: 0, add, flush: async () => {} }, download)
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
 * Chunks are added in order, and none is still being written when this settles. One write takes all that came during
 * the last. A write for each would fall behind a long link, whose chunks come in bursts.
 */
async function appendRest(
  file: Pick<IncomingFile, 'lengthBytes' | 'add' | 'flush'>,
  download: Download,
): Promise<void> {
  const { blob, window, flow, enclosed, signal } = download
  if (enclosed) {
    file.add([enclosed.subarray(file.lengthBytes)])
    return file.flush()
  }
  let added = Promise.resolve()
  let written = Promise.resolve()
  let failed = false
  const fail = (): void => {
    failed = true
  }
  const askAll = async (): Promise<void> => {
    for (let offset = file.lengthBytes; offset < blob.sizeBytes && !failed; ) {
      const compress = window.compressionPays ?? flow.compressesAtFirst
      const shrinkage = compress ? flow.shrinkage : 1
      const bytes = Math.min(Math.floor(shrinkage * window.chunkBytes), CHUNK_BYTES, blob.sizeBytes - offset)
      const release = await window.acquire(flow, Math.ceil(bytes / shrinkage), signal)
      const chunk = askChunk(download, { offset, bytes, compress: compress || undefined })
      chunk.catch(fail)
      const adding = added.then(async () => {
        const pieces = await chunk
        if (!failed) file.add(pieces)
      })
      added = adding
      added.catch(fail)
      written = written.then(() => adding.then(() => file.flush())).finally(release)
      written.catch(fail)
      offset += bytes
    }
  }
  try {
    await flow.asking.hold(signal, askAll)
  } finally {
    await written
  }
}

async function askChunk(
  { blob: { sha256 }, job, pipeline, flow, counter, onChunk, signal }: Download,
  part: { offset: number; bytes: number; compress: true | undefined },
): Promise<Uint8Array[]> {
  const { offset, bytes } = part
  const request: BlobRequest = { type: 'blob', job, sha256, ...part, progress: counter?.reach(sha256, offset + bytes) }
  const { reply, body } = await pipeline.ask(request, signal)
  if (reply.type !== 'chunk') {
    throw new TransferError('unavailable', `the other site does not have file ${sha256}, or refuses it`)
  }
  if (part.compress) flow.shrinkage = Math.max(1, Math.min(bytes / lengthOf(body), 2 * flow.shrinkage, MOST_SHRINKAGE))
  const chunk = reply.brotli ? [await decompress(body, bytes)] : body
  if (lengthOf(chunk) !== bytes) throw new MismatchError(`the chunk at offset ${offset} is not ${bytes} bytes long`)
  onChunk(request)
  return chunk
}
