/**
 * Serves files and running tasks' logs to other sites. Every request is authorized by itself, and a refusal looks
 * like a missing file. A stream is answered one request at a time, so it holds one chunk however slowly it is read.
 */
import type { BlobRequest } from '../../protocols/files.ts'
import '../base/polyfill.ts'
import type { Stream } from '@libp2p/interface'
import type { Logger } from 'pino'
import { type FileReply, FileRequest, type LogPage, type LogRequest } from '../../protocols/files.ts'
import type { JobId, Member, Sha256, SiteId } from '../../protocols/ids.ts'
import { PEER_LIMITS } from '../../protocols/peer-limits.ts'
import { errorMessage } from '../base/errors.ts'
import type { BlobStore } from './blob-store.ts'
import { compress } from './compression.ts'
import { MAX_REQUEST_BYTES, readFileFrames, sendFileFrame } from './file-frames.ts'

/** Far more than an asker's window, which may also hold requests that it gave up. */
const MAX_UNANSWERED = 4_096
/** Askers give up or close much sooner. This only clears away after one that does neither. */
const IDLE_MS = 300_000

export interface FileServerOptions {
  blobs: BlobStore
  log: Logger
  /** Asked for every chunk. */
  mayRead: (peer: SiteId, job: JobId, sha256: Sha256) => boolean
  /** For what `mayRead` refuses: the chunk, if another site has let the peer read it. */
  readGranted?: (peer: SiteId, request: BlobRequest) => Promise<Buffer | undefined>
  /** Told of each chunk that is served. */
  onChunk?: (peer: SiteId, request: BlobRequest) => void
  readLog: (peer: SiteId, request: LogRequest) => Promise<LogPage | undefined>
}

type Answer = [reply: FileReply, body?: Uint8Array[]]

/** The handler for FILES_PROTOCOL. It resolves when the stream is over, and never rejects. */
export function serveFiles(options: FileServerOptions): (stream: Stream, from: Member) => Promise<void> {
  const { blobs, log, mayRead, readGranted, onChunk, readLog } = options
  const verifying = new Set<Sha256>()
  const openStreams = new Map<SiteId, number>()

  async function verify(sha256: Sha256): Promise<void> {
    if (verifying.has(sha256)) return
    verifying.add(sha256)
    try {
      if (!(await blobs.verify(sha256))) log.error({ sha256 }, 'removed a file that no longer matches its hash')
    } catch (error) {
      log.error({ sha256, err: error }, 'cannot check a file')
    } finally {
      verifying.delete(sha256)
    }
  }

  async function answer(request: FileRequest, peer: SiteId): Promise<Answer> {
    if (request.type === 'log') {
      const page = await readLog(peer, request)
      return [page ? { type: 'log', page } : { type: 'unavailable' }]
    }
    const { job, sha256 } = request
    const isOpen = mayRead(peer, job, sha256) && blobs.sizeOf(sha256) !== undefined
    if (request.type === 'damaged') {
      // Hashing a huge file takes longer than the asker waits.
      if (isOpen) void verify(sha256)
      return [{ type: 'unavailable' }]
    }
    const chunk = await (isOpen ? blobs.readPart(sha256, request.offset, request.bytes) : readGranted?.(peer, request))
    if (!chunk) return [{ type: 'unavailable' }]
    onChunk?.(peer, request)
    const sinceMs = performance.now()
    const compressed = request.compress ? await compress(chunk) : undefined
    if (!compressed) return [{ type: 'chunk' }, [chunk]]
    return [{ type: 'chunk', brotli: { tookMs: Math.round(performance.now() - sinceMs) } }, [compressed]]
  }

  async function reply(stream: Stream, head: unknown, from: Member): Promise<void> {
    if (stream.status !== 'open') return
    const request = FileRequest.safeParse(head)
    if (!request.success) return send(stream, [{ type: 'unavailable' }])
    const answered = await answer(request.data, from.id).catch((error): Answer => {
      log.error({ peer: from.name, request: request.data, err: error }, 'cannot serve a file')
      return [{ type: 'failed' }]
    })
    await send(stream, answered)
  }

  return async (stream, from) => {
    const abort = (error: unknown): void => {
      log.debug({ peer: from.name, reason: errorMessage(error) }, 'a file stream broke')
      stream.abort(new Error(errorMessage(error)))
    }
    const idle = setTimeout(() => abort('the asker is idle'), IDLE_MS).unref()
    let replied = Promise.resolve()
    let unanswered = 0
    const others = openStreams.get(from.id) ?? 0
    openStreams.set(from.id, others + 1)
    try {
      if (others >= PEER_LIMITS.fileStreams) throw new Error('too many streams')
      for await (const { head } of readFileFrames(stream, MAX_REQUEST_BYTES, () => idle.refresh())) {
        if (++unanswered > MAX_UNANSWERED) throw new Error('too many unanswered requests')
        replied = replied
          .then(() => reply(stream, head, from))
          .catch(abort)
          .then(() => void unanswered--)
      }
      await replied
      await stream.close()
    } catch (error) {
      abort(error)
    } finally {
      clearTimeout(idle)
      const left = (openStreams.get(from.id) ?? 1) - 1
      if (left > 0) openStreams.set(from.id, left)
      else openStreams.delete(from.id)
    }
  }
}

/** Resolves when the stream can take more, or is over. `stream.onDrain()` would wait only the first time. */
async function send(stream: Stream, [reply, body]: Answer): Promise<void> {
  sendFileFrame(stream, reply, body)
  while (stream.writableNeedsDrain && stream.status === 'open') {
    const { promise, resolve } = Promise.withResolvers<Event>()
    stream.addEventListener('drain', resolve)
    stream.addEventListener('close', resolve)
    await promise
    stream.removeEventListener('drain', resolve)
    stream.removeEventListener('close', resolve)
  }
}
