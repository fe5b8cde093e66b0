/**
 * How many bytes may be on their way here from one site. Too few leave a long link idle. Too many wait in its buffers,
 * and every message between the two sites waits behind them. So the window is what the link delivers in a round trip
 * and a little more, and both are learned from the replies. The asker alone decides, so this holds with any source.
 */
import '../base/polyfill.ts'
import { raceSignal } from 'race-signal'
import { CHUNK_BYTES } from '../../protocols/files.ts'

const KiB = 1024
const MiB = 1024 * KiB
/** `spare` keeps a transfer going however long its replies take. */
const WINDOW_BYTES = { first: 256 * KiB, spare: 32 * KiB, most: 64 * MiB }
const LEAST_CHUNK_BYTES = 16 * KiB
const CHUNKS_PER_WINDOW = 4
/** A reply should take this many round trips, and wait this long besides. */
const TARGET = { roundTrips: 1.25, queueMs: 100 }
/** This keeps a short link to four whole chunks. More would outlive V8's young generation, and cost full collections. */
const QUEUE_BYTES = 3 * CHUNK_BYTES
/** A burst of replies is timed over at least this long, which lets the window grow about tenfold in a round trip. */
const BURST = { leastMs: 25, ofTarget: 1 / 10 }
/** Replies that take this many times the target, for this long, wait behind something other than their own. */
const LATE = { targets: 1.5, forMs: 10_000 }
/** A window this full measures a link even if it does not fill it. */
const TELLING_BYTES = 2 * MiB
/** Compression outruns a link up to this speed, 200 Mbit/s, several times over. */
const COMPRESS_BELOW_BYTES_PER_MS = 25_000
/** A source that compresses for this much of the time may be slower than its link, so the link is now and then tried without. */
const BUSY_SOURCE = { share: 0.6, trialEveryMs: 10_000, trialTargets: 3 }

/** The downloads of one fetch. Fetches take equal parts of the window, by bytes. */
export interface WindowShare {
  servedBytes: number
  /** One request for a small file at a time goes ahead of all others, even if the window is full. */
  isSmall: boolean
}

/** The moment of a request. */
export interface Asked {
  atMs: number
  deliveredBytes: number
  /** It went out alone, to time the bare round trip. */
  isProbe: boolean
}

interface Waiter {
  share: WindowShare
  bytes: number
  admit(): void
}

export class TransferWindow {
  readonly #onSpeed: (bytesPerMs: number) => void
  readonly #waiting = new Set<Waiter>()
  #heldBytes = 0
  #lastAdmittedBytes = 0
  #isOneAhead = false
  /** Of the share that was admitted last. One that begins, or has rested, goes on from here. */
  #servedBytes = 0

  #roundTripMs: number | undefined
  #bytesPerMs = 0
  #isMeasured = false
  #deliveredBytes = 0
  #burst: { atMs: number; bytes: number }[] = []
  #lateSinceMs: number | undefined
  #isProbing = false

  #source = { sinceMs: 0, compressingMs: 0 }
  #trialAtMs = Number.NEGATIVE_INFINITY

  /** `onSpeed` is called with each reply that tells the link's speed. */
  constructor(onSpeed: (bytesPerMs: number) => void) {
    this.#onSpeed = onSpeed
  }

  get bytes(): number {
    if (this.#roundTripMs === undefined) return WINDOW_BYTES.first
    const onWireBytes = this.#bytesPerMs * this.#roundTripMs
    const queuedBytes = Math.min(this.#bytesPerMs * TARGET.queueMs, QUEUE_BYTES + onWireBytes / 2)
    return Math.min(TARGET.roundTrips * onWireBytes + queuedBytes + WINDOW_BYTES.spare, WINDOW_BYTES.most)
  }

  /** How much one request should bring. */
  get chunkBytes(): number {
    if (this.bytes >= QUEUE_BYTES) return CHUNK_BYTES
    const steps = Math.floor(this.bytes / CHUNKS_PER_WINDOW / LEAST_CHUNK_BYTES)
    return Math.max(steps, 1) * LEAST_CHUNK_BYTES
  }

  /** Undefined until the link's speed is known. */
  get compressionPays(): boolean | undefined {
    if (!this.#isMeasured) return undefined
    const isOnTrial = performance.now() - this.#trialAtMs < BUSY_SOURCE.trialTargets * this.#targetMs
    return !isOnTrial && this.#bytesPerMs < COMPRESS_BELOW_BYTES_PER_MS
  }

  /** Waits for room, and resolves to what gives it back. Hold it until the reply is written, as that bounds memory. */
  async acquire(share: WindowShare, bytes: number, signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted()
    if (share.isSmall && !this.#isOneAhead && !this.#isProbing) {
      this.#isOneAhead = true
      return () => {
        this.#isOneAhead = false
      }
    }
    const release = (): void => {
      this.#heldBytes -= bytes
      this.#admit()
    }
    const { promise, resolve } = Promise.withResolvers<void>()
    const waiter = { share, bytes, admit: resolve }
    share.servedBytes = Math.max(share.servedBytes, this.#servedBytes)
    this.#waiting.add(waiter)
    this.#admit()
    await raceSignal(promise, signal).catch((error) => {
      if (!this.#waiting.delete(waiter)) release()
      throw error
    })
    return release
  }

  /** An exchange with the site took this long, so the round trip is no longer. */
  noteRoundTrip(ms: number): void {
    const isFirst = this.#roundTripMs === undefined
    this.#roundTripMs = Math.min(this.#roundTripMs ?? ms, ms)
    if (isFirst) this.#bytesPerMs = (WINDOW_BYTES.first - WINDOW_BYTES.spare) / this.#targetMs
  }

  noteAsked(): Asked {
    const isProbe = this.#isProbing && this.#heldBytes <= this.#lastAdmittedBytes
    return { atMs: performance.now(), deliveredBytes: this.#deliveredBytes, isProbe }
  }

  /** `bytes` is what crossed the link, and `compressingMs` how long the source took to make them so few. */
  noteReply(asked: Asked, bytes: number, compressingMs = 0): void {
    const nowMs = performance.now()
    const tookMs = Math.max(nowMs - asked.atMs, 1)
    this.#deliveredBytes += bytes
    this.#followRoundTrip(asked, tookMs, nowMs)
    this.#watchSource(compressingMs, nowMs)

    const meanwhileBytes = this.#deliveredBytes - asked.deliveredBytes
    const seen = Math.max(meanwhileBytes / tookMs, this.#burstSpeed(bytes, tookMs, nowMs))
    const isFull = tookMs > this.#targetMs
    // A slow reply that came in time shows only that little was asked for.
    if (seen > this.#bytesPerMs) this.#bytesPerMs = seen
    else if (isFull) this.#bytesPerMs += (seen - this.#bytesPerMs) * Math.min((2 * bytes) / this.bytes, 1)

    if (meanwhileBytes >= (isFull ? this.bytes / 2 : TELLING_BYTES)) {
      this.#isMeasured = true
      this.#onSpeed(this.#bytesPerMs)
    }
    this.#admit()
  }

  get #targetMs(): number {
    return TARGET.roundTrips * (this.#roundTripMs ?? 0) + TARGET.queueMs
  }

  #admit(): void {
    while (this.#waiting.size > 0 && this.#heldBytes < (this.#isProbing ? 1 : this.bytes)) {
      const next = [...this.#waiting].reduce((a, b) => (b.share.servedBytes < a.share.servedBytes ? b : a))
      this.#waiting.delete(next)
      this.#servedBytes = next.share.servedBytes
      next.share.servedBytes += next.bytes
      this.#heldBytes += next.bytes
      this.#lastAdmittedBytes = next.bytes
      next.admit()
    }
  }

  /** A longer route, or other traffic, would shrink the window to nothing. So it is emptied, to time a round trip afresh. */
  #followRoundTrip({ isProbe }: Asked, tookMs: number, nowMs: number): void {
    if (isProbe) {
      this.#roundTripMs = tookMs
      this.#isProbing = false
    }
    this.noteRoundTrip(tookMs)
    if (tookMs <= LATE.targets * this.#targetMs) this.#lateSinceMs = undefined
    else if (this.#lateSinceMs === undefined) this.#lateSinceMs = nowMs
    else if (nowMs - this.#lateSinceMs > LATE.forMs) this.#isProbing = true
  }

  /** Replies that have not waited, and come close together, show what the link can carry long before it is full. */
  #burstSpeed(bytes: number, tookMs: number, nowMs: number): number {
    const spanMs = Math.max(BURST.leastMs, BURST.ofTarget * this.#targetMs)
    if (tookMs - (this.#roundTripMs ?? 0) > 2 * spanMs) return 0
    this.#burst = [...this.#burst.filter(({ atMs }) => nowMs - atMs < spanMs), { atMs: nowMs, bytes }]
    return this.#burst.length > 1 ? this.#burst.reduce((sum, reply) => sum + reply.bytes, 0) / spanMs : 0
  }

  #watchSource(compressingMs: number, nowMs: number): void {
    this.#source.compressingMs += compressingMs
    const forMs = nowMs - this.#source.sinceMs
    if (forMs < this.#targetMs) return
    const isBusy = this.#source.compressingMs > BUSY_SOURCE.share * forMs
    if (isBusy && nowMs - this.#trialAtMs > BUSY_SOURCE.trialEveryMs) this.#trialAtMs = nowMs
    this.#source = { sinceMs: nowMs, compressingMs: 0 }
  }
}
