/** HTTP as a registry needs it: HTTPS beyond loopback, and redirects that keep a login from other servers. */
import { isLoopback } from '../../../../protocols/loopback.ts'
import { type Answer as HttpAnswer, HttpClient, redirectOf } from '../../../remote-data/http-client.ts'
import { ImageError } from './image-error.ts'
import { MAX_DOCUMENT_BYTES } from './manifests.ts'

const MAX_REDIRECTS = 10

/** `url` is where the answer came from, after any redirects. */
export type Answer = HttpAnswer & { url: URL }

export interface Question {
  method?: 'GET' | 'HEAD'
  accept?: string
  authorization?: string | undefined
  /** Makes it a POST. It holds a secret, so it follows no redirect. */
  form?: URLSearchParams
}

export class RegistryHttp {
  readonly #http: HttpClient
  readonly #allowsPlainHttp: boolean

  constructor(registry: URL, stallMs: number) {
    this.#http = new HttpClient({ stallMs, takesAnyProxy: true })
    this.#allowsPlainHttp = isLoopback(registry.hostname)
  }

  async ask(first: URL, { method = 'GET', accept = '*/*', authorization, form }: Question): Promise<Answer> {
    let url = first
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      this.#assertAllowed(url)
      const answer = await this.#http.request(url, {
        method: form ? 'POST' : method,
        body: form?.toString() ?? null,
        headers: {
          accept,
          ...(authorization && url.origin === first.origin && { authorization }),
          ...(form && { 'content-type': 'application/x-www-form-urlencoded' }),
        },
      })
      const location = redirectOf(answer)
      if (form || location === undefined) return { ...answer, url }
      await answer.body.dump()
      url = new URL(location, url)
    }
    throw new ImageError(`${first.host} redirects without end. Tell its administrator`)
  }

  /** Also ends the requests that are under way. */
  close(): Promise<void> {
    return this.#http.close()
  }

  #assertAllowed(url: URL): void {
    if (url.protocol !== 'https:' && !(url.protocol === 'http:' && this.#allowsPlainHttp && isLoopback(url.hostname))) {
      throw new ImageError(
        `the registry points to ${url.protocol}//${url.host}, but only HTTPS is used beyond loopback`,
      )
    }
  }
}

export async function readBody({ body, url }: Answer): Promise<Buffer> {
  const chunks: Buffer[] = []
  let bytes = 0
  for await (const chunk of body) {
    bytes += chunk.length
    if (bytes > MAX_DOCUMENT_BYTES) throw new ImageError(`${url.host} sends too much for a manifest or a config`)
    chunks.push(chunk)
  }
  return Buffer.concat(chunks)
}
