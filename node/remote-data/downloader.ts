/**
 * Reads a source whole and in one version, or throws a SourceError. After a passing fault it asks for the rest, if the
 * server can show that the file is still the same, and otherwise starts again.
 */
import { setTimeout as sleep } from 'node:timers/promises'
import { LIMITS } from '../../protocols/limits.ts'
import { formatSize } from '../../protocols/units.ts'
import { type Answer, headerOf } from './http-client.ts'
import { failure, type Source, SourceClient } from './source-client.ts'
import { SourceError } from './source-errors.ts'

export interface Patience {
  /** How long a server may stay silent. */
  stallMs: number
  /** The pause after each fault in a row. A download that gets further starts from the first again. */
  pausesMs: number[]
  /** A fault is final once the download has got no further for this long. */
  giveUpMs: number
}

const PATIENCE: Patience = { stallMs: 20_000, pausesMs: [250, 1_000, 2_000, 4_000, 8_000], giveUpMs: 50_000 }
/** A server that has never answered is probably not there. */
const PAUSES_BEFORE_CONTACT = 1
/** A date tells versions apart only if the file could not be changed again within the same second. */
const SETTLED_MS = 60_000

/** What a server says of a file. */
export interface Version {
  sizeBytes?: number
  etag?: string
}

/** A file that was found, and has yet to be read. */
export interface RemoteFile extends Version {
  /** Without its query. */
  name: string
  /** Set for an object in S3, as two servers may have buckets of one name. */
  s3Server?: string
  /** Signs anew each time. */
  url(): Promise<URL>
}

/** Takes all of `content`, or keeps none of it. It is called again if the download must start over. */
export type Sink<T> = (content: AsyncIterable<Uint8Array>, sizeBytes: number | undefined) => Promise<T>

export class Downloader {
  readonly #client: SourceClient
  readonly #patience: Patience

  constructor(patience: Patience = PATIENCE) {
    this.#client = new SourceClient(patience.stallMs)
    this.#patience = patience
  }

  /** Asks for one byte, as a presigned address allows no HEAD. */
  describe(source: Source): Promise<Version> {
    return new Retries(this.#patience, source).run(async () => {
      let answer = await this.#client.get(source, 'bytes=0-0')
      // An empty file has no first byte.
      if (answer.statusCode === 416) {
        answer.body.destroy()
        answer = await this.#client.get(source)
      }
      if (answer.statusCode === 206) await answer.body.dump()
      else answer.body.destroy()
      return checkedVersion(source, answer)
    })
  }

  download<T>(source: Source, sink: Sink<T>): Promise<T> {
    const retries = new Retries(this.#patience, source)
    return retries.run(async () => {
      const answer = await this.#client.get(source)
      try {
        const { sizeBytes = source.sizeBytes } = checkedVersion(source, answer)
        if (sizeBytes === undefined && !/chunked/i.test(headerOf(answer, 'transfer-encoding') ?? '')) {
          const cause = 'the server does not say where it ends, so a part would pass for the whole'
          throw failure(source, 'final', `${cause}: download it yourself, and give the file as an input`)
        }
        return await sink(this.#content({ ...source, sizeBytes }, answer, retries), sizeBytes)
      } finally {
        answer.body.destroy()
      }
    })
  }

  async *#content(source: Source, first: Answer, retries: Retries): AsyncGenerator<Uint8Array> {
    const { sizeBytes } = source
    const mark = markOf(first)
    let [answer, offset] = [first, 0]
    for (;;) {
      let fault: unknown
      try {
        for await (const chunk of answer.body) {
          offset += chunk.length
          assertFits(source, offset)
          retries.reached(offset)
          yield chunk
        }
        if (offset >= (sizeBytes ?? 0)) return
      } catch (error) {
        if (error instanceof SourceError) throw error
        fault = error
      }
      const ofAll = sizeBytes === undefined ? '' : ` of its ${sizeBytes}`
      const cut = this.#client.explain(source, fault, `after ${offset}${ofAll} bytes`)
      if (mark === undefined) throw cut
      await retries.pauseAfter(cut)
      answer = await retries.run(() => this.#client.get(source, `bytes=${offset}-`))
      try {
        checkedVersion(source, answer)
        if (![mark, undefined].includes(markOf(answer))) throw changed(source, 'while it was being read')
        const isTheRest = answer.statusCode === 206 && headerOf(answer, 'content-range')?.startsWith(`bytes ${offset}-`)
        if (!isTheRest || markOf(answer) !== mark || sizeBytes === undefined) throw cut
      } catch (error) {
        answer.body.destroy()
        throw error
      }
    }
  }
}

/** Counts the faults since a download last got further than ever before. */
class Retries {
  readonly #patience: Patience
  readonly #source: Source
  #faults = 0
  #furthest = 0
  #furthestAtMs = performance.now()

  constructor(patience: Patience, source: Source) {
    this.#patience = patience
    this.#source = source
  }

  reached(offset: number): void {
    if (offset <= this.#furthest) return
    this.#furthest = offset
    this.#furthestAtMs = performance.now()
    this.#faults = 0
  }

  async run<T>(attempt: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await attempt()
      } catch (error) {
        await this.pauseAfter(error)
      }
    }
  }

  /** Throws `error` unless another try may help. */
  async pauseAfter(error: unknown): Promise<void> {
    if (!(error instanceof SourceError) || (error.kind !== 'passing' && error.kind !== 'unreachable')) throw error
    if (error.kind === 'unreachable' && this.#furthest === 0 && this.#faults >= PAUSES_BEFORE_CONTACT) throw error
    const pauseMs = this.#patience.pausesMs[this.#faults++]
    if (pauseMs === undefined || performance.now() - this.#furthestAtMs > this.#patience.giveUpMs) {
      throw new SourceError('final', error.message)
    }
    await sleep(pauseMs, undefined, { signal: this.#source.signal })
  }
}

function checkedVersion(source: Source, answer: Answer): Version {
  const length =
    answer.statusCode === 200 ? headerOf(answer, 'content-length') : headerOf(answer, 'content-range')?.split('/')[1]
  const sizeBytes = length !== undefined && /^\d+$/.test(length) ? Number(length) : undefined
  const etag = strongEtag(headerOf(answer, 'etag'))
  if (sizeBytes !== undefined && sizeBytes !== (source.sizeBytes ?? sizeBytes)) {
    throw changed(source, `from ${source.sizeBytes} to ${sizeBytes} bytes`)
  }
  if (etag !== undefined && etag !== (strongEtag(source.etag) ?? etag)) throw changed(source, 'and has another ETag')
  assertFits(source, sizeBytes ?? 0)
  return { sizeBytes, etag }
}

function assertFits(source: Source, bytes: number): void {
  if (bytes > (source.sizeBytes ?? bytes)) throw changed(source, `and has more than its ${source.sizeBytes} bytes`)
  if (bytes <= LIMITS.remoteFileBytes) return
  throw failure(source, 'final', `it is larger than the limit of ${formatSize(LIMITS.remoteFileBytes)}: split it`)
}

function changed(source: Source, how: string): SourceError {
  return failure(source, 'final', `the source changed ${how}: submit again once it is written`)
}

/** Without its quotes, which servers' listings and answers do not agree on. A weak one does not stand for the bytes. */
function strongEtag(etag: string | undefined): string | undefined {
  return !etag || etag.startsWith('W/') || etag.length > LIMITS.nameLength ? undefined : etag.replaceAll('"', '')
}

/** What two answers share only if they are of the same bytes. */
function markOf(answer: Answer): string | undefined {
  const modified = headerOf(answer, 'last-modified')
  const ageMs = Date.parse(headerOf(answer, 'date') ?? '') - Date.parse(modified ?? '')
  return strongEtag(headerOf(answer, 'etag')) ?? (ageMs >= SETTLED_MS ? modified : undefined)
}
