/** The digests by which manifests, configs and layers are named, as in `sha256:9f86…`. */
import { createHash } from 'node:crypto'
import { ImageError } from './image-error.ts'

export const DIGEST = /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/

export function digestOf(bytes: Uint8Array | string, algorithm = 'sha256'): string {
  return `${algorithm}:${createHash(algorithm).update(bytes).digest('hex')}`
}

export function checkDigest(bytes: Uint8Array, expected: string, what: string): void {
  compare(digestOf(bytes, algorithmOf(expected)), expected, what)
}

/** Passes the chunks on, and throws after the last if they do not have the expected digest. */
export async function* checked(
  chunks: AsyncIterable<Uint8Array>,
  expected: string,
  what: string,
): AsyncGenerator<Uint8Array> {
  const algorithm = algorithmOf(expected)
  const hash = createHash(algorithm)
  for await (const chunk of chunks) {
    hash.update(chunk)
    yield chunk
  }
  compare(`${algorithm}:${hash.digest('hex')}`, expected, what)
}

function algorithmOf(digest: string): string {
  return digest.slice(0, digest.indexOf(':'))
}

function compare(found: string, expected: string, what: string): void {
  if (found === expected) return
  throw new ImageError(
    `${what} has the digest ${found}, but should have ${expected}. It is damaged or was changed: push or save the image again`,
  )
}
