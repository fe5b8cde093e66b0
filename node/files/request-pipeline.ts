/**
 * Requests to one peer, sent without waiting for earlier replies. The stream opens on demand, closes when unused, and
 * is replaced after a failure. Replies come in order, so a request that was given up keeps its place until its reply
 * is dropped.
 */
import type { Stream } from '@libp2p/interface'
import { raceSignal } from 'race-signal'
import { FileReply, type FileRequest } from '../../protocols/files.ts'
import { errorMessage } from '../base/errors.ts'
import { widenWindow } from '../base/stream-window.ts'
import { MAX_REPLY_BYTES, readFileFrames, sendFileFrame } from './file-frames.ts'
import { lengthOf } from './incoming-file.ts'
import { TransferError } from './transfer-error.ts'
import type { Asked, TransferWindow } from './transfer-window.ts'

/** How long a peer that owes a reply may send nothing. */
const SILENCE_MS = 30_000
/** How long an unused stream waits for more requests. Opening another costs a round trip. */
const LINGER_MS = 60_000

export interface Answer {
  reply: FileReply
  body: Uint8Array[]
}

type Open = (signal: AbortSignal) => Promise<Stream>

/** It is told when requests go out and replies come. */
type Observer = Pick<TransferWindow, 'noteRoundTrip' | 'noteAsked' | 'noteReply'>

interface Unanswered extends PromiseWithResolvers<Answer> {
  request: FileRequest
  asked?: Asked | undefined
}

/** Its callers control the flow, by how much they leave unanswered. */
export class RequestPipeline {
  readonly #open: Open
  readonly #observer: Observer | undefined
  #current: PipelineStream | undefined

  constructor(open: Open, observer?: Observer) {
    this.#open = open
    this.#observer = observer
  }

  /** Opens the stream, as requests are likely to follow. */
  prepare(): void {
    this.#stream()
  }

  /** Rejects with an `unreachable` TransferError, or with the signal's reason. */
  async ask(request: FileRequest, signal: AbortSignal): Promise<Answer> {
    signal.throwIfAborted()
    const answer = await raceSignal(this.#stream().ask(request), signal)
    if (answer.reply.type !== 'failed') return answer
    throw new TransferError('unreachable', 'the other site could not read the file: its log has the cause')
  }

  #stream(): PipelineStream {
    if (!this.#current || this.#current.ended) this.#current = new PipelineStream(this.#open, this.#observer)
    return this.#current
  }
}

/** The life of one stream. */
class PipelineStream {
  readonly #end = new AbortController()
  readonly #unanswered: Unanswered[] = []
  readonly #observer: Observer | undefined
  #stream: Stream | undefined
  #timer: NodeJS.Timeout | undefined

  constructor(open: Open, observer: Observer | undefined) {
    this.#observer = observer
    this.#failIfSilent()
    this.#run(open).catch((error) => this.#fail(error))
  }

  get ended(): boolean {
    return this.#end.signal.aborted
  }

  ask(request: FileRequest): Promise<Answer> {
    const answer = { request, ...Promise.withResolvers<Answer>() }
    this.#unanswered.push(answer)
    if (this.#unanswered.length === 1) this.#failIfSilent()
    try {
      if (this.#stream) this.#send(this.#stream, answer)
    } catch (error) {
      this.#fail(error)
    }
    return answer.promise
  }

  async #run(open: Open): Promise<void> {
    const sinceMs = performance.now()
    const stream = await open(this.#end.signal)
    this.#observer?.noteRoundTrip(performance.now() - sinceMs)
    this.#stream = stream
    widenWindow(stream)
    this.#end.signal.throwIfAborted()
    for (const unanswered of this.#unanswered) this.#send(stream, unanswered)
    this.#closeIfUnused(stream)
    for await (const { head, body } of readFileFrames(stream, MAX_REPLY_BYTES, () => this.#timer?.refresh())) {
      const reply = FileReply.safeParse(head)
      const first = reply.success ? this.#unanswered.shift() : undefined
      if (!reply.success || !first) throw new Error('the other site broke the protocol')
      if (first.asked && reply.data.type === 'chunk') {
        this.#observer?.noteReply(first.asked, lengthOf(body), reply.data.brotli?.tookMs)
      }
      first.resolve({ reply: reply.data, body })
      this.#closeIfUnused(stream)
    }
    throw new Error('the connection closed')
  }

  #send(stream: Stream, unanswered: Unanswered): void {
    unanswered.asked = this.#observer?.noteAsked()
    sendFileFrame(stream, unanswered.request)
  }

  #closeIfUnused(stream: Stream): void {
    if (this.#unanswered.length === 0) this.#setTimer(LINGER_MS, () => this.#close(stream))
  }

  #close(stream: Stream): void {
    this.#end.abort()
    // The peer closes its end in turn, which ends `#run`.
    this.#failIfSilent()
    stream.close().catch((error) => this.#fail(error))
  }

  #fail(cause: unknown): void {
    const error = new TransferError('unreachable', `cannot reach the other site: ${errorMessage(cause)}`, { cause })
    clearTimeout(this.#timer)
    this.#timer = undefined
    this.#end.abort(error)
    this.#stream?.abort(error)
    for (const { reject } of this.#unanswered.splice(0)) reject(error)
  }

  #failIfSilent(): void {
    this.#setTimer(SILENCE_MS, () => this.#fail(new Error(`it sent nothing for ${SILENCE_MS / 1000} s`)))
  }

  #setTimer(ms: number, expire: () => void): void {
    clearTimeout(this.#timer)
    this.#timer = setTimeout(expire, ms).unref()
  }
}
