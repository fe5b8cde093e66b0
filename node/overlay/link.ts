/** The one long-lived stream between two sites: frames of peer messages, both ways. Once closed it delivers nothing. */

import type { Connection, Stream } from '@libp2p/interface'
import type { Logger } from 'pino'
import { z } from 'zod'
import { LIMITS } from '../../protocols/limits.ts'
import { PeerMessage } from '../../protocols/peer.ts'
import { errorMessage } from '../errors.ts'
import { decode, encode, messageStreamToDuplex, pipe } from './libp2p.ts'
import type { Outbox } from './outbox.ts'

const MAX_UNSENT_BYTES = 2 * LIMITS.frameBytes
const FRAMING = { maxDataLength: LIMITS.frameBytes }
const KNOWN_TYPES = new Set<string>(PeerMessage.options.map((option) => option.shape.type.value))
const Typed = z.object({ type: z.string() })

export interface LinkOptions {
  stream: Stream
  connection: Connection
  /** May already hold messages. */
  outbox: Outbox
  log: Logger
  onMessages(messages: PeerMessage[]): void
  /** Called once, and never from within a call to the link. */
  onClosed(why: string): void
}

export class Link {
  readonly connection: Connection
  readonly outbox: Outbox
  readonly #stream: Stream
  #wake: (() => void) | undefined
  #closed = false

  constructor({ stream, connection, outbox, log, onMessages, onClosed }: LinkOptions) {
    this.connection = connection
    this.outbox = outbox
    this.#stream = stream
    const duplex = messageStreamToDuplex(stream)

    pipe(this.#frames(), duplex.sink).catch((error: unknown) => this.close(errorMessage(error)))
    void pipe(
      duplex.source,
      (chunks) => decode(chunks, FRAMING),
      async (frames) => {
        for await (const frame of frames) {
          if (this.#closed) break
          const messages = readFrame(frame.subarray(), log)
          if (messages.length > 0) onMessages(messages)
        }
        return 'the connection was closed'
      },
    )
      .catch(errorMessage)
      .then((why) => {
        this.close(why)
        onClosed(why)
      })
  }

  /** Sends what was added to the outbox. */
  flush(): void {
    if (this.outbox.bytes + this.#stream.writeBufferLength > MAX_UNSENT_BYTES) this.close('the peer is not reading')
    this.#wake?.()
  }

  close(why: string): void {
    if (this.#closed) return
    this.#closed = true
    this.#wake?.()
    this.#stream.abort(new Error(why))
  }

  async *#frames(): AsyncGenerator<Uint8Array> {
    while (!this.#closed) {
      const frame = this.outbox.takeFrame()
      if (frame) {
        yield encode.single(frame, FRAMING).subarray()
      } else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve
        })
      }
    }
  }
}

/** A bad message costs only itself. An unknown type is a newer release's, and no fault. */
function readFrame(frame: Uint8Array, log: Logger): PeerMessage[] {
  let items: unknown
  try {
    items = JSON.parse(new TextDecoder().decode(frame))
  } catch {
    items = undefined
  }
  if (!Array.isArray(items)) {
    log.warn('dropped a frame that is not a JSON list')
    return []
  }
  const messages: PeerMessage[] = []
  let invalid = 0
  let first: object | undefined
  for (const item of items) {
    const parsed = PeerMessage.safeParse(item)
    if (parsed.success) {
      messages.push(parsed.data)
      continue
    }
    const type = Typed.safeParse(item).data?.type
    if (type !== undefined && !KNOWN_TYPES.has(type)) continue
    invalid++
    const issue = parsed.error.issues[0]
    first ??= { type, field: issue?.path.join('.').slice(0, LIMITS.nameLength), problem: issue?.message }
  }
  if (invalid > 0) log.warn({ invalid, first }, 'dropped invalid messages')
  return messages
}
