/**
 * Keeps secrets, as protocols/secrets.ts describes. A home has a private file for each job until that ends, so that the
 * database never holds one. A host has them in memory, and asks for them again after a restart.
 */
import { mkdirSync, readdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import type { Logger } from 'pino'
import { JobId, jobOf, type SiteId } from '../../protocols/ids.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { SECRETS_PROTOCOL, SecretsAnswer, SecretsRequest, type SecretValues } from '../../protocols/secrets.ts'
import type { ToWorker } from '../../protocols/worker.ts'
import type { Write } from '../../src/model/effects.ts'
import { readJson, syncFolder, writeJson } from '../base/durable-file.ts'
import { orElse } from '../base/errors.ts'
import { leadingFrames, parseFrame } from '../base/frames.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { TransferError } from '../files/transfer-error.ts'
import type { Overlay } from '../net/overlay/overlay.ts'
import type { Driver } from './driver.ts'
import type { Storage } from './storage.ts'

const PATIENCE_MS = 15_000
/** JSON spells a character in at most six bytes. */
const FRAME_BYTES = 8 * LIMITS.secrets * LIMITS.secretLength

interface SecretsComponents {
  folder: Pick<SiteFolder, 'root' | 'secrets'>
  storage: Pick<Storage, 'jobs'>
  overlay: Pick<Overlay, 'self' | 'handle' | 'openStream'>
  driver: Pick<Driver, 'core' | 'dispatch'>
  log: Logger
}

export class Secrets {
  readonly #site: SecretsComponents
  /** The site's own jobs that have a file. */
  readonly #stored = new Set<string>()
  /** Those of guests, by home and placement. */
  readonly #ofGuests = new Map<string, SecretValues>()

  constructor(site: SecretsComponents) {
    this.#site = site
  }

  /** Erases what a crash left behind, and begins to answer hosts. */
  async start(): Promise<void> {
    const { folder, overlay } = this.#site
    for (const name of orElse([], () => readdirSync(folder.secrets))) {
      this.#stored.add(name)
      this.eraseUnlessNeeded(name)
    }
    await overlay.handle(SECRETS_PROTOCOL, async (stream, { id }) => {
      const signal = AbortSignal.timeout(PATIENCE_MS)
      const frames = leadingFrames(stream, FRAME_BYTES)
      const { job } = SecretsRequest.parse(parseFrame((await frames.read({ signal })).subarray()))
      const names = this.#site.driver.core.secretsFor(id, job)
      await frames.write(Buffer.from(JSON.stringify({ values: names && pick(this.of(jobOf(job)), names) })), { signal })
      await stream.close({ signal })
    })
  }

  /** Of one of the site's own jobs. */
  of(job: string): SecretValues | undefined {
    return this.#stored.has(job) ? readJson(join(this.#site.folder.secrets, job)) : undefined
  }

  /** They are on disk when it returns. Call `eraseUnlessNeeded` once the job has been stored, or has failed to be. */
  store(job: JobId, values: SecretValues): void {
    const { root, secrets } = this.#site.folder
    if (mkdirSync(secrets, { recursive: true, mode: 0o700 })) syncFolder(root)
    this.#stored.add(job)
    writeJson(join(secrets, job), values)
  }

  eraseUnlessNeeded(name: string): void {
    if (!this.#stored.has(name)) return
    const { folder, storage, log } = this.#site
    const job = JobId.safeParse(name).data
    const progress = job && storage.jobs.summary(job)?.progress
    if (progress && progress.endedMs === undefined) return
    try {
      rmSync(join(folder.secrets, name), { force: true })
      this.#stored.delete(name)
    } catch (error) {
      log.error({ err: error, job }, "cannot erase an ended job's secrets; the next start tries again")
    }
  }

  onCommitted(writes: Write[]): void {
    if (this.#stored.size + this.#ofGuests.size === 0) return
    for (const { kind, record } of writes) {
      if (kind === 'delete-placement') this.#ofGuests.delete(`${record.home} ${record.number}`)
      else if (kind === 'delete-job' || (kind === 'progress' && record.endedMs !== undefined))
        this.eraseUnlessNeeded(record.id)
    }
  }

  /** Gets those of a guest's placement from its home. */
  async fetch(home: SiteId, job: JobId, placement: number, unwanted: AbortSignal): Promise<void> {
    const signal = AbortSignal.any([unwanted, AbortSignal.timeout(PATIENCE_MS)])
    const stream = await this.#site.overlay.openStream(home, SECRETS_PROTOCOL, signal)
    try {
      const frames = leadingFrames(stream, FRAME_BYTES)
      await frames.write(Buffer.from(JSON.stringify({ job })), { signal })
      const { values } = SecretsAnswer.parse(parseFrame((await frames.read({ signal })).subarray()))
      if (!values) throw new TransferError('unavailable', lostAtHome(job))
      unwanted.throwIfAborted()
      this.#ofGuests.set(`${home} ${placement}`, values)
    } finally {
      stream.abort(new Error('the exchange is over'))
    }
  }

  /** Adds their values to the orders that need them. An attempt whose secrets are not here ends instead. */
  addTo(orders: ToWorker[]): ToWorker[] {
    const { overlay, driver } = this.#site
    return orders.flatMap((order): ToWorker | [] => {
      if (order.type !== 'run' || !order.launch.secrets) return order
      const { attempt, env, secrets } = order.launch
      const job = env.PEERBATCH_JOB_ID ?? ''
      const isOwn = secrets.home === overlay.self.id
      const values = pick(
        isOwn ? this.of(job) : this.#ofGuests.get(`${secrets.home} ${secrets.placement}`),
        secrets.names,
      )
      if (values) return { ...order, launch: { ...order.launch, env: { ...env, ...values } } }
      const reason = isOwn
        ? lostAtHome(job)
        : 'the site restarted just as it was starting the task, and lost its secrets'
      queueMicrotask(() => driver.dispatch({ type: 'attempt-ended', attempt, outcome: { result: 'fault', reason } }))
      return []
    })
  }
}

/** Undefined unless all of them are there. */
function pick(values: SecretValues | undefined, names: string[]): SecretValues | undefined {
  if (!values || !names.every((name) => Object.hasOwn(values, name))) return undefined
  return Object.fromEntries(Object.entries(values).filter(([name]) => names.includes(name)))
}

function lostAtHome(job: string): string {
  return `its home no longer has the job's secrets: give them again with \`peerbatch retry ${job.split('.')[0]} --secret NAME\``
}
