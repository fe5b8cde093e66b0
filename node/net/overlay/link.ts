/** The one long-lived stream between two sites: frames of peer messages, both ways. Once closed it delivers nothing. */

import type { Connection, Stream } from '@libp2p/interface'
import type { Uint8ArrayList } from 'uint8arraylist'
import { LIMITS } from '../../../protocols/limits.ts'
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import { errorMessage } from '../../base/errors.ts'
import { encodeFrame, FrameLimitError, readFrames } from '../../base/frames.ts'
import { messageStreamToDuplex } from '../../base/libp2p.ts'
import { Inbox, type InboxOptions } from './inbox.ts'
import type { Outbox } from './outbox.ts'
import { RateLimitError } from './rate-limits.ts'

export interface LinkOptions extends Omit<InboxOptions, 'onFailure'> {
  stream: Stream
  connection: Connection
  /** May already hold messages. */
  outbox: Outbox
  onLimitPassed(why: string): void
  /** Called once, and never from within a call to the link. */
  onClosed(why: string): void
}

export class Link {
  readonly connection: Connection
  readonly outbox: Outbox
  readonly inbox: Inbox
  readonly #stream: Stream
  #wake: (() => void) | undefined
  #closed = false

  constructor({ stream, connection, outbox, onLimitPassed, onClosed, ...reading }: LinkOptions) {
    this.connection = connection
    this.outbox = outbox
    this.#stream = stream
    const fail = (error: unknown): string => {
      if (error instanceof RateLimitError || error instanceof FrameLimitError) onLimitPassed(error.message)
      this.close(errorMessage(error))
      return errorMessage(error)
    }
    this.inbox = new Inbox({ ...reading, onFailure: fail })
    const duplex = messageStreamToDuplex(stream)

    duplex.sink(this.#frames()).catch((error: unknown) => this.close(errorMessage(error)))
    void this.#read(readFrames(duplex.source, LIMITS.frameBytes))
      .catch(fail)
      .then((why) => {
        this.close(why)
        onClosed(why)
      })
  }

  /** Sends what was added to the outbox. */
  flush(): void {
    if (this.outbox.bytes + this.#stream.writeBufferLength > PEER_LIMITS.backlogBytes)
      this.close('the peer is not reading')
    this.#wake?.()
  }

  close(why: string): void {
    if (this.#closed) return
    this.#closed = true
    this.inbox.close()
    this.#wake?.()
    this.#stream.abort(new Error(why))
  }

  /** Resolves to why the link ended. */
  async #read(frames: AsyncIterable<Uint8ArrayList>): Promise<string> {
    for await (const frame of frames) {
      if (this.#closed) break
      this.inbox.add(frame.subarray())
    }
    await this.inbox.drained
    return 'the connection was closed'
  }

  async *#frames(): AsyncGenerator<Uint8Array> {
    while (!this.#closed) {
      const frame = this.outbox.takeFrame()
      if (frame) {
        yield encodeFrame(frame).subarray()
      } else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve
        })
      }
    }
  }
}
