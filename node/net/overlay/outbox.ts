/** Messages on their way to one peer, in order. Whatever has gathered leaves as one frame. */
import { LIMITS } from '../../../protocols/limits.ts'

/** Frames are kept to this size, so that a reader is not held up. One larger message gets a frame to itself. */
const USUAL_FRAME_BYTES = 1024 * 1024

export class Outbox {
  #messages: { json: string; bytes: number }[] = []
  #bytes = 0

  get bytes(): number {
    return this.#bytes
  }

  /** False if no frame could hold the message. */
  add(json: string): boolean {
    const bytes = Buffer.byteLength(json) + ','.length
    if (bytes + '['.length > LIMITS.frameBytes) return false
    this.#messages.push({ json, bytes })
    this.#bytes += bytes
    return true
  }

  takeFrame(): Uint8Array | undefined {
    const taken: string[] = []
    let bytes = 0
    for (const message of this.#messages) {
      if (taken.length > 0 && bytes + message.bytes > USUAL_FRAME_BYTES) break
      taken.push(message.json)
      bytes += message.bytes
    }
    if (taken.length === 0) return undefined
    this.#messages = this.#messages.slice(taken.length)
    this.#bytes -= bytes
    return Buffer.from(`[${taken.join(',')}]`)
  }
}
