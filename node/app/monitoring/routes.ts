/** The routes for monitors. /health needs no token, and so tells one bit. */

import type { FastifyInstance } from 'fastify'
import type { MetricComponents, Scrape } from './metrics.ts'

export function addMonitoringRoutes(app: FastifyInstance, site: MetricComponents): void {
  app.get('/health', { config: { isPublic: true } }, (_request, reply) => {
    const { isHealthy } = site
    return reply
      .code(isHealthy ? 200 : 503)
      .header('cache-control', 'no-store')
      .send({ status: isHealthy ? 'ok' : 'failing' })
  })

  // A node that nobody scrapes does not pay for measuring itself.
  let scrape: Promise<Scrape> | undefined
  app.get('/metrics', async (_request, reply) => {
    scrape ??= import('./metrics.ts').then(({ metricsOf }) => metricsOf(site))
    const { type, text } = await (await scrape)()
    return reply.type(type).send(text)
  })
}
