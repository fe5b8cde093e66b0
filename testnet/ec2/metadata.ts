/** The part of an instance's metadata service that tells of a spot interruption. Like IMDSv2, it wants a token. */
import { createHash } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import type { Instance } from './instance.ts'

const MAX_TOKEN_SECONDS = 21_600

export interface Reply {
  status: number
  body?: string
}

export function answerMetadata(instance: Instance, path: string, { method, headers }: IncomingMessage): Reply {
  const tokenUntil = (ms: number): string =>
    `${ms}.${createHash('sha256').update(`${instance.id}${ms}`).digest('base64url')}`

  if (path === '/latest/api/token') {
    if (method !== 'PUT') return { status: 405 }
    const seconds = Number(headers['x-aws-ec2-metadata-token-ttl-seconds'])
    if (!Number.isInteger(seconds) || seconds < 1 || seconds > MAX_TOKEN_SECONDS) return { status: 400 }
    return { status: 200, body: tokenUntil(Date.now() + seconds * 1000) }
  }
  const token = String(headers['x-aws-ec2-metadata-token'])
  const untilMs = Number.parseInt(token, 10)
  if (token !== tokenUntil(untilMs) || !(untilMs > Date.now())) return { status: 401 }
  if (path !== '/latest/meta-data/spot/instance-action' || instance.reclaimedMs === undefined) return { status: 404 }
  const time = new Date(instance.reclaimedMs).toISOString().replace(/\.\d+/, '')
  return { status: 200, body: JSON.stringify({ action: 'terminate', time }) }
}
