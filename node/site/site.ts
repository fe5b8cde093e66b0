/** The parts of a running site, and the wires between them. */
import type { Logger } from 'pino'
import { FILES_PROTOCOL, type LogPage, type LogRequest } from '../../protocols/files.ts'
import type { SiteId } from '../../protocols/ids.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Machine } from '../../protocols/worker.ts'
import type { Effects, Write } from '../../src/effects.ts'
import { describe } from '../../src/home/history.ts'
import { FileClient } from '../files/file-client.ts'
import { serveFiles } from '../files/file-server.ts'
import { readStoredLog } from '../files/stored-log.ts'
import { Overlay } from '../overlay/overlay.ts'
import { describeMachine } from '../runners/machine.ts'
import type { SiteFolder } from '../site-folder.ts'
import { storedAddressBook } from '../store/address-book.ts'
import { DamagedDatabaseError, explainDatabaseError } from '../store/open-database.ts'
import type { Sql } from '../store/sql.ts'
import { Clock } from './clock.ts'
import { Driver } from './driver.ts'
import { Fetches } from './fetches.ts'
import { JobWatch } from './job-watch.ts'
import { LocalWorker } from './local-worker.ts'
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
  readonly log: Logger
  readonly overlay: Overlay
  readonly storage: Storage
  readonly driver: Driver
  readonly files: FileClient
  readonly clock = new Clock()
  readonly watch = new JobWatch()
  readonly #warnings = new Set<string>()
  readonly #fetches = new Fetches(this)
  readonly #worker: LocalWorker | undefined
  readonly #onFatal: SiteOptions['onFatal']

  static async create(options: SiteOptions): Promise<Site> {
    const { folder, config, sql, log } = options
    const [runner] = config.runners
    const machine = runner && describeMachine(runner, config.labels, folder.work)
    const overlay = await Overlay.create({
      folder,
      config,
      log,
      provides: lentKeys(config, machine),
      addressBook: storedAddressBook(sql, log),
      onUp: (peer) => site.driver.dispatch({ type: 'peer-up', peer }),
      onDown: (peer) => site.driver.dispatch({ type: 'peer-down', peer }),
      onMessages(from, messages): void {
        for (const message of messages) site.driver.dispatch({ type: 'message', from, message })
      },
    })
    const storage = await Storage.open(folder, sql, overlay.self.id, config, log)
    const site: Site = new Site(options, overlay, storage, machine)
    return site
  }

  private constructor(options: SiteOptions, overlay: Overlay, storage: Storage, machine: Machine | undefined) {
    const { folder, config, log, onFatal } = options
    this.folder = folder
    this.config = config
    this.log = log
    this.overlay = overlay
    this.storage = storage
    this.#onFatal = onFatal
    this.files = new FileClient({ blobs: storage.blobs, log, openStream: overlay.openStream.bind(overlay) })
    this.#worker = machine && new LocalWorker(this, machine)
    this.driver = new Driver({
      self: overlay.self,
      settings: coreSettings(config),
      clock: this.clock,
      log,
      snapshot: () => storage.records.snapshot(),
      commit: (writes, nowMs) => this.#commit(writes, nowMs),
      act: (effects) => this.#act(effects),
      onReboot: () => {
        this.#fetches.abortAll()
        this.#worker?.runner.reconnect()
      },
      onFatal: (error) => onFatal(explainDatabaseError(error, folder)),
    })
  }

  /** The worker comes first, so that the site knows its own size before anyone asks. */
  async start(): Promise<void> {
    const { overlay, driver, storage, log } = this
    await this.#worker?.runner.start()
    driver.endTurn()
    if (!driver.isStalled) storage.records.clearRestored()
    await overlay.handle(
      FILES_PROTOCOL,
      serveFiles({
        blobs: storage.blobs,
        log,
        mayRead: (peer, job, sha256) => driver.core.mayRead(peer, job, sha256),
        readLog: (peer, request) => this.readHeldLog(peer, request),
      }),
    )
    await overlay.start()
  }

  /** Running tasks go on, and the next node takes them up. */
  async stop(): Promise<void> {
    this.driver.stop()
    this.#fetches.abortAll()
    await Promise.all([this.overlay.stop(), this.#worker?.runner.stop()])
  }

  warnings(): string[] {
    return [...this.#warnings, ...this.overlay.warnings(), ...(this.#worker?.runner.warnings() ?? [])]
  }

  /** The log of an attempt that this site holds for `home`. */
  async readHeldLog(home: SiteId, request: LogRequest): Promise<LogPage | undefined> {
    const attempt = this.driver.core.heldAttempt(home, request)
    if (!attempt || attempt.state.phase === 'queued') return undefined
    if (attempt.state.phase !== 'ended') return this.#worker?.runner.readLog(attempt.id, request.log, request.offset)
    return readStoredLog(this.storage.blobs, attempt.state.outcome[request.log], request.offset)
  }

  #commit(writes: Write[], nowMs: number): void {
    try {
      this.storage.commit(writes, nowMs)
    } catch (error) {
      if (error instanceof DamagedDatabaseError) this.#onFatal(error)
      throw error
    }
    this.watch.announce(writes)
    for (const { kind, record } of writes) {
      if (kind !== 'history') continue
      const level = ['submitted', 'ended', 'silent', 'set-aside'].includes(record.happening.type) ? 'info' : 'debug'
      if (this.log.isLevelEnabled(level)) this.log[level]({ job: record.job }, describe(record.happening))
    }
  }

  #act({ messages, orders, actions }: Effects): void {
    for (const batch of orders.values()) this.#worker?.order(batch)
    for (const [to, batch] of messages) this.overlay.send(to, batch)
    for (const action of actions) {
      if (action.type === 'fetch') void this.#fetches.start(action)
      else if (action.type === 'abort-fetch') this.#fetches.abort(action.ticket)
      else if (action.type === 'discover') this.overlay.discover(action.keys)
      else {
        this.#warnings.add(action.text)
        this.log.warn(action.text)
      }
    }
  }
}
