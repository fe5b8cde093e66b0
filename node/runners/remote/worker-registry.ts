/**
 * Which keys may work for a site. Redeeming a ticket binds its worker id to the dialler's key, on disk before the
 * answer is sent, and from then on only that key counts.
 */
import { timingSafeEqual } from 'node:crypto'
import { existsSync, readFileSync } from 'node:fs'
import { z } from 'zod'
import { WorkerId } from '../../../protocols/ids.ts'
import type { Admission, Ticket } from '../../../protocols/remote-worker.ts'
import { writeDurably } from '../../base/durable-file.ts'
import { errorMessage } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import type { SiteKey } from '../../net/trust/site-key.ts'
import { ticketFor } from './token-issuer.ts'

/** A rented machine that is no longer expected stays listed this long, in case it is only in doubt. */
const KEEP_RENTED_MS = 7 * 86_400_000

const Binding = z.object({ worker: WorkerId, peer: z.string(), rented: z.boolean(), joinedAt: z.iso.datetime() })
type Binding = z.infer<typeof Binding>
const RegistryFile = z.object({ version: z.literal(1), workers: z.array(Binding) })

export class WorkerRegistry {
  readonly #path: string
  readonly #key: SiteKey
  readonly #expects: (worker: WorkerId) => boolean

  constructor(folder: SiteFolder, key: SiteKey, expects: (worker: WorkerId) => boolean) {
    this.#path = folder.workers
    this.#key = key
    this.#expects = expects
  }

  /** Throws if the registry's file cannot be read or written. */
  admit(peer: string, ticket: Ticket, nowMs: number): Admission {
    const bindings = this.#read()
    const known = bindings.find((binding) => binding.peer === peer)
    if (known) return known.rented && !this.#expects(known.worker) ? UNEXPECTED : admitted(known.worker)

    const { worker, expiresAtMs } = ticket
    const rented = expiresAtMs === undefined
    if (!this.#isGenuine(ticket)) return refused('this token was not issued by this site, or was changed on its way')
    if (bindings.some((binding) => binding.worker === worker)) return refused('this token has been used already')
    if (rented && !this.#expects(worker)) return UNEXPECTED
    if (!rented && nowMs > expiresAtMs) return refused('this token has expired')

    const workers = bindings.filter(
      (old) => !old.rented || nowMs - Date.parse(old.joinedAt) < KEEP_RENTED_MS || this.#expects(old.worker),
    )
    workers.push({ worker, peer, rented, joinedAt: new Date(nowMs).toISOString() })
    writeDurably(this.#path, `${JSON.stringify({ version: 1, workers }, null, 2)}\n`)
    return admitted(worker)
  }

  #isGenuine({ worker, expiresAtMs, secret }: Ticket): boolean {
    const given = Buffer.from(secret)
    const genuine = Buffer.from(ticketFor(this.#key, worker, expiresAtMs).secret)
    return given.length === genuine.length && timingSafeEqual(given, genuine)
  }

  #read(): Binding[] {
    try {
      return existsSync(this.#path) ? RegistryFile.parse(JSON.parse(readFileSync(this.#path, 'utf8'))).workers : []
    } catch (error) {
      throw new Error(
        `cannot read ${this.#path}: mend it, or delete it and join each worker anew (${errorMessage(error)})`,
      )
    }
  }
}

const UNEXPECTED: Admission = { type: 'refused', reason: 'the site does not expect this instance', final: false }

function admitted(worker: WorkerId): Admission {
  return { type: 'admitted', worker }
}

function refused(cause: string): Admission {
  return { type: 'refused', reason: `${cause}: get a new one with \`peerbatch worker token\``, final: true }
}
