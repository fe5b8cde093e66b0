/**
 * Frames from one peer, on their way to being handled. They are read a slice at a time, so a peer that sends much
 * delays only itself. A bad message costs only itself, until the peer has sent too many.
 */
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Logger } from 'pino'
import { z } from 'zod'
import { Enclosure, Speed } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { RosterMessage } from '../../../protocols/membership.ts'
import { PeerMessage } from '../../../protocols/peer.ts'
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import { FrameLimitError, parseFrame } from '../../base/frames.ts'
import { RateLimitError, type RateLimits } from './rate-limits.ts'

/** How long one peer's messages may keep the node from everything else. */
const SLICE_MS = 20
const MESSAGES_AT_ONCE = 32
const LinkMessage = z.discriminatedUnion('type', [...PeerMessage.options, RosterMessage, Enclosure, Speed])
export type LinkMessage = z.infer<typeof LinkMessage>
const KNOWN_TYPES = new Set<string>(LinkMessage.options.map((option) => option.shape.type.value))
const Typed = z.object({ type: z.string() })

export interface InboxOptions {
  rateLimits: RateLimits
  log: Logger
  onMessages(messages: PeerMessage[]): void
  /** Nothing more is read until it resolves. */
  onRoster(message: RosterMessage): Promise<void>
  /** Called before the messages that follow it are handed on. */
  onAside(message: Enclosure | Speed): void
  onFailure(error: unknown): void
}

export class Inbox {
  readonly #options: InboxOptions
  #read = Promise.resolve()
  #unreadBytes = 0
  #sliceMs = 0
  #closed = false

  constructor(options: InboxOptions) {
    this.#options = options
  }

  /** Resolves once the frames so far have been handled. */
  get drained(): Promise<void> {
    return this.#read
  }

  /** Throws `RateLimitError` if the peer is too far ahead. */
  add(frame: Uint8Array): void {
    this.#options.rateLimits.countMessages(1)
    this.#unreadBytes += frame.length
    if (this.#unreadBytes > PEER_LIMITS.backlogBytes) throw new RateLimitError('sent more than this site can read')
    this.#read = this.#read
      .then(() => (this.#closed ? undefined : this.#handle(frame)))
      .catch(this.#options.onFailure)
      .then(() => {
        this.#unreadBytes -= frame.length
      })
  }

  /** Nothing more is delivered. */
  close(): void {
    this.#closed = true
  }

  async #handle(frame: Uint8Array): Promise<void> {
    const { rateLimits, onMessages, onRoster, onAside } = this.#options
    let sinceMs = performance.now()
    const items = this.#parse(frame)
    rateLimits.countMessages(Math.max(items.length - 1, 0))
    let at = 0
    do {
      const read = items.slice(at, at + MESSAGES_AT_ONCE).flatMap((item) => this.#validate(item) ?? [])
      const messages: PeerMessage[] = []
      for (const message of read) {
        if (this.#closed) break
        if (message.type === 'roster') {
          rateLimits.countMessages(message.statements.length)
          await onRoster(message)
        } else if (message.type === 'enclosure' || message.type === 'speed') onAside(message)
        else messages.push(message)
      }
      if (messages.length > 0 && !this.#closed) onMessages(messages)

      this.#sliceMs += performance.now() - sinceMs
      if (this.#sliceMs > SLICE_MS) this.#sliceMs = await nextTurn(0)
      sinceMs = performance.now()
      at += MESSAGES_AT_ONCE
    } while (at < items.length && !this.#closed)
  }

  #parse(frame: Uint8Array): unknown[] {
    try {
      const items = parseFrame(frame)
      if (Array.isArray(items)) return items
    } catch (error) {
      if (error instanceof FrameLimitError) throw error
    }
    this.#options.rateLimits.countInvalid()
    this.#options.log.warn('dropped a frame that is not a JSON list')
    return []
  }

  /** An unknown type is a newer release's, and no fault. */
  #validate(item: unknown): LinkMessage | undefined {
    const type = Typed.safeParse(item).data?.type
    if (type !== undefined && !KNOWN_TYPES.has(type)) return undefined
    const parsed = LinkMessage.safeParse(item)
    if (parsed.success) return parsed.data
    this.#options.rateLimits.countInvalid()
    const issue = parsed.error.issues[0]
    const field = issue?.path.join('.').slice(0, LIMITS.nameLength)
    this.#options.log.warn({ type, field, problem: issue?.message }, 'dropped an invalid message')
    return undefined
  }
}
