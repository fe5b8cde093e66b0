/**
 * Joins one connection from a remote worker to the core. The worker is heard only about attempts that are on it, and an
 * outcome is held back until its files are in the store, pinned until the end is committed.
 * Once closed it reports nothing more: the worker tells the next connection everything again.
 */

import { setTimeout as delay } from 'node:timers/promises'
import type { Connection, Stream } from '@libp2p/interface'
import { OWN_CAPABILITIES } from '../../protocols/capabilities.ts'
import type { LogName, LogPage } from '../../protocols/files.ts'
import { type AttemptId, JobId, type Sha256, SiteId, type WorkerId } from '../../protocols/ids.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { blobsOf, type Outcome } from '../../protocols/outcome.ts'
import { FromRemote, type ToRemote } from '../../protocols/remote-worker.ts'
import { errorMessage } from '../base/errors.ts'
import { isolatesEnough } from '../execution/probe/remote-isolation.ts'
import { TransferError } from '../files/file-client.ts'
import { withoutFiles } from '../runners/adoption.ts'
import { LogQueries } from '../runners/log-queries.ts'
import { Channel } from '../runners/remote/channel.ts'
import type { Site } from './site.ts'

/** Sets a worker apart from a site, as a source of files. */
export const SOURCE_PREFIX = 'worker-'

const FIRST_RETRY_MS = 100
const LAST_RETRY_MS = 10_000

export class RemoteLink {
  readonly connection: Connection
  /** What the site's file client calls this worker. */
  readonly source: SiteId
  readonly #site: Site
  readonly #worker: WorkerId
  readonly #channel: Channel<FromRemote, ToRemote>
  readonly #queries = new LogQueries((query) => this.send(query))
  readonly #collecting = new Map<AttemptId, AbortController>()
  #deletes = false
  #state: 'new' | 'up' | 'closed' = 'new'

  constructor(site: Site, worker: WorkerId, connection: Connection, stream: Stream) {
    this.connection = connection
    this.source = SiteId.parse(SOURCE_PREFIX + connection.remotePeer.toString())
    this.#site = site
    this.#worker = worker
    this.#channel = new Channel(stream, FromRemote, LIMITS.frameBytes)
  }

  /** Resolves once the link is closed. */
  async run(): Promise<void> {
    try {
      for await (const message of this.#channel.messages()) this.#receive(message)
      this.close('it hung up')
    } catch (error) {
      this.close(errorMessage(error))
    }
  }

  /** Dropped unless up. */
  send(message: ToRemote): void {
    if (message.type === 'forget') this.#collecting.get(message.attempt)?.abort()
    if (this.#state === 'up') this.#channel.send(message)
  }

  discard(sha256s: Sha256[]): void {
    if (this.#deletes) this.send({ type: 'discard', sha256s })
  }

  async readLog(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined> {
    return this.#state === 'up' ? this.#queries.ask(attempt, log, offset) : undefined
  }

  close(reason: string): void {
    const wasUp = this.#state === 'up'
    this.#state = 'closed'
    this.connection.abort(new Error(reason))
    for (const collecting of this.#collecting.values()) collecting.abort()
    this.#queries.giveUp()
    if (!wasUp) return
    this.#site.log.info({ worker: this.#worker, reason }, 'a worker is gone')
    this.#site.driver.dispatch({ type: 'worker-down', worker: this.#worker })
  }

  #receive(message: FromRemote): void {
    if (this.#state === 'closed') return
    if ((message.type === 'offer') !== (this.#state === 'new')) throw new Error('the worker broke the protocol')
    const { driver, workers, config, log } = this.#site
    const worker = this.#worker
    if ('attempt' in message && !workers.isOn(worker, message.attempt)) return
    switch (message.type) {
      case 'offer': {
        const labels = { ...config.labels, ...message.machine.labels }
        const ownerOnly = !isolatesEnough(message.isolation, config.isolation)
        const lacks = OWN_CAPABILITIES.filter((capability) => !message.capabilities?.includes(capability))
        const machine = { ...message.machine, labels, remote: true, ownerOnly, lacks }
        this.#deletes = !lacks.includes('deletes')
        this.#state = 'up'
        log.info({ worker, cpus: machine.cpus, isolation: message.isolation, ownerOnly }, 'a worker is here')
        driver.dispatch({ type: 'worker-up', worker, machine, held: message.held })
        // `isOn` goes by what is committed, and the next messages are about these attempts.
        driver.flush()
        break
      }
      case 'leaving':
        driver.dispatch({ type: 'worker-leaving', worker })
        break
      case 'started':
        driver.dispatch({ type: 'attempt-started', attempt: message.attempt })
        break
      case 'ended':
        if (!this.#collecting.has(message.attempt)) void this.#collect(message.attempt, message.outcome)
        break
      case 'log':
        this.#queries.answer(message.query, message.page)
        break
    }
  }

  async #collect(attempt: AttemptId, reported: Outcome): Promise<void> {
    const { driver, storage, workers } = this.#site
    const hashes = blobsOf(reported).map((blob) => blob.sha256)
    if (hashes.length === 0) return driver.dispatch({ type: 'attempt-ended', attempt, outcome: reported })
    const collecting = new AbortController()
    this.#collecting.set(attempt, collecting)
    storage.pin(collecting, hashes)
    const outcome = await this.#fetch(attempt, reported, collecting.signal)
    if (!collecting.signal.aborted && workers.isOn(this.#worker, attempt)) {
      // After a failed commit the worker reports the attempt again.
      await driver.commit({ type: 'attempt-ended', attempt, outcome }).catch(() => {})
    }
    this.#collecting.delete(attempt)
    // Files that came before a break stay for the next connection. The daily sweep takes them if none comes.
    if (this.#state === 'closed') storage.unpin(collecting)
    else storage.letGo(collecting)
  }

  /** Waits out whatever may pass, such as a full disk, until `signal` aborts. */
  async #fetch(attempt: AttemptId, outcome: Outcome, signal: AbortSignal): Promise<Outcome> {
    const { files, log } = this.#site
    for (let retryMs = FIRST_RETRY_MS; !signal.aborted; retryMs = Math.min(2 * retryMs, LAST_RETRY_MS)) {
      try {
        await files.fetch(this.source, JobId.parse(attempt), blobsOf(outcome), signal)
        break
      } catch (error) {
        const kind = error instanceof TransferError ? error.kind : undefined
        if (kind === 'unavailable') return withoutFiles(outcome, `its worker lost a result: ${errorMessage(error)}`)
        if (kind === 'no-space' && retryMs === FIRST_RETRY_MS) {
          log.warn({ err: error }, 'cannot store a result yet; its worker keeps it')
        }
        await delay(retryMs, undefined, { signal }).catch(() => {})
      }
    }
    return outcome
  }
}
