/** Serves the dashboard's files, as scripts/bundle-dashboard.js built them. They hold no data, so they need no token. */
import { readFile } from 'node:fs/promises'
import type { FastifyInstance } from 'fastify'
import { packagePath } from '../../base/package-path.ts'

const FILES = [
  { url: '/', file: 'index.html', type: 'text/html' },
  { url: '/dashboard.js', file: 'dashboard.js', type: 'text/javascript' },
  { url: '/dashboard.css', file: 'dashboard.css', type: 'text/css' },
  { url: '/icon.svg', file: 'icon.svg', type: 'image/svg+xml' },
]

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  // Previews of users' pictures are data: addresses. A browser runs nothing that is in a picture.
  "img-src 'self' data:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // With no policy to make one, no string can become markup.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
]

const HEADERS = {
  'content-security-policy': POLICY.join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-cache',
}

export function addDashboardRoutes(app: FastifyInstance): void {
  for (const { url, file, type } of FILES) {
    let bytes: Buffer | undefined
    app.get(url, { config: { isPublic: true } }, async (_request, reply) => {
      bytes ??= await readFile(packagePath(`dist/dashboard/${file}`))
      return reply.headers(HEADERS).type(`${type}; charset=utf-8`).send(bytes)
    })
  }
}
