/**
 * Which keys may work for a site. Redeeming a ticket binds its worker id to the dialler's key, on disk before the
 * answer is sent, and from then on only that key counts.
 */
import { timingSafeEqual } from 'node:crypto'
import { existsSync, readFileSync } from 'node:fs'
import { z } from 'zod'
import { WorkerId } from '../../../protocols/ids.ts'
import type { Admission, Ticket } from '../../../protocols/remote-worker.ts'
import { writeJson } from '../../base/durable-file.ts'
import { errorMessage } from '../../base/errors.ts'
import type { SiteKey } from '../../net/trust/site-key.ts'
import type { RunnerContext } from '../runner.ts'
import { ticketFor } from './token-issuer.ts'

/** A rented machine that is no longer expected stays listed this long, in case it is only in doubt. */
const KEEP_RENTED_MS = 7 * 86_400_000

const Binding = z.object({ worker: WorkerId, peer: z.string(), rented: z.boolean(), joinedAt: z.iso.datetime() })
const RegistryFile = z.object({ version: z.literal(1), workers: z.array(Binding) })

const UNEXPECTED: Admission = { type: 'refused', reason: 'the site does not expect this instance', final: false }

/** `peer` is the id of the dialler's key. Throws if the registry's file cannot be read or written. */
export function admitWorker(
  { folder, key, expectsWorker }: Pick<RunnerContext, 'folder' | 'key' | 'expectsWorker'>,
  peer: string,
  ticket: Ticket,
  nowMs: number,
): Admission {
  const bindings = readBindings(folder.workers)
  const known = bindings.find((binding) => binding.peer === peer)
  if (known)
    return known.rented && !expectsWorker(known.worker) ? UNEXPECTED : { type: 'admitted', worker: known.worker }

  const { worker, expiresAtMs } = ticket
  const rented = expiresAtMs === undefined
  if (!isGenuine(key, ticket)) return refused('this token was not issued by this site, or was changed on its way')
  if (bindings.some((binding) => binding.worker === worker)) return refused('this token has been used already')
  if (rented && !expectsWorker(worker)) return UNEXPECTED
  if (!rented && nowMs > expiresAtMs) return refused('this token has expired')

  const workers = bindings.filter(
    (old) => !old.rented || nowMs - Date.parse(old.joinedAt) < KEEP_RENTED_MS || expectsWorker(old.worker),
  )
  workers.push({ worker, peer, rented, joinedAt: new Date(nowMs).toISOString() })
  writeJson(folder.workers, { version: 1, workers })
  return { type: 'admitted', worker }
}

function isGenuine(key: SiteKey, { worker, expiresAtMs, secret }: Ticket): boolean {
  const given = Buffer.from(secret)
  const genuine = Buffer.from(ticketFor(key, worker, expiresAtMs).secret)
  return given.length === genuine.length && timingSafeEqual(given, genuine)
}

function readBindings(path: string): z.infer<typeof Binding>[] {
  try {
    return existsSync(path) ? RegistryFile.parse(JSON.parse(readFileSync(path, 'utf8'))).workers : []
  } catch (error) {
    throw new Error(`cannot read ${path}: mend it, or delete it and join each worker anew (${errorMessage(error)})`)
  }
}

function refused(cause: string): Admission {
  return { type: 'refused', reason: `${cause}: get a new one with \`peerbatch worker token\``, final: true }
}
