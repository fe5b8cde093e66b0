/** Why a source gave no file. Each message names the source without its query, the cause and the fix. */
import { InputError } from '../base/errors.ts'

/**
 * `missing`: there is no such file. `unreachable`: the server has never answered this machine. `not-allowed`: the
 * address, or one that it redirects to, is closed to this user. `passing`: asking again may help. `final`: it would not.
 */
export type SourceFailure = 'missing' | 'unreachable' | 'not-allowed' | 'passing' | 'final'

export class SourceError extends InputError {
  override name = 'SourceError'
  readonly kind: SourceFailure

  constructor(kind: SourceFailure, message: string) {
    super(message)
    this.kind = kind
  }
}

/** By the codes of S3 and the servers that follow it. */
const CAUSES: Record<string, string> = {
  NoSuchBucket: 'there is no such bucket: check its name, and AWS_ENDPOINT_URL',
  InvalidAccessKeyId: 'the server does not know the access key: check AWS_PROFILE, AWS_ACCESS_KEY_ID and the endpoint',
  SignatureDoesNotMatch: 'the signature is wrong: check the secret key, or copy the whole of a presigned address',
  ExpiredToken: 'the credentials have expired: log in to AWS again',
  RequestTimeTooSkewed: "this machine's clock is wrong: set it",
  InvalidObjectState: 'the object is in an archive: restore it first',
}

/** The server's own words are never passed on, as they may repeat the signature. */
export function causeOfRefusal(status: number, code: string | undefined, said: string): string {
  const answer = `(HTTP ${status}${code ? ` ${code}` : ''})`
  const known = code && Object.hasOwn(CAUSES, code) ? CAUSES[code] : undefined
  if (known) return known.replace(':', ` ${answer}:`)
  if (status === 404 || status === 410) return `it was not found ${answer}: check the address`
  if (status < 500 && /expired/i.test(said)) return `its signature has expired ${answer}: presign it again`
  if (status === 401 || status === 403) {
    return `access is denied ${answer}: check your rights, or that a presigned address has not expired`
  }
  if (isPassing(status)) return `the server is failing or busy ${answer}: try again later`
  return `the server did not do as asked ${answer}: check the address`
}

export const isPassing = (status: number): boolean => [408, 429, 500, 502, 503, 504].includes(status)
