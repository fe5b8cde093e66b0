/** Makes the tokens with which workers join. A token's secret is derived from the site's key, so nothing is stored. */
import { createHmac, randomBytes } from 'node:crypto'
import { WorkerId } from '../../../protocols/ids.ts'
import { REMOTE_LIMITS, type Ticket, type WorkerToken } from '../../../protocols/remote-worker.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { advertisedAddresses } from '../../base/addresses.ts'
import { ActionError } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { OPEN_THE_PORT } from '../../documents/site-file.ts'
import { issuePass } from '../../net/trust/relay-pass.ts'
import { relayedAddresses } from '../../net/trust/relays-file.ts'
import type { SiteKey } from '../../net/trust/site-key.ts'
import { formatToken } from './token.ts'

export interface TokenIssuer {
  folder: SiteFolder
  config: SiteConfig
  key: SiteKey
}

/** For `peerbatch worker --join`. */
export function issueToken(issuer: TokenIssuer): { token: string; expiresAt: string } {
  const expiresAtMs = Date.now() + REMOTE_LIMITS.tokenMs
  const token = tokenFor(issuer, WorkerId.parse(`w-${randomBytes(6).toString('hex')}`), expiresAtMs)
  return { token: formatToken(token), expiresAt: new Date(expiresAtMs).toISOString() }
}

/** The token of an instance or a pilot has no expiry, and is the same each time. */
export function tokenFor({ folder, config, key }: TokenIssuer, worker: WorkerId, expiresAtMs?: number): WorkerToken {
  if (!config.workers) throw new ActionError(`this site takes no remote workers: ${OPEN_THE_PORT}`)
  const addresses = advertisedAddresses({ ...config, ...config.workers })
  const token = { node: key.id, addresses, ticket: ticketFor(key, worker, expiresAtMs) }
  const relayed = relayedAddresses(folder, config)
  if (relayed.length === 0) return token
  return { ...token, addresses: [...addresses, ...relayed], pass: issuePass(key, 'workers') }
}

export function ticketFor(key: SiteKey, worker: WorkerId, expiresAtMs?: number): Ticket {
  const claim = JSON.stringify(['peerbatch worker ticket', worker, expiresAtMs ?? null])
  return { worker, expiresAtMs, secret: createHmac('sha256', key.privateKey.raw).update(claim).digest('base64url') }
}
