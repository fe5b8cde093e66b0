/** Requests to other people's servers: through the proxy unless they are on loopback, and with a limit on silence. */
import { Agent, type Dispatcher, EnvHttpProxyAgent, request } from 'undici'
import { isLoopback } from '../../protocols/loopback.ts'

const REDIRECTS = [301, 302, 303, 307, 308]

export type Answer = Dispatcher.ResponseData

interface Request extends Partial<Pick<Dispatcher.RequestOptions, 'method' | 'body' | 'signal'>> {
  headers: Record<string, string>
}

interface Settings {
  stallMs?: number
  /** Without it, only HTTPS_PROXY calls for a proxy. With it, HTTP_PROXY does too. */
  takesAnyProxy?: boolean
}

export class HttpClient {
  readonly #limits: Agent.Options
  readonly #direct: Agent
  readonly #mayUseProxy: boolean
  /** It prints a warning when it is made, so that waits until it is needed. */
  #proxied: EnvHttpProxyAgent | undefined

  constructor({ stallMs, takesAnyProxy }: Settings = {}) {
    this.#limits = { connectTimeout: stallMs, headersTimeout: stallMs, bodyTimeout: stallMs }
    this.#direct = new Agent(this.#limits)
    this.#mayUseProxy = Boolean(takesAnyProxy || process.env.https_proxy || process.env.HTTPS_PROXY)
  }

  /** It follows no redirect, as each caller has its own rules for where one may lead. */
  request(url: URL, { headers, ...options }: Request): Promise<Answer> {
    const dispatcher = this.#dispatcherFor(url)
    return request(url, { ...options, dispatcher, headers: { 'user-agent': 'peerbatch', ...headers } })
  }

  /** Also ends the requests that are under way. */
  async close(): Promise<void> {
    await Promise.all([this.#direct.destroy(), this.#proxied?.destroy()])
  }

  #dispatcherFor(url: URL): Dispatcher {
    if (!this.#mayUseProxy || isLoopback(url.hostname) || this.#direct.destroyed) return this.#direct
    this.#proxied ??= new EnvHttpProxyAgent(this.#limits)
    return this.#proxied
  }
}

export function headerOf({ headers }: Answer, name: string): string | undefined {
  const value = headers[name]
  return typeof value === 'string' ? value : undefined
}

/** Where it redirects to, as the server wrote that. */
export function redirectOf(answer: Answer): string | undefined {
  return REDIRECTS.includes(answer.statusCode) ? headerOf(answer, 'location') : undefined
}
