/** One GET of a source: its redirects, each of which must be allowed, its time limits, and its refusals in plain words. */
import { isEncryptedOrLocal, shown } from '../../protocols/addresses.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { isLoopback } from '../../protocols/loopback.ts'
import { formatDuration } from '../../protocols/units.ts'
import { errorCode } from '../base/errors.ts'
import { type Answer, HttpClient, redirectOf } from './http-client.ts'
import { causeOfRefusal, isPassing, SourceError, type SourceFailure } from './source-errors.ts'

const REFUSAL_BYTES = 8192
const NO_CONNECTION = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_(CONNECT_TIMEOUT|ABORTED))$/

export interface Source {
  url: URL
  /** What messages call it, if not by `url`. */
  name?: string
  /** These two are what it was said to have. Anything else is another version. */
  sizeBytes?: number
  etag?: string
  /** Without it, any address may be asked. */
  allows?: (url: URL) => boolean
  signal?: AbortSignal
}

export function failure({ name, url }: Source, kind: SourceFailure, cause: string): SourceError {
  return new SourceError(kind, `cannot read ${name ?? shown(url)}: ${cause}`)
}

export class SourceClient {
  readonly #stallMs: number
  readonly #http: HttpClient

  constructor(stallMs: number) {
    this.#stallMs = stallMs
    this.#http = new HttpClient({ stallMs })
  }

  /** The status is 200, or 206 or 416 if `range` asks for a part. The caller reads the body, or destroys it. */
  async get(source: Source, range?: string): Promise<Answer> {
    let { url } = source
    for (let redirects = 0; redirects <= LIMITS.redirects; redirects++) {
      assertOpen(source, url)
      const answer = await this.#http
        .request(url, {
          headers: { accept: '*/*', 'accept-encoding': 'identity', ...(range && { range }) },
          signal: source.signal,
        })
        .catch((error: unknown) => {
          throw this.explain(source, error, 'before it answered')
        })
      // The connection may break before anyone reads the body. Its reader is then told all the same.
      answer.body.on('error', () => {})
      const { statusCode: status } = answer
      if (status === 200 || (range && (status === 206 || status === 416))) return answer
      const location = redirectOf(answer)
      if (location === undefined || !URL.canParse(location, url.href)) throw await refusal(source, answer)
      answer.body.destroy()
      url = new URL(location, url)
    }
    throw failure(source, 'final', `it redirects more than ${LIMITS.redirects} times: check the address`)
  }

  /** Puts a fault of the network into words. Only its code is used, as its message may hold the address. */
  explain(source: Source, error: unknown, when: string): unknown {
    if (source.signal?.aborted) return source.signal.reason
    const code = errorCode(error) ?? 'no valid HTTP'
    if (/CERT|UNABLE_TO_(GET|VERIFY)/.test(code)) {
      const fix = "set NODE_EXTRA_CA_CERTS to its issuer's"
      return failure(source, 'unreachable', `the server's certificate is not trusted (${code}): ${fix}`)
    }
    if (NO_CONNECTION.test(code)) {
      return failure(source, 'unreachable', `the server cannot be reached (${code}): check the address and the network`)
    }
    const what = /^UND_ERR_(HEADERS|BODY)_TIMEOUT$/.test(code)
      ? `the server stalled for ${formatDuration(this.#stallMs / 1000)}`
      : 'the connection was cut short'
    return failure(source, 'passing', `${what} ${when}: try again later`)
  }
}

function assertOpen(source: Source, url: URL): void {
  const subject = url === source.url ? 'it' : `it redirects to ${shown(url)}, which`
  if (source.allows?.(url) === false) throw failure(source, 'not-allowed', `${subject} is not under data.urls`)
  if (!isEncryptedOrLocal(url) || (isLoopback(url.hostname) && !isLoopback(source.url.hostname))) {
    throw failure(source, 'final', `${subject} is not followed: a redirect must use HTTPS, and not lead to loopback`)
  }
}

async function refusal(source: Source, answer: Answer): Promise<SourceError> {
  const { statusCode: status } = answer
  let said = ''
  try {
    for await (const chunk of answer.body) {
      said += chunk
      if (said.length > REFUSAL_BYTES) break
    }
  } catch {
    // The status says enough.
  }
  const code = /<Code>([A-Za-z]{1,40})<\/Code>/.exec(said)?.[1]
  const kind = status === 404 ? 'missing' : isPassing(status) ? 'passing' : 'final'
  return failure(source, kind, causeOfRefusal(status, code, said))
}
