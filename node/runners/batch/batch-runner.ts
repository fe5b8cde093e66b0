/**
 * A batch system as a worker: it submits what it is told to run, and counts no slots. It lives in the node's process,
 * and keeps its state in its folder. It stays up while the system is down, as jobs run on and can still be withdrawn.
 */

import { randomBytes } from 'node:crypto'
import { setMaxListeners } from 'node:events'
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import type { LogName, LogPage } from '../../../protocols/files.ts'
import { AttemptId, type WorkerId } from '../../../protocols/ids.ts'
import { type BatchRunnerConfig, runnerName } from '../../../protocols/runners.ts'
import type { Launch, Load, Machine, ToWorker } from '../../../protocols/worker.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { writeDurably } from '../../base/durable-file.ts'
import { errorCode, errorMessage, orElse } from '../../base/errors.ts'
import { withCheckpointRestored } from '../../execution/checkpoints/restore.ts'
import { removeSpareCopies, SPARE_COPY_MS } from '../../execution/task-files/shared-inputs.ts'
import { PendingOutcomes } from '../pending-outcomes.ts'
import type { Runner, Worker } from '../runner.ts'
import type { SingleWorkerOptions } from '../single-worker.ts'
import { BatchAttempt } from './batch-attempt.ts'
import { FIRST_ANSWER_MS, loadOf, machineOf } from './capacity.ts'
import { copiesFolder, jobFolder, sharedFolder } from './job-folder.ts'
import { readMasked } from './job-secrets.ts'
import { jobSettings, type SiteSettings } from './job-settings.ts'
import { type Journal, prepare } from './preparation.ts'
import type { Inventory } from './queue.ts'
import { QueuePoller } from './queue-poller.ts'
import { readPage } from './shared-files.ts'
import { Submitter } from './submitter.ts'

const POLLS_PER_INVENTORY = 6

interface BatchRunnerOptions extends SingleWorkerOptions {
  config: BatchRunnerConfig
  terms: SiteSettings
  labels: Record<string, string>
  onUp(held: AttemptId[], machine: Machine): void
  /** The batch system has a job of this id. After a restart this is called again. */
  onQueued(id: string, journal: Journal): void
  /** After each poll. */
  onLoad(load: Load): void
  /** Whether anything waits for room here. If not, and the site has no job there, the queue is listed only on request. */
  isRoomAwaited(): boolean
}

export class BatchRunner implements Runner, Worker {
  readonly #poller: QueuePoller
  /** Where the jobs' folders are. */
  readonly #shared: string
  #copiesTimer: NodeJS.Timeout | undefined
  readonly #options: BatchRunnerOptions
  readonly #root: string
  readonly #stopped = new AbortController()
  readonly #held = new Map<AttemptId, BatchAttempt>()
  readonly #forgotten = new Map<BatchAttempt, Promise<unknown>>()
  readonly #submitters = new Map<string, Submitter>()
  readonly #outcomes: PendingOutcomes
  #machine: Machine | undefined
  #inventory: Inventory | undefined
  #inventoryTrouble: string | undefined
  #refreshing: Promise<void> | undefined
  #up = false

  constructor(options: BatchRunnerOptions) {
    const { folder, config } = options
    this.#options = options
    this.#root = join(folder.batch, runnerName(config))
    this.#shared = sharedFolder(folder, config)
    setMaxListeners(0, this.#stopped.signal)
    this.#outcomes = new PendingOutcomes(options)
    this.#poller = new QueuePoller(config.pollEvery, this.#stopped.signal)
  }

  /** The worker is up when this resolves, unless the system has never answered this site. */
  async start(): Promise<void> {
    this.#resumeAttempts()
    if (this.#held.size > 0) this.#poller.noteActivity()
    this.#inventory = readJson(this.#inventoryFile)
    await Promise.race([this.#takeInventory(), delay(FIRST_ANSWER_MS, undefined, { ref: false })])
    this.#goUpIfResized()
    const isNeeded = (): boolean => this.#inventoryTrouble !== undefined || this.#options.isRoomAwaited()
    void this.#poller.poll(this.#submitter().queue, isNeeded)
    for (const loop of [this.#reportLoad(), this.#keepInventory()]) {
      loop.catch((err) => this.#stopped.signal.aborted || this.#options.log.error({ err }, 'polling broke'))
    }
  }

  #submitter(prefix: string[] = this.#options.config.submitPrefix): Submitter {
    const make = (): Submitter => new Submitter(this.#options.config, prefix, this.#stopped.signal)
    return getOrAdd(this.#submitters, JSON.stringify(prefix), make)
  }

  worker(id: WorkerId): Worker | undefined {
    return id === runnerName(this.#options.config) ? this : undefined
  }

  send(orders: ToWorker[]): void {
    if (!this.#up) return
    for (const order of orders) {
      if (order.type === 'run') this.#run(order.launch)
      else if (order.type === 'kill') this.#stop(order.attempt, 'cancelled')
      else if (order.type === 'withdraw') this.#stop(order.attempt, 'released')
      else if (order.type === 'forget') this.#forget(order.attempt)
    }
  }

  reconnect(): void {
    setImmediate(() => this.#goUp())
  }

  refreshLoad(): Promise<void> | undefined {
    if (this.#poller.ageMs < 2 * this.#poller.slowestMs) return undefined
    this.#refreshing ??= this.#takeInventory()
      .then(() => {
        this.#goUpIfResized()
        return this.#poller.next()
      })
      .catch(() => {})
      .then(() => {
        this.#refreshing = undefined
      })
    return this.#refreshing
  }

  async readLog(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined> {
    const folder = this.#held.get(attempt)?.folder
    return (
      folder &&
      readMasked(folder)
        .then((secrets) => readPage(folder.liveLogs[log], offset, secrets))
        .catch(() => undefined)
    )
  }

  warnings(): string[] {
    const { title } = this.#submitter().queue
    const trouble = this.#poller.trouble ?? this.#inventoryTrouble
    const submitDelay = [...this.#held.values()].find((attempt) => attempt.submitDelay)?.submitDelay
    if (trouble) return [`${title} cannot be used, and is asked again: ${trouble}`, ...this.#outcomes.warnings()]
    return [...(submitDelay ? [`${title} takes no jobs for now: ${submitDelay}`] : []), ...this.#outcomes.warnings()]
  }

  /** Resolves when nothing is left of the attempts that have been forgotten. */
  async whenCleanedUp(): Promise<void> {
    await Promise.all(this.#forgotten.values())
  }

  async stop(): Promise<void> {
    this.#up = false
    this.#stopped.abort()
    this.#outcomes.abortAll()
  }

  get #inventoryFile(): string {
    return join(this.#root, 'inventory.json')
  }

  /** An attempt without a journal was never submitted. */
  #resumeAttempts(): void {
    const attempts = join(this.#root, 'attempts')
    mkdirSync(attempts, { recursive: true })
    for (const key of readdirSync(attempts)) {
      const { data: id } = AttemptId.safeParse(key.replace(/-.*/, ''))
      if (!id) continue
      const { journal: file, forgotten } = jobFolder(join(attempts, key), '')
      const journal = readJson<Journal>(file)
      const attempt = this.#attempt(id, key, journal && dirname(journal.job.script))
      if (journal) attempt.resume(journal)
      if (journal && !existsSync(forgotten)) this.#held.set(id, attempt)
      else this.#discard(attempt)
    }
  }

  #run(launch: Launch): void {
    const { config, terms, folder } = this.#options
    if (this.#held.has(launch.attempt)) return
    // An attempt that is sent again after it was forgotten must not meet its earlier job.
    const attempt = this.#attempt(launch.attempt, `${launch.attempt}-${randomBytes(4).toString('hex')}`)
    this.#held.set(launch.attempt, attempt)
    attempt.begin(async (stopped) => {
      const settings = await jobSettings(launch, config, terms)
      const submitter = this.#submitter(settings.submitPrefix)
      return prepare(withCheckpointRestored(launch), {
        folder: attempt.folder,
        settings,
        submitter,
        site: folder,
        stopped,
      })
    })
  }

  #attempt(id: AttemptId, key: string, shared: string = join(this.#shared, key)): BatchAttempt {
    const report = (): void => void (this.#up && this.#held.get(id) === attempt && this.#report(id, attempt))
    const attempt: BatchAttempt = new BatchAttempt(jobFolder(join(this.#root, 'attempts', key), shared), {
      poller: this.#poller,
      submitterFor: (prefix) => this.#submitter(prefix),
      log: this.#options.log,
      signal: this.#stopped.signal,
      onChange: report,
      onCheckpoint: (checkpoint) => this.#up && this.#options.onCheckpoint?.(id, checkpoint, attempt.folder),
      onQueued: this.#options.onQueued,
    })
    return attempt
  }

  #stop(id: AttemptId, result: 'released' | 'cancelled'): void {
    const attempt = this.#held.get(id)
    if (attempt) attempt.stop(result)
    else setImmediate(() => this.#up && this.#options.onEnded(id, { result }))
  }

  #removeSpareCopiesLater(): void {
    this.#copiesTimer ??= setTimeout(() => {
      this.#copiesTimer = undefined
      if (orElse(false, () => removeSpareCopies(copiesFolder(this.#shared)))) this.#removeSpareCopiesLater()
    }, SPARE_COPY_MS).unref()
  }

  #forget(id: AttemptId): void {
    this.#removeSpareCopiesLater()
    const attempt = this.#held.get(id)
    this.#held.delete(id)
    this.#outcomes.forget(id)
    if (attempt) this.#discard(attempt)
  }

  #discard(attempt: BatchAttempt): void {
    const removal = attempt.forget().then(() => this.#forgotten.delete(attempt))
    this.#forgotten.set(attempt, removal)
  }

  #report(id: AttemptId, { outcome, started, folder, checkpoint }: BatchAttempt): void {
    if (outcome) void this.#outcomes.report(id, folder, outcome)
    else if (started) this.#options.onStarted(id)
    if (checkpoint && !outcome) this.#options.onCheckpoint?.(id, checkpoint, folder)
  }

  #goUp(): void {
    if (!this.#machine || this.#stopped.signal.aborted) return
    if (this.#up) {
      this.#up = false
      this.#outcomes.abortAll()
      this.#options.onDown()
    }
    this.#up = true
    this.#options.onUp([...this.#held.keys()], this.#machine)
    for (const [id, attempt] of this.#held) this.#report(id, attempt)
  }

  /** The core learns a worker's size only when it comes up, so it comes up again if the cluster's size has changed. */
  #goUpIfResized(): void {
    const machine = this.#inventory && machineOf(this.#inventory, this.#options.config, this.#options.labels)
    if (JSON.stringify(machine) === JSON.stringify(this.#machine)) return
    this.#machine = machine
    this.#goUp()
  }

  /** The last one is stored, so that a node that starts while the system is down still holds on to its jobs. */
  async #takeInventory(): Promise<void> {
    try {
      const inventory = await this.#submitter().queue.describe()
      const isNew = JSON.stringify(inventory) !== JSON.stringify(this.#inventory)
      this.#inventory = inventory
      this.#inventoryTrouble = undefined
      if (isNew) writeDurably(this.#inventoryFile, JSON.stringify(inventory))
    } catch (error) {
      this.#inventoryTrouble = errorMessage(error)
    }
  }

  async #keepInventory(): Promise<never> {
    for (let polls = 1; ; polls++) {
      const isAnswering = (await this.#poller.nextIfAny()) !== undefined
      if (isAnswering && (this.#inventoryTrouble || polls % POLLS_PER_INVENTORY === 0)) await this.#takeInventory()
      this.#goUpIfResized()
    }
  }

  async #reportLoad(): Promise<never> {
    let warned = ''
    for (;;) {
      const listing = await this.#poller.nextIfAny()
      const own = new Set([...this.#held.values(), ...this.#forgotten.keys()].map(({ jobName }) => jobName))
      const others = listing?.jobs.filter(({ name }) => !own.has(name))
      if (this.#up && this.#inventory) this.#options.onLoad(loadOf(this.#inventory, others))
      const [warning = ''] = this.warnings()
      if (warning && warning !== warned) this.#options.log.warn(warning)
      warned = warning
    }
  }
}

/** Undefined for a file that is missing, or that a crash cut short. */
function readJson<T>(path: string): T | undefined {
  try {
    return JSON.parse(readFileSync(path, 'utf8'))
  } catch (error) {
    if (error instanceof SyntaxError || errorCode(error) === 'ENOENT') return undefined
    throw error
  }
}
