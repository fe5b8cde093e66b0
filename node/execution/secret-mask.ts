/** Puts asterisks over the secrets in what a task prints, one for each byte, so that offsets in a log stay as they are. */
import { LIMITS } from '../../protocols/limits.ts'
import type { Launch } from '../../protocols/worker.ts'

const ASTERISK = 0x2a

/** Each line counts by itself too: programs trim a value, and print its line ends as spaces or as `\n`. */
export function valuesToMask({ secrets, env }: Pick<Launch, 'secrets' | 'env'>): string[] {
  const values = (secrets?.names ?? []).map((name) => env[name] ?? '')
  const lines = values.flatMap((value) => value.split(/[\r\n]/)).map((line) => line.trim())
  return [...new Set([...values, ...lines])].filter(({ length }) => length >= LIMITS.shortestMaskedSecret)
}

/** For a log that comes in pieces. The end of a piece is held back while it could be the start of a secret. */
export class SecretMask {
  readonly #secrets: Buffer[]
  #held: { raw: Buffer; masked: Buffer } = { raw: Buffer.alloc(0), masked: Buffer.alloc(0) }

  constructor(values: string[]) {
    this.#secrets = values.map((value) => Buffer.from(value))
  }

  /** Returns what can be shown so far. */
  add(piece: Buffer): Buffer {
    const raw = Buffer.concat([this.#held.raw, piece])
    const masked = Buffer.concat([this.#held.masked, piece])
    let end = raw.length
    for (const secret of this.#secrets) {
      for (let at = raw.indexOf(secret); at >= 0; at = raw.indexOf(secret, at + 1))
        masked.fill(ASTERISK, at, at + secret.length)
      for (let at = Math.max(0, raw.length - secret.length + 1); at < end; at++) {
        if (raw[at] === secret[0] && raw.compare(secret, 0, raw.length - at, at) === 0) end = at
      }
    }
    this.#held = { raw: raw.subarray(end), masked: masked.subarray(end) }
    return masked.subarray(0, end)
  }

  /** What was held back, for when the log has ended. */
  rest(): Buffer {
    const { masked } = this.#held
    this.#held = { raw: Buffer.alloc(0), masked: Buffer.alloc(0) }
    return masked
  }
}
