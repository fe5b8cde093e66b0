/** A site's workers on other machines: their tokens, their port, and at most one link to each. */
import { randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import type { Connection, Stream } from '@libp2p/interface'
import type { LogName, LogPage } from '../../protocols/files.ts'
import { type AttemptId, type Sha256, type SiteId, WorkerId } from '../../protocols/ids.ts'
import { REMOTE_LIMITS, type WorkerToken } from '../../protocols/remote-worker.ts'
import type { ToWorker } from '../../protocols/worker.ts'
import type { Write } from '../../src/model/effects.ts'
import type { AttemptRecord } from '../../src/model/records/host.ts'
import { advertisedAddresses } from '../base/addresses.ts'
import { ActionError } from '../base/errors.ts'
import { OPEN_THE_PORT } from '../documents/site-file.ts'
import { withIsolation } from '../execution/isolation/rules.ts'
import { serveFiles } from '../files/file-server.ts'
import { issuePass } from '../net/trust/relay-pass.ts'
import { relayedAddresses } from '../net/trust/relays-file.ts'
import { parseSiteKey, type SiteKey } from '../net/trust/site-key.ts'
import { listenForWorkers } from '../runners/remote/listener.ts'
import { Roster } from '../runners/remote/roster.ts'
import { formatToken } from '../runners/remote/token.ts'
import { RemoteLink } from './remote-link.ts'
import type { Site } from './site.ts'

export class RemoteWorkers {
  readonly roster: Roster
  readonly #site: Site
  readonly #key: SiteKey
  readonly #links = new Map<WorkerId, RemoteLink>()
  /** Where each attempt is, by the committed records. */
  readonly #seats = new Map<AttemptId, WorkerId>()
  #stopListening: (() => Promise<void>) | undefined

  constructor(site: Site) {
    const { folder } = site
    this.#site = site
    this.#key = parseSiteKey(readFileSync(folder.key, 'utf8'))
    this.roster = new Roster(folder, this.#key, (worker) => site.driver.core.expectsWorker(worker))
  }

  async start(): Promise<void> {
    const { config, log, storage, driver } = this.#site
    if (!config.workers) return
    this.#stopListening = await listenForWorkers({
      address: config.workers.listen,
      privateKey: this.#key.privateKey,
      log,
      admit: (peer, ticket) => this.roster.admit(peer, ticket, Date.now()),
      onWorkerStream: (stream, worker, connection) => this.#link(worker, connection, stream),
      onFilesStream: (stream, worker) =>
        serveFiles({
          blobs: storage.blobs,
          log,
          mayRead: (_peer, _attempt, sha256) => driver.core.isInputOn(worker, sha256),
          readLog: async () => undefined,
        })(stream, { id: this.#key.id, name: worker }),
    })
  }

  async stop(): Promise<void> {
    this.hangUp('the node is stopping')
    await this.#stopListening?.()
  }

  /** Each worker dials again, and says what it holds. */
  hangUp(reason: string): void {
    for (const link of this.#links.values()) link.close(reason)
  }

  /** For `peerbatch worker --join`. */
  issueToken(): { token: string; expiresAt: string } {
    const expiresAtMs = Date.now() + REMOTE_LIMITS.tokenMs
    const token = this.tokenFor(WorkerId.parse(`w-${randomBytes(6).toString('hex')}`), expiresAtMs)
    return { token: formatToken(token), expiresAt: new Date(expiresAtMs).toISOString() }
  }

  /** Without an expiry it is a rented machine's, and the same each time. */
  tokenFor(worker: WorkerId, expiresAtMs?: number): WorkerToken {
    const { config, folder } = this.#site
    if (!config.workers) throw new ActionError(`this site takes no remote workers: ${OPEN_THE_PORT}`)
    const addresses = advertisedAddresses({ ...config, ...config.workers })
    const token = { node: this.#key.id, addresses, ticket: this.roster.ticket(worker, expiresAtMs) }
    const relayed = relayedAddresses(folder, config)
    if (relayed.length === 0) return token
    return { ...token, addresses: [...addresses, ...relayed], pass: issuePass(this.#key, 'workers') }
  }

  order(worker: WorkerId, orders: ToWorker[]): void {
    const link = this.#links.get(worker)
    for (const order of orders) {
      if (order.type === 'lease') {
        const seconds = Math.ceil(order.seconds)
        link?.send({ type: 'signed-lease', seconds, signature: this.roster.signLease(worker, seconds) })
      } else link?.send(withIsolation(order, { ...this.#site.config.isolation, hidden: [] }))
    }
  }

  /** Has the workers that are here delete these files from their caches. The others do so within an hour. */
  discard(sha256s: Sha256[]): void {
    for (const link of sha256s.length > 0 ? this.#links.values() : []) link.discard(sha256s)
  }

  async readLog(worker: WorkerId, attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined> {
    return this.#links.get(worker)?.readLog(attempt, log, offset)
  }

  async openStream(source: SiteId, protocol: string, signal: AbortSignal): Promise<Stream> {
    const link = [...this.#links.values()].find((link) => link.source === source)
    if (!link) throw new Error('the worker is not connected')
    return link.connection.newStream(protocol, { signal })
  }

  isOn(worker: WorkerId, attempt: AttemptId): boolean {
    return this.#seats.get(attempt) === worker
  }

  onBoot(attempts: AttemptRecord[]): void {
    this.#seats.clear()
    for (const attempt of attempts) this.#seat(attempt)
  }

  onCommitted(writes: Write[]): void {
    for (const { kind, record } of writes) {
      if (kind === 'attempt') this.#seat(record)
      else if (kind === 'delete-attempt') this.#seats.delete(record.id)
    }
  }

  #seat({ id, state }: AttemptRecord): void {
    if ('worker' in state) this.#seats.set(id, state.worker)
    else this.#seats.delete(id)
  }

  async #link(worker: WorkerId, connection: Connection, stream: Stream): Promise<void> {
    // A worker dials only when it has lost its link, though this side may not have noticed yet.
    this.#links.get(worker)?.close('it dialled again')
    // Orders that were meant for the old link must not reach the new one.
    this.#site.driver.flush()
    const link = new RemoteLink(this.#site, worker, connection, stream)
    this.#links.set(worker, link)
    await link.run()
    if (this.#links.get(worker) === link) this.#links.delete(worker)
  }
}
