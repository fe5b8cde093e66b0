/**
 * Fetches files and running tasks' logs from other sites.
 *
 * Each peer gets three pipelines, so that neither small files nor logs wait behind large files. All its files share one window.
 * One download of a hash runs at a time, on behalf of one fetch. The others wait for it, and if it stops short
 * for a reason that is not theirs, the next continues its partial file.
 *
 * Knowing a hash must not give a site access to a file. So a file that is here already counts as fetched from a site
 * only once that site has sent it too.
 */
import '../base/polyfill.ts'
import { setMaxListeners } from 'node:events'
import type { Stream } from '@libp2p/interface'
import pMap from 'p-map'
import type { Logger } from 'pino'
import { raceSignal } from 'race-signal'
import {
  type Blob,
  type BlobRequest,
  CHUNK_BYTES,
  FILES_PROTOCOL,
  type LogPage,
  type LogRequest,
} from '../../protocols/files.ts'
import type { JobId, Sha256, SiteId } from '../../protocols/ids.ts'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import { errorMessage } from '../base/errors.ts'
import { Semaphore } from '../base/semaphore.ts'
import type { BlobStore } from './blob-store.ts'
import { confirmHeld, downloadInto, type Flow } from './download.ts'
import { EnclosedFiles } from './enclosed-files.ts'
import { FetchCounter } from './fetch-counter.ts'
import { RequestPipeline } from './request-pipeline.ts'
import { StorageFullError } from './storage-errors.ts'
import { TransferError } from './transfer-error.ts'
import { TransferWindow } from './transfer-window.ts'

const SMALL_FILE_BYTES = 128 * 1024
const MEDIUM_FILE_BYTES = 8 * 1024 * 1024
const LOG_REQUESTS = 8
const OPEN_FILES_PER_PIPELINE = 128
/** Enough of each size to fill a long link. Large ones stay open for long, so a fetch leaves most places to others. */
const FILES_PER_FETCH = { small: 64, medium: 48, large: 4 }
/** From this round trip on, a link is taken to be slow enough for compression until it has been measured. */
const DISTANT_MS = 10

type SizeClass = keyof typeof FILES_PER_FETCH

interface Lane {
  pipeline: RequestPipeline
  openFiles: Semaphore
}

interface Source {
  window: TransferWindow
  lanes: Record<SizeClass, Lane>
  logs: { pipeline: RequestPipeline; requests: Semaphore }
}

interface Fetch {
  from: SiteId
  /** The site that counts as having sent the files: `from`, or the home for which that passes them on. */
  sender: SiteId
  job: JobId
  flow: Flow
  counter: FetchCounter | undefined
  signal: AbortSignal
}

export interface FileSources {
  hasSent(site: SiteId, sha256: Sha256): boolean
  noteSent(site: SiteId, sha256: Sha256): void
  /** The site goes on with a partial file of this length. True if all of that came from the same site. */
  continues(site: SiteId, sha256: Sha256, offset: number): boolean
}

export interface FileClientOptions {
  blobs: BlobStore
  /** A worker has none, as it fetches only from its own node. */
  sources?: FileSources
  openStream: (to: SiteId, protocol: string, signal: AbortSignal) => Promise<Stream>
  /** What the overlay knows, and wants to know, of the links to other sites. */
  gauges?: {
    leastRoundTripMs(site: SiteId): number | undefined
    noteSpeedFrom(site: SiteId, bytesPerMs: number): void
  }
  /** Told of each chunk that has arrived. */
  onChunk?: (from: SiteId, request: BlobRequest) => void
  log: Logger
}

export class FileClient {
  readonly enclosed = new EnclosedFiles()
  readonly #options: FileClientOptions
  readonly #sources = new Map<SiteId, Source>()
  readonly #downloads = new Map<Sha256, { fetch: Fetch; sizeBytes: number; done: Promise<void> }>()
  /** The downloads whose partial files hold nothing but what their sender has sent. */
  readonly #arriving = new Map<Sha256, Fetch>()
  #fetches = 0

  constructor(options: FileClientOptions) {
    this.#options = options
  }

  /** Resolves once every blob is durably in the store. Rejects with a TransferError, or with the signal's reason. */
  async fetch(from: SiteId, job: JobId, wanted: Blob[], signal: AbortSignal, sender: SiteId = from): Promise<void> {
    const missing = this.lacking(sender, wanted)
    if (missing.length === 0) return
    signal.throwIfAborted()

    // The first failure stops the rest, and is the one that the caller sees.
    const stop = new AbortController()
    const abort = (): void => stop.abort(signal.reason)
    setMaxListeners(0, signal, stop.signal)
    signal.addEventListener('abort', abort)
    const isDistant = (this.#options.gauges?.leastRoundTripMs(from) ?? 0) >= DISTANT_MS
    const counter = FetchCounter.of(this.#fetches++, missing)
    const obtainAll = async (size: SizeClass): Promise<void> => {
      const blobs = missing.filter((blob) => sizeClass(blob) === size)
      if (blobs.length === 0) return
      const isSmall = size === 'small'
      // A larger file measures the link with its first chunks, and needs them whole for that.
      const compressesAtFirst = isDistant && isSmall
      const flow = { servedBytes: 0, isSmall, shrinkage: 1, asking: new Semaphore(1), compressesAtFirst }
      const fetch = { from, sender, job, flow, counter, signal: stop.signal }
      const obtain = async (blob: Blob): Promise<void> => {
        if (!stop.signal.aborted) await this.#obtain(blob, fetch).catch((error) => stop.abort(error))
        counter?.reach(blob.sha256, blob.sizeBytes)
      }
      await pMap(blobs, obtain, { concurrency: FILES_PER_FETCH[size] })
    }
    await Promise.all([obtainAll('small'), obtainAll('medium'), obtainAll('large')])
    signal.removeEventListener('abort', abort)
    stop.signal.throwIfAborted()
  }

  /** Those that a fetch from the site would have to bring. */
  lacking(from: SiteId, wanted: Blob[]): Blob[] {
    return wanted.filter((blob) => !this.#claim(blob, from))
  }

  /** A part of a file that the site is sending now, if that part has come. It is unchecked: its reader checks the whole. */
  async readArriving(from: SiteId, sha256: Sha256, offset: number, bytes: number): Promise<Buffer | undefined> {
    const fetch = this.#arriving.get(sha256)
    const part = fetch?.sender === from ? await this.#options.blobs.readPartial(sha256, offset, bytes) : undefined
    return this.#arriving.get(sha256) === fetch ? part : undefined
  }

  /** Files of this many bytes in all may soon be fetched. For large ones, opening the stream now saves a round trip. */
  prepare(from: SiteId, bytes: number): void {
    if (bytes > SMALL_FILE_BYTES) this.#source(from).lanes.large.pipeline.prepare()
  }

  /** Undefined when the host does not have that log, or refuses it. Rejects as `fetch` does. */
  async readLog(from: SiteId, request: LogRequest, signal: AbortSignal): Promise<LogPage | undefined> {
    const { pipeline, requests } = this.#source(from).logs
    const { reply } = await requests.hold(signal, () => pipeline.ask(request, signal))
    return reply.type === 'log' ? reply.page : undefined
  }

  /** Whether the blob is here, and this site has sent it. If it is here, the collector will spare it for now. */
  #claim({ sha256, sizeBytes }: Blob, from: SiteId): boolean {
    const { blobs, sources } = this.#options
    return blobs.touch(sha256) === sizeBytes && (sizeBytes === 0 || (sources?.hasSent(from, sha256) ?? true))
  }

  async #obtain(blob: Blob, fetch: Fetch): Promise<void> {
    const { sha256, sizeBytes } = blob
    while (!this.#claim(blob, fetch.sender)) {
      fetch.signal.throwIfAborted()
      const running = this.#downloads.get(sha256)
      if (!running) {
        const done = this.#download(blob, fetch).finally(() => this.#downloads.delete(sha256))
        this.#downloads.set(sha256, { fetch, sizeBytes, done })
        await done
        continue
      }
      await raceSignal(running.done, fetch.signal).catch((error) => {
        if (running.sizeBytes === sizeBytes && sharesFailure(fetch, running.fetch, error)) throw error
      })
    }
  }

  async #download(blob: Blob, fetch: Fetch): Promise<void> {
    const { from, sender, job, flow, counter, signal } = fetch
    const { blobs, sources, log } = this.#options
    const { window, lanes } = this.#source(from)
    const { pipeline, openFiles } = lanes[sizeClass(blob)]
    const { sha256, sizeBytes } = blob
    const onChunk = (request: BlobRequest): void => this.#options.onChunk?.(from, request)
    const enclosed = this.enclosed.take(from, blob)
    const download = { blob, job, pipeline, window, flow, counter, onChunk, enclosed, log, signal }
    try {
      const storedBytes = blobs.sizeOf(sha256)
      // A copy of another size is here: either it is damaged, or the size that was asked for is false.
      if (storedBytes !== undefined && storedBytes !== sizeBytes && (await blobs.verify(sha256))) {
        throw new TransferError('unavailable', `file ${sha256} is not ${sizeBytes} bytes long`)
      }
      let sentAll = true
      await openFiles.hold(signal, () => {
        if (storedBytes === sizeBytes) return confirmHeld(download)
        return blobs.receive(blob, signal, (file) => {
          const offset = file.lengthBytes
          sentAll = sizeBytes <= CHUNK_BYTES ? offset === 0 : sources?.continues(sender, sha256, offset) === true
          if (sentAll) this.#arriving.set(sha256, fetch)
          return downloadInto(file, download).finally(() => this.#arriving.delete(sha256))
        })
      })
      if (sentAll) sources?.noteSent(sender, sha256)
    } catch (error) {
      if (signal.aborted) throw new Abandoned()
      if (error instanceof TransferError) throw error
      // Any other fault of this site's disk may pass too, and must not cost the result.
      const prefix = error instanceof StorageFullError ? '' : `cannot store file ${blob.sha256}: `
      throw new TransferError('no-space', prefix + errorMessage(error), { cause: error })
    }
  }

  #source(id: SiteId): Source {
    return getOrAdd(this.#sources, id, () => {
      const { openStream, gauges } = this.#options
      const open = (signal: AbortSignal): Promise<Stream> => openStream(id, FILES_PROTOCOL, signal)
      const window = new TransferWindow((bytesPerMs) => gauges?.noteSpeedFrom(id, bytesPerMs))
      // The stream's own round trips may already wait behind another site's transfer.
      const roundTripMs = gauges?.leastRoundTripMs(id)
      if (roundTripMs !== undefined) window.noteRoundTrip(roundTripMs)
      const lane = (): Lane => ({
        pipeline: new RequestPipeline(open, window),
        openFiles: new Semaphore(OPEN_FILES_PER_PIPELINE),
      })
      const large = lane()
      const logs = { pipeline: new RequestPipeline(open), requests: new Semaphore(LOG_REQUESTS) }
      return { window, lanes: { small: lane(), medium: large, large }, logs }
    })
  }
}

/** Ends a download whose fetch has stopped. That fetch's reason may be another file's failure, which waiters must not take. */
class Abandoned extends Error {}

function sizeClass({ sizeBytes }: Blob): SizeClass {
  return sizeBytes <= SMALL_FILE_BYTES ? 'small' : sizeBytes <= MEDIUM_FILE_BYTES ? 'medium' : 'large'
}

/** Whether `waiter` would only meet the same failure as `owner` did, so that many waiters need not each try in turn. */
function sharesFailure(waiter: Fetch, owner: Fetch, error: unknown): boolean {
  if (!(error instanceof TransferError)) return false
  if (error.kind === 'no-space') return true
  return waiter.from === owner.from && (error.kind === 'unreachable' || waiter.job === owner.job)
}
