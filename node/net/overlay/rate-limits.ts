/** Keeps count of what one member sends, across its connections, and cuts it off for a while when that is too much. */
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'

export class TokenBucket {
  readonly #burst: number
  readonly #perMs: number
  #left: number
  #atMs = performance.now()

  constructor({ burst, perMinute }: { burst: number; perMinute: number }) {
    this.#burst = this.#left = burst
    this.#perMs = perMinute / 60_000
  }

  /** False, and nothing is spent, if there is too little left. */
  spend(amount: number): boolean {
    const nowMs = performance.now()
    this.#left = Math.min(this.#burst, this.#left + (nowMs - this.#atMs) * this.#perMs)
    this.#atMs = nowMs
    if (amount > this.#left) return false
    this.#left -= amount
    return true
  }
}

/** The member is cut off for this. The message is written to follow its name. */
export class RateLimitError extends Error {}

export class RateLimits {
  readonly #messages = new TokenBucket(PEER_LIMITS.messages)
  readonly #faults = new TokenBucket(PEER_LIMITS.invalidMessages)
  readonly #connections = new TokenBucket(PEER_LIMITS.connections)
  #cutOff = { why: '', forMs: 0, untilMs: Number.NEGATIVE_INFINITY }

  /** Why the member is cut off, while it is. */
  get offence(): string | undefined {
    return performance.now() < this.#cutOff.untilMs ? this.#cutOff.why : undefined
  }

  countMessages(count: number): void {
    if (!this.#messages.spend(count)) throw new RateLimitError('sent too many messages')
  }

  countInvalid(): void {
    if (!this.#faults.spend(1)) throw new RateLimitError('sent too many invalid messages')
  }

  /** False if the member connects too often. */
  countConnection(): boolean {
    return this.#connections.spend(1)
  }

  /** Returns for how long: twice the last time, unless that is long past. */
  cutOff(why: string): number {
    const { firstCutOffMs, longestCutOffMs } = PEER_LIMITS
    const nowMs = performance.now()
    const isRepeat = nowMs - this.#cutOff.untilMs < longestCutOffMs
    const forMs = isRepeat ? Math.min(2 * this.#cutOff.forMs, longestCutOffMs) : firstCutOffMs
    this.#cutOff = { why, forMs, untilMs: nowMs + forMs }
    return forMs
  }
}
