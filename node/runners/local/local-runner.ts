/** The node's side of the local runner: it keeps a worker process alive and carries messages to and from it. */
import '../../base/polyfill.ts'
import type { ChildProcess } from 'node:child_process'
import { createServer, type Socket } from 'node:net'
import type { LogName, LogPage } from '../../../protocols/files.ts'
import { type AttemptId, WorkerId } from '../../../protocols/ids.ts'
import type { IsolationTerms } from '../../../protocols/isolation.ts'
import type { ToWorker } from '../../../protocols/worker.ts'
import { ActionError } from '../../base/errors.ts'
import { withIsolation } from '../../execution/isolation/rules.ts'
import { endProcess } from '../../execution/processes/end-process.ts'
import { identify } from '../../execution/processes/process-table.ts'
import { workerFolder } from '../../execution/worker/layout.ts'
import type { Runner, Worker } from '../runner.ts'
import { type LinkOptions, WorkerLink } from './worker-link.ts'
import { runningWorker, spawnWorker } from './worker-process.ts'
import { listenForWorker } from './worker-socket.ts'

export const LOCAL_WORKER = WorkerId.parse('local')

const WATCH_MS = 50
const MAX_WATCH_MS = 5_000
/** `start` gives up after this many workers in a row have died before their hello. Once started, it never gives up. */
const MAX_FAILURES_AT_START = 3
const SLOW_START_MS = 10_000

interface LocalRunnerOptions extends LinkOptions {
  /** For the tasks of all but the owner, unless orders come with their own. */
  isolation?: IsolationTerms
  /** The worker process's script, where it is not the build's. */
  program?: string
}

export class LocalRunner implements Runner, Worker {
  readonly #options: LocalRunnerOptions
  readonly #server = createServer((socket) => this.#accept(socket))
  #link: WorkerLink | undefined
  #up = false
  #stopped = false
  /** A worker that was spawned and has neither said hello nor exited. */
  #spawned: ChildProcess | undefined
  #failures = 0
  #watchTimer: NodeJS.Timeout | undefined
  #starting: PromiseWithResolvers<void> | undefined

  constructor(options: LocalRunnerOptions) {
    this.#options = options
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
    const { isolation } = this.#options
    if (this.#up) this.#link?.send(isolation ? orders.map((order) => withIsolation(order, isolation)) : orders)
  }

  reconnect(): void {
    this.#link?.close()
  }

  async readLog(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined> {
    return this.#up ? this.#link?.readLog(attempt, log, offset) : undefined
  }

  warnings(): string[] {
    return this.#link?.warnings() ?? []
  }

  /** An idle worker exits by itself. */
  async stop(): Promise<void> {
    this.#stopped = true
    this.#up = false
    clearTimeout(this.#watchTimer)
    this.#starting?.resolve()
    this.#link?.close()
    await new Promise((resolve) => this.#server.close(resolve))
    // It has been given no task, and until it has locked its folder nobody else could find it.
    const spawned = this.#spawned?.pid && identify(this.#spawned.pid)
    if (spawned) await endProcess(spawned)
  }

  #accept(socket: Socket): void {
    // The worker dials only when it has lost its link, though this side may not have noticed yet.
    this.#drop()
    const link = new WorkerLink(socket, { ...this.#options, onUp: (held) => this.#goUp(held) })
    this.#link = link
    socket.on('close', () => this.#link === link && this.#drop())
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

  #drop(): void {
    this.#link?.close()
    this.#link = undefined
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
