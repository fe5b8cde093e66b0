/**
 * Requests to one peer, sent without waiting for earlier replies. The stream opens on demand, closes when unused, and
 * is replaced after a failure. Replies come in order, so a request that was given up keeps its place until its reply
 * is dropped.
 */
import type { Stream } from '@libp2p/interface'
import { raceSignal } from 'race-signal'
import { FileReply, type FileRequest } from '../../protocols/files.ts'
import { errorMessage } from '../base/errors.ts'
import { Semaphore } from '../base/semaphore.ts'
import { widenWindowIfFast } from '../base/stream-window.ts'
import { MAX_REPLY_BYTES, readFileFrames, sendFileFrame } from './file-frames.ts'
import { TransferError } from './transfer-error.ts'

/** How long a peer that owes a reply may send nothing. */
const SILENCE_MS = 30_000
/** How long an unused stream waits for more requests. */
const LINGER_MS = 5_000

export interface Answer {
  reply: FileReply
  body: Uint8Array[]
}

type Open = (signal: AbortSignal) => Promise<Stream>

export class RequestPipeline {
  /** Held from before a request until its reply is dealt with. That is the flow control, and it bounds memory. */
  readonly window: Semaphore
  readonly #open: Open
  #current: PipelineStream | undefined

  constructor(open: Open, windowRequests: number) {
    this.#open = open
    this.window = new Semaphore(windowRequests)
  }

  /** Rejects with an `unreachable` TransferError, or with the signal's reason. */
  async ask(request: FileRequest, signal: AbortSignal): Promise<Answer> {
    signal.throwIfAborted()
    if (!this.#current || this.#current.ended) this.#current = new PipelineStream(this.#open)
    const answer = await raceSignal(this.#current.ask(request), signal)
    if (answer.reply.type !== 'failed') return answer
    throw new TransferError('unreachable', 'the other site could not read the file: its log has the cause')
  }
}

/** The life of one stream. */
class PipelineStream {
  readonly #end = new AbortController()
  readonly #unanswered: ({ request: FileRequest } & PromiseWithResolvers<Answer>)[] = []
  #stream: Stream | undefined
  #timer: NodeJS.Timeout | undefined

  constructor(open: Open) {
    this.#run(open).catch((error) => this.#fail(error))
  }

  get ended(): boolean {
    return this.#end.signal.aborted
  }

  ask(request: FileRequest): Promise<Answer> {
    const answer = Promise.withResolvers<Answer>()
    this.#unanswered.push({ request, ...answer })
    if (this.#unanswered.length === 1) this.#failIfSilent()
    try {
      if (this.#stream) sendFileFrame(this.#stream, request)
    } catch (error) {
      this.#fail(error)
    }
    return answer.promise
  }

  async #run(open: Open): Promise<void> {
    const stream = await open(this.#end.signal)
    this.#stream = stream
    widenWindowIfFast(stream)
    this.#end.signal.throwIfAborted()
    for (const { request } of this.#unanswered) sendFileFrame(stream, request)
    for await (const { head, body } of readFileFrames(stream, MAX_REPLY_BYTES, () => this.#timer?.refresh())) {
      const reply = FileReply.safeParse(head)
      const asked = reply.success ? this.#unanswered.shift() : undefined
      if (!reply.success || !asked) throw new Error('the other site broke the protocol')
      asked.resolve({ reply: reply.data, body })
      if (this.#unanswered.length === 0) this.#setTimer(LINGER_MS, () => this.#close(stream))
    }
    throw new Error('the connection closed')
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
