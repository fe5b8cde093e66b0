/** HTTP as a registry needs it: proxies, time limits, and redirects that keep a login from other servers. */
import { isIPv4 } from 'node:net'
import { Agent, type Dispatcher, EnvHttpProxyAgent, request } from 'undici'
import { ImageError } from './image-error.ts'
import { MAX_DOCUMENT_BYTES } from './manifests.ts'

const MAX_REDIRECTS = 10
const REDIRECTS = [301, 302, 303, 307, 308]

/** `url` is where the answer came from, after any redirects. */
export type Answer = Dispatcher.ResponseData & { url: URL }

export interface Question {
  method?: 'GET' | 'HEAD'
  accept?: string
  authorization?: string | undefined
  /** Makes it a POST. It holds a secret, so it follows no redirect. */
  form?: URLSearchParams
}

export function isLoopback({ hostname }: URL): boolean {
  return hostname === 'localhost' || hostname === '[::1]' || (isIPv4(hostname) && hostname.startsWith('127.'))
}

export class RegistryHttp {
  readonly #direct: Agent
  readonly #options: Agent.Options
  readonly #allowsPlainHttp: boolean
  #proxied: EnvHttpProxyAgent | undefined

  constructor(registry: URL, stallMs: number) {
    this.#options = { connectTimeout: stallMs, headersTimeout: stallMs, bodyTimeout: stallMs }
    this.#direct = new Agent(this.#options)
    this.#allowsPlainHttp = isLoopback(registry)
  }

  async ask(first: URL, { method = 'GET', accept = '*/*', authorization, form }: Question): Promise<Answer> {
    let url = first
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const answer = await request(url, {
        dispatcher: this.#dispatcherFor(url),
        method: form ? 'POST' : method,
        body: form?.toString() ?? null,
        headers: {
          accept,
          'user-agent': 'peerbatch',
          ...(authorization && url.origin === first.origin && { authorization }),
          ...(form && { 'content-type': 'application/x-www-form-urlencoded' }),
        },
      })
      const { location } = answer.headers
      if (form || !REDIRECTS.includes(answer.statusCode) || typeof location !== 'string') return { ...answer, url }
      await answer.body.dump()
      url = new URL(location, url)
    }
    throw new ImageError(`${first.host} redirects without end. Tell its administrator`)
  }

  /** Also ends the requests that are under way. */
  async close(): Promise<void> {
    await Promise.all([this.#direct.destroy(), this.#proxied?.destroy()])
  }

  #dispatcherFor(url: URL): Dispatcher {
    if (url.protocol !== 'https:' && !(url.protocol === 'http:' && this.#allowsPlainHttp && isLoopback(url))) {
      throw new ImageError(
        `the registry points to ${url.protocol}//${url.host}, but only HTTPS is used beyond loopback`,
      )
    }
    if (isLoopback(url) || this.#direct.destroyed) return this.#direct
    this.#proxied ??= new EnvHttpProxyAgent(this.#options)
    return this.#proxied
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
