/** Checks a request's Signature Version 4, so that only those who hold the stand-in's secret can have it run a script. */
import { createHash, createHmac, timingSafeEqual } from 'node:crypto'
import type { IncomingMessage } from 'node:http'

const AUTHORIZATION = /^AWS4-HMAC-SHA256 Credential=[^/]+\/([^,]+), ?SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})$/
const MOST_SKEW_MS = 15 * 60_000

const sha256 = (text: string): string => createHash('sha256').update(text).digest('hex')
const hmac = (key: Buffer, text: string): Buffer => createHmac('sha256', key).update(text).digest()

/** For a request to `/` with no query, as all of the SDK's are. */
export function isSigned({ method, headers }: IncomingMessage, body: string, secret: string): boolean {
  const [, scope, names, signature] = AUTHORIZATION.exec(headers.authorization ?? '') ?? []
  const date = String(headers['x-amz-date'])
  const signedMs = Date.parse(date.replace(/^(\d{4})(\d\d)(\d\dT\d\d)(\d\d)/, '$1-$2-$3:$4:'))
  if (!scope || !names || !signature || !(Math.abs(Date.now() - signedMs) < MOST_SKEW_MS)) return false

  const signedHeaders = names.split(';').map((name) => `${name}:${String(headers[name]).replace(/\s+/g, ' ')}\n`)
  const request = [method, '/', '', signedHeaders.join(''), names, sha256(body)].join('\n')
  const key = scope.split('/').reduce(hmac, Buffer.from(`AWS4${secret}`))
  const expected = hmac(key, ['AWS4-HMAC-SHA256', date, scope, sha256(request)].join('\n'))
  return timingSafeEqual(expected, Buffer.from(signature, 'hex'))
}
