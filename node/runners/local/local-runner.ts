/**
 * The node's side of the local runner: it keeps a worker process alive and carries messages to and from it.
 * Nothing more is reported from a connection that is closed: the worker tells the next one everything again.
 */
import { FromWorker, type ToWorker } from '../../../protocols/worker.ts'
import { attemptFolder, workerFolder } from '../../execution/worker/layout.ts'
import { encodeLines, readLines } from '../../execution/worker/message-lines.ts'
import { LogQueries } from '../log-queries.ts'
import { PendingOutcomes } from '../pending-outcomes.ts'
import type { SingleWorkerOptions } from '../single-worker.ts'
import '../../base/polyfill.ts'
import type { ChildProcess } from 'node:child_process'
import { createServer, type Socket } from 'node:net'
import type { LogName, LogPage } from '../../../protocols/files.ts'
import { type AttemptId, WorkerId } from '../../../protocols/ids.ts'
import type { IsolationTerms } from '../../../protocols/isolation.ts'
import { ActionError } from '../../base/errors.ts'
import { withIsolation } from '../../execution/isolation/rules.ts'
import { endProcess } from '../../execution/processes/end-process.ts'
import { identify } from '../../execution/processes/process-table.ts'
import type { Runner, Worker } from '../runner.ts'
import { runningWorker, spawnWorker } from './worker-process.ts'
import { listenForWorker } from './worker-socket.ts'

export const LOCAL_WORKER = WorkerId.parse('local')

const WATCH_MS = 50
const MAX_WATCH_MS = 5_000
/** `start` gives up after this many workers in a row have died before their hello. Once started, it never gives up. */
const MAX_FAILURES_AT_START = 3
const SLOW_START_MS = 10_000

interface LocalRunnerOptions extends SingleWorkerOptions {
  /** `onStarted` or `onEnded` follows for each held attempt that got that far. */
  onUp(held: AttemptId[]): void
  /** For the tasks of all but the owner, unless orders come with their own. */
  isolation?: IsolationTerms
  /** The worker process's script, where it is not the build's. */
  program?: string
}

export class LocalRunner implements Runner, Worker {
  readonly #options: LocalRunnerOptions
  readonly #server = createServer((socket) => this.#accept(socket))
  readonly #outcomes: PendingOutcomes
  readonly #queries = new LogQueries((query) => this.send([query]))
  #socket: Socket | undefined
  #up = false
  #stopped = false
  /** A worker that was spawned and has neither said hello nor exited. */
  #spawned: ChildProcess | undefined
  #failures = 0
  #watchTimer: NodeJS.Timeout | undefined
  #starting: PromiseWithResolvers<void> | undefined

  constructor(options: LocalRunnerOptions) {
    this.#options = options
    this.#outcomes = new PendingOutcomes(options)
  }

  /** Resolves after the first `onUp`. */
  async start(): Promise<void> {
    const { folder, log } = this.#options
    await listenForWorker(this.#server, workerFolder(folder))
    const warn = (): void => log.warn({ worker: runningWorker(folder)?.pid }, 'still waiting for the local worker')
    const warning = setTimeout(warn, SLOW_START_MS)
    try {
      if (this.#stopped) return
      this.#starting = Promise.withResolvers()
      this.#watch()
      await this.#starting.promise
    } catch (error) {
      await this.stop()
      throw error
    } finally {
      clearTimeout(warning)
    }
  }

  worker(id: WorkerId): Worker | undefined {
    return id === LOCAL_WORKER ? this : undefined
  }

  send(orders: ToWorker[]): void {
    if (!this.#up) return
    const { isolation } = this.#options
    const messages = isolation ? orders.map((order) => withIsolation(order, isolation)) : orders
    for (const message of messages) if (message.type === 'forget') this.#outcomes.forget(message.attempt)
    if (this.#socket?.writable && messages.length > 0) this.#socket.write(encodeLines(messages))
  }

  reconnect(): void {
    this.#hangUp()
  }

  async readLog(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined> {
    return this.#up ? this.#queries.ask(attempt, log, offset) : undefined
  }

  warnings(): string[] {
    return this.#outcomes.warnings()
  }

  /** An idle worker exits by itself. */
  async stop(): Promise<void> {
    this.#stopped = true
    this.#up = false
    clearTimeout(this.#watchTimer)
    this.#starting?.resolve()
    this.#hangUp()
    await new Promise((resolve) => this.#server.close(resolve))
    // It has been given no task, and until it has locked its folder nobody else could find it.
    const spawned = this.#spawned?.pid && identify(this.#spawned.pid)
    if (spawned) await endProcess(spawned)
  }

  #accept(socket: Socket): void {
    // The worker dials only when it has lost its link, though this side may not have noticed yet.
    this.#drop()
    this.#socket = socket
    readLines(socket, (line) => this.#receive(line))
    socket.on('error', (err) => this.#options.log.debug({ err }, 'the link to the worker broke'))
    socket.on('close', () => this.#socket === socket && this.#drop())
  }

  #receive(line: string): void {
    const { folder, log, onStarted } = this.#options
    let message: FromWorker
    try {
      message = FromWorker.parse(JSON.parse(line))
    } catch (err) {
      log.error({ err }, 'the worker sent a malformed message')
      return this.#hangUp()
    }
    if (message.type === 'hello') this.#goUp(message.held)
    else if (message.type === 'started') onStarted(message.attempt)
    else if (message.type === 'checkpoint')
      this.#options.onCheckpoint?.(message.attempt, message.checkpoint, attemptFolder(folder, message.attempt))
    else if (message.type === 'log') this.#queries.answer(message.query, message.page)
    else void this.#outcomes.report(message.attempt, attemptFolder(folder, message.attempt), message.outcome)
  }

  #goUp(held: AttemptId[]): void {
    clearTimeout(this.#watchTimer)
    this.#up = true
    this.#spawned = undefined
    this.#failures = 0
    this.#options.onUp(held)
    this.#starting?.resolve()
    this.#starting = undefined
  }

  /** The socket's `close` event follows, and takes the worker down. */
  #hangUp(): void {
    this.#socket?.destroy()
    this.#outcomes.abortAll()
    this.#queries.giveUp()
  }

  #drop(): void {
    this.#hangUp()
    this.#socket = undefined
    if (!this.#up) return
    this.#up = false
    this.#watch()
    this.#options.onDown()
  }

  /** Runs while down, and starts a worker whenever there is none. */
  #watch(): void {
    this.#watchTimer = setTimeout(() => this.#watch(), Math.min(WATCH_MS * 2 ** this.#failures, MAX_WATCH_MS))
    try {
      if (!this.#spawned && !runningWorker(this.#options.folder)) this.#spawn()
    } catch (error) {
      this.#fail(String(error))
    }
  }

  #spawn(): void {
    const child = spawnWorker(this.#options.folder, this.#options.program)
    this.#spawned = child
    const onGone = (cause: string | undefined): void => {
      if (this.#spawned !== child) return
      this.#spawned = undefined
      if (cause) this.#fail(cause)
    }
    child.on('error', (error) => onGone(error.message))
    child.on('exit', (code, signal) => onGone(code === 0 ? undefined : (signal ?? `exit code ${code}`)))
  }

  #fail(cause: string): void {
    if (this.#stopped) return
    const message = `the local worker cannot start (${cause}): see ${workerFolder(this.#options.folder).log}`
    this.#options.log.error(message)
    if (++this.#failures >= MAX_FAILURES_AT_START) this.#starting?.reject(new ActionError(message))
  }
}
