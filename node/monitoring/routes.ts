/** The routes for monitors. /health needs no token, and so tells one bit. */
import type { FastifyInstance } from 'fastify'
import type { Site } from '../site/site.ts'

export function addMonitoringRoutes(app: FastifyInstance, site: Site): void {
  app.get('/health', { config: { isPublic: true } }, (_request, reply) => {
    const { isHealthy } = site
    return reply
      .code(isHealthy ? 200 : 503)
      .header('cache-control', 'no-store')
      .send({ status: isHealthy ? 'ok' : 'failing' })
  })

  // A node that nobody scrapes does not pay for measuring itself.
  let metrics: ReturnType<typeof startMetrics> | undefined
  app.get('/metrics', async (_request, reply) => {
    metrics ??= startMetrics(site)
    const { type, text } = await (await metrics)()
    return reply.type(type).send(text)
  })
}

async function startMetrics(site: Site): Promise<() => Promise<{ type: string; text: string }>> {
  return (await import('./metrics.ts')).metricsOf(site)
}
