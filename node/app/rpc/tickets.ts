/**
 * Tickets for downloads. A browser saves a file straight to disk only if it follows a link, and a link has no headers.
 * So that no token stands in a URL, a ticket stands in for it: for one GET of one path, within a minute.
 */
import { randomBytes } from 'node:crypto'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'

const LIFETIME_MS = 60_000
const MOST_FOR_ONE_TOKEN = 100

export class Tickets {
  /** The token that each URL stands for. */
  readonly #tokens = new Map<string, string>()

  /** `POST /tickets/PATH` answers with the URL that gets `/PATH`, relative to the root. */
  addRoute(app: FastifyInstance, tokenOf: (request: FastifyRequest) => string | undefined): void {
    app.post('/tickets/*', (request, reply) => {
      const token = tokenOf(request) as string
      if ([...this.#tokens.values()].filter((other) => other === token).length >= MOST_FOR_ONE_TOKEN) {
        throw new RpcError(RPC_ERROR.busy, `you have ${MOST_FOR_ONE_TOKEN} unused tickets: use them, or wait a minute`)
      }
      const [path] = request.url.slice('/tickets/'.length).split('?')
      const url = `${path}?ticket=${randomBytes(24).toString('base64url')}`
      this.#tokens.set(`/${url}`, token)
      setTimeout(() => this.#tokens.delete(`/${url}`), LIFETIME_MS).unref()
      return reply.code(201).header('cache-control', 'no-store').send({ url })
    })
  }

  /** The token that a request's ticket stands for, if it has one. The ticket is then used up. */
  redeem({ method, url }: FastifyRequest): string | undefined {
    if (method !== 'GET') return undefined
    const token = this.#tokens.get(url)
    this.#tokens.delete(url)
    return token
  }
}
