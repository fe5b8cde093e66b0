/** The parts of a running site, and the wires between them. */

import { setTimeout as delay } from 'node:timers/promises'
import type { Logger } from 'pino'
import { FILES_PROTOCOL, type LogPage, type LogRequest } from '../../protocols/files.ts'
import type { JobId, Member, Sha256, SiteId } from '../../protocols/ids.ts'
import type { PeerMessage } from '../../protocols/peer.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Effects, Write } from '../../src/model/effects.ts'
import { describe } from '../../src/model/records/history.ts'
import { RULES } from '../../src/model/rules.ts'
import type { Check } from '../base/check.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { type Isolation, probeIsolation } from '../execution/probe/probe.ts'
import { reportIsolation } from '../execution/probe/report.ts'
import { ActiveTransfers } from '../files/active-transfers.ts'
import { FileClient } from '../files/file-client.ts'
import { serveFiles } from '../files/file-server.ts'
import { readStoredLog } from '../files/stored-log.ts'
import { Overlay } from '../net/overlay/overlay.ts'
import type { SiteKey } from '../net/trust/site-key.ts'
import { describeRunners } from '../runners/kinds.ts'
import { storedAddressBook } from '../store/address-book.ts'
import { DamagedDatabaseError, explainDatabaseError } from '../store/open-database.ts'
import type { Sql } from '../store/sql.ts'
import { Clock } from './clock.ts'
import { Cloud } from './cloud.ts'
import { assertNoSecretInDatasets, troubleWithDatasets } from './datasets.ts'
import { Deliveries } from './deliveries.ts'
import { Driver } from './driver.ts'
import { Enclosures } from './enclosures.ts'
import { Fetches } from './fetches.ts'
import { Grants } from './grants/grants.ts'
import { JobWatch } from './job-watch.ts'
import { Notifier } from './notifier.ts'
import { Quotes } from './quotes.ts'
import { Runners } from './runners.ts'
import { Secrets } from './secrets.ts'
import { coreSettings, lentKeys } from './settings.ts'
import { Storage } from './storage.ts'

export interface SiteOptions {
  folder: SiteFolder
  config: SiteConfig
  sql: Sql
  log: Logger
  onFatal(error: unknown): void
}

export class Site {
  readonly folder: SiteFolder
  readonly config: SiteConfig
  readonly key: SiteKey
  readonly log: Logger
  /** Of the node's own machine. */
  readonly isolation: Isolation
  readonly overlay: Overlay
  readonly storage: Storage
  readonly driver: Driver
  readonly files: FileClient
  readonly grants: Grants
  readonly quotes: Quotes
  readonly clock = new Clock()
  readonly transfers = new ActiveTransfers()
  readonly watch = new JobWatch()
  readonly secrets = new Secrets(this)
  readonly #warnings = new Set<string>()
  readonly #notifier = new Notifier(this)
  readonly #fetches = new Fetches(this)
  readonly #deliveries = new Deliveries(this)
  readonly #runners: Runners
  readonly #cloud: Cloud | undefined
  readonly #onFatal: SiteOptions['onFatal']

  static async create(options: SiteOptions): Promise<Site> {
    const { folder, config, sql, log } = options
    const isolation = await probeIsolation(config.isolation, folder, config.rpc.tls ? [config.rpc.tls.key] : [])
    assertNoSecretInDatasets(config, folder, isolation.terms.hidden)
    const lent = config.guests.sites === 'none' ? [] : await describeRunners(config, folder)
    const enclosures = new Enclosures({
      blobsFolder: folder.blobs,
      mayRead: (peer, job, sha256) => site.driver.core.mayRead(peer, job, sha256),
    })
    const overlay = await Overlay.create({
      folder,
      config,
      log,
      provides: lent.flatMap((machine) => lentKeys(machine, config)),
      addressBook: storedAddressBook(sql),
      onUp: (peer, capabilities) => site.driver.dispatch({ type: 'peer-up', peer, capabilities }),
      onDown: (peer) => site.driver.dispatch({ type: 'peer-down', peer }),
      onRevoked: (peer) => site.driver.dispatch({ type: 'peer-revoked', peer }),
      onMeasured: (peer, measures) => site.driver.dispatch({ type: 'link-measured', peer, measures }),
      enclose: (to, messages) => enclosures.choose(to, messages),
      onEnclosed: (from, file) => site.files.enclosed.add(from, file),
      onMessages(from, messages): void {
        for (const message of messages) site.#receive(from, message)
      },
    })
    const storage = await Storage.open(folder, sql, overlay.self.id, config, log)
    const site: Site = new Site(options, overlay, storage, isolation)
    return site
  }

  private constructor(options: SiteOptions, overlay: Overlay, storage: Storage, isolation: Isolation) {
    const { folder, config, log, onFatal } = options
    this.folder = folder
    this.config = config
    this.key = overlay.membership.key
    this.log = log
    this.isolation = isolation
    this.overlay = overlay
    this.storage = storage
    this.#onFatal = onFatal
    this.files = new FileClient({
      blobs: storage.blobs,
      sources: storage.sources,
      gauges: overlay.gauges,
      onChunk: (from, request) => this.transfers.noteChunk('in', from, request),
      log,
      openStream: (to, protocol, signal) =>
        this.#runners.openStream(to, protocol, signal) ?? overlay.openStream(to, protocol, signal),
    })
    this.grants = new Grants(this)
    this.#runners = new Runners(this)
    this.driver = new Driver({
      self: overlay.self,
      settings: coreSettings(config, storage.users, overlay.membership.key),
      clock: this.clock,
      log,
      snapshot: () => {
        const snapshot = storage.records.snapshot()
        this.#runners.onBoot(snapshot.attempts)
        return snapshot
      },
      commit: (writes, nowMs) => this.#commit(writes, nowMs),
      act: (effects) => this.#act(effects),
      onReboot: () => {
        this.#fetches.abortAll()
        this.#deliveries.abortAll()
        this.#runners.reconnect()
        this.#cloud?.onReboot()
      },
      onPoisoned: (peer) => overlay.cutOff(peer, 'sent a message that this site could not handle'),
      onFatal: (error) => onFatal(explainDatabaseError(error, folder)),
    })
    // Trees are dropped while a turn is being committed, which must not begin another.
    storage.software.onDropped = (sha256) =>
      queueMicrotask(() => this.driver.dispatch({ type: 'tree-dropped', sha256 }))
    this.quotes = new Quotes(this.driver)
    this.#cloud = config.cloud && new Cloud(this, config.cloud)
  }

  /** The runners come first, so that the site knows its own size before anyone asks. */
  async start(): Promise<void> {
    const { overlay, driver, storage, log } = this
    for (const { status, message } of this.#isolationChecks()) log[status === 'ok' ? 'info' : 'warn'](message)
    void troubleWithDatasets(this.config).then((texts) => texts.map((text) => this.warn(text)))
    for (const job of storage.users.unfinishedJobsOfRemoved()) driver.dispatch({ type: 'cancel', job })
    await this.secrets.start()
    this.#notifier.start()
    this.#deliveries.removeStaleJournals()
    await this.#runners.start()
    driver.flush()
    if (!driver.isStalled) storage.records.clearRestored()
    await overlay.handle(
      FILES_PROTOCOL,
      serveFiles({
        blobs: storage.blobs,
        log,
        mayRead: (...request) => this.mayRead(...request),
        readGranted: (peer, request) => this.grants.granted.read(peer, request),
        onChunk: (peer, request) => this.transfers.noteChunk('out', peer, request),
        readLog: (peer, request) => this.#readHeldLog(peer, request),
      }),
    )
    await this.grants.start()
    this.#cloud?.start()
    await overlay.start()
  }

  /** Running tasks go on, and the next node takes them up. */
  async stop(): Promise<void> {
    this.#notifier.stop()
    this.driver.stop()
    this.#deliveries.abortAll()
    this.#fetches.abortAll()
    await Promise.all([this.overlay.stop(), this.#runners.stop(), this.#cloud?.stop()])
    this.storage.sources.flush()
    this.storage.removals.flush()
  }

  /** Whether it schedules, and takes new jobs. */
  get isHealthy(): boolean {
    return !this.driver.isStalled && !this.storage.shortage()
  }

  get mountsSoftware(): boolean {
    return this.#runners.mountsSoftware
  }

  /** It shows in the site's status until the node stops. */
  warn(text: string): void {
    this.#warnings.add(text)
    this.log.warn(text)
  }

  warnings(): string[] {
    const shortage = this.storage.shortage()
    // `none` is the owner's own choice, so it is only logged.
    const checks = this.config.isolation.kind === 'none' ? [] : this.#isolationChecks()
    return [
      ...this.#warnings,
      ...this.driver.core.warnings(),
      ...checks.flatMap(({ status, message }) => (status === 'ok' ? [] : message)),
      ...this.overlay.warnings(),
      ...this.#runners.warnings(),
      ...(this.#cloud?.warnings() ?? []),
      ...(shortage ? [`new jobs are refused: ${shortage}`] : []),
    ]
  }

  /** Whether a peer may fetch a file of the job from this site, with no grant. */
  mayRead(peer: SiteId, job: JobId, sha256: Sha256): boolean {
    const { core } = this.driver
    return (
      core.mayRead(peer, job, sha256) ||
      this.storage.software.isPartOf(sha256, (tree) => core.mayReadTree(peer, job, tree))
    )
  }

  /** The log of a running attempt of this site's own, from whichever site hosts it. */
  readLogAt(host: SiteId, request: LogRequest, signal: AbortSignal): Promise<LogPage | undefined> {
    return host === this.overlay.self.id ? this.#readHeldLog(host, request) : this.files.readLog(host, request, signal)
  }

  /** The log of an attempt that this site holds for `home`. */
  async #readHeldLog(home: SiteId, request: LogRequest): Promise<LogPage | undefined> {
    const attempt = this.driver.core.heldAttempt(home, request)
    if (!attempt || attempt.state.phase === 'queued') return undefined
    const { id, state } = attempt
    const { log, offset } = request
    if (state.phase === 'ended') return readStoredLog(this.storage.blobs, state.outcome[log], offset)
    return this.#runners.worker(state.worker)?.readLog(id, log, offset)
  }

  /**
   * A batch system where the site has no job is not polled, so its load must be fetched before an estimate is made.
   * Undefined if there is nothing to wait for. The wait ends in time for an offer to reach its round.
   */
  refreshLoads(): Promise<unknown> | undefined {
    const pending = this.#runners.refreshLoads()
    return pending.length > 0 ? Promise.race([Promise.all(pending), delay(RULES.roundMs / 2)]) : undefined
  }

  /** A site that only its owner uses needs no isolation, and is told nothing about it. */
  #isolationChecks(): Check[] {
    const isShared = this.config.guests.sites !== 'none' || this.storage.users.count > 0
    return isShared ? reportIsolation(this.config, this.isolation) : []
  }

  #receive(from: Member, message: PeerMessage): void {
    const dispatch = (): void => this.driver.dispatch({ type: 'message', from, message })
    const asksForOffer = message.type === 'request' || message.type === 'inform'
    if (message.type === 'request' && this.driver.core.lends) this.files.prepare(from.id, message.shape.inputBytes ?? 0)
    const refreshed = asksForOffer && this.driver.core.lends ? this.refreshLoads() : undefined
    if (refreshed) void refreshed.then(dispatch)
    else dispatch()
  }

  #commit(writes: Write[], nowMs: number): void {
    try {
      this.#runners.discard(this.storage.commit(writes, nowMs))
    } catch (error) {
      if (error instanceof DamagedDatabaseError) this.#onFatal(error)
      throw error
    }
    this.#runners.onCommitted(writes)
    this.secrets.onCommitted(writes)
    this.#notifier.onCommitted(writes)
    this.watch.announce(writes)
    for (const { kind, record } of writes) {
      if (kind !== 'history') continue
      const level = ['submitted', 'ended', 'silent', 'set-aside'].includes(record.happening.type) ? 'info' : 'debug'
      if (this.log.isLevelEnabled(level)) this.log[level]({ job: record.job }, describe(record.happening, record.stage))
    }
  }

  /** A home is told that its job is deleted only once the files are gone. */
  #send(to: SiteId, messages: PeerMessage[]): void {
    const { emptied } = this.storage.removals
    const mustWait = ({ type }: PeerMessage): boolean => emptied !== undefined && type === 'deleted'
    const later = messages.filter(mustWait)
    this.overlay.send(to, later.length > 0 ? messages.filter((message) => !mustWait(message)) : messages)
    if (later.length > 0) void emptied?.then(() => this.overlay.send(to, later))
  }

  #act({ messages, orders, actions }: Effects): void {
    for (const [worker, batch] of orders) {
      for (const order of batch) {
        if (order.type !== 'run' || order.launch.origin.isGuest) continue
        order.launch.origin.account = this.storage.users.accountOf(order.launch.origin.user)
      }
      this.#runners.worker(worker)?.send(this.secrets.addTo(batch))
    }
    for (const [to, batch] of messages) this.#send(to, batch)
    this.#deliveries.start(actions.filter((action) => action.type === 'deliver'))
    for (const action of actions) {
      if (action.type === 'deliver') continue
      if (action.type === 'fetch') void this.#fetches.start(action)
      else if (action.type === 'abort-fetch') this.#fetches.abort(action.ticket)
      else if (action.type === 'read') {
        const ended = action.ranges.map((range) => this.storage.jobs.endedTasks(range))
        this.driver.dispatch({ type: 'read', ticket: action.ticket, ended })
      } else if (action.type === 'discover') this.overlay.discover(action.keys)
      else if (action.type === 'quoted') this.quotes.answer(action)
      else if (action.type === 'start-pilot') this.#runners.startPilot(action.id, action.plan)
      else if (action.type === 'pause-pilots') this.log.warn(action.why)
      else if (action.type === 'warn') this.warn(action.text)
      else this.#cloud?.act(action)
    }
  }
}
