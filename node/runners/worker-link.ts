/**
 * One connection from the local worker. It checks what arrives, and holds back each outcome until its files are stored.
 * Once closed it reports nothing more: the worker tells the next connection everything again.
 */
import type { Socket } from 'node:net'
import type { Logger } from 'pino'
import type { Blob, LogName, LogPage } from '../../protocols/files.ts'
import type { AttemptId } from '../../protocols/ids.ts'
import { blobsOf, type Outcome } from '../../protocols/outcome.ts'
import { counted } from '../../protocols/units.ts'
import { FromWorker, type ToWorker, WORKER_PROTOCOL_VERSION } from '../../protocols/worker.ts'
import { errorMessage } from '../errors.ts'
import type { SiteFolder } from '../site-folder.ts'
import { attemptFolder } from '../worker/layout.ts'
import { encodeLines, readLines } from '../worker/message-lines.ts'
import { type Adopt, adoptOutcome } from './adoption.ts'
import { LogQueries } from './log-queries.ts'

export interface WorkerLinkOptions {
  folder: SiteFolder
  log: Logger
  /** Called for every blob of an outcome before `onEnded`, and again later if it rejects. */
  adopt(file: string, blob: Blob, attempt: AttemptId): Promise<void>
  /** The worker said hello. `onStarted` or `onEnded` follows for each held attempt that got that far. */
  onUp(held: AttemptId[]): void
  onStarted(attempt: AttemptId): void
  onEnded(attempt: AttemptId, outcome: Outcome): void
}

export class WorkerLink {
  readonly #socket: Socket
  readonly #options: WorkerLinkOptions
  readonly #adoptions = new Map<AttemptId, AbortController>()
  /** Why each adoption that is waiting was last refused. */
  readonly #refusals = new Map<AbortController, unknown>()
  readonly #queries = new LogQueries((query) => this.send([query]))

  constructor(socket: Socket, options: WorkerLinkOptions) {
    this.#socket = socket
    this.#options = options
    readLines(socket, (line) => this.#receive(line))
    socket.on('error', (err) => options.log.debug({ err }, 'the link to the worker broke'))
    socket.on('close', () => this.close())
  }

  send(messages: ToWorker[]): void {
    for (const message of messages) if (message.type === 'forget') this.#adoptions.get(message.attempt)?.abort()
    if (this.#socket.writable && messages.length > 0) this.#socket.write(encodeLines(messages))
  }

  readLog(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined> {
    return this.#queries.ask(attempt, log, offset)
  }

  warnings(): string[] {
    if (this.#refusals.size === 0) return []
    const [cause] = this.#refusals.values()
    const tasks = counted(this.#refusals.size, 'finished task')
    return [`the outputs of ${tasks} cannot be stored yet, and are kept until they can: ${errorMessage(cause)}`]
  }

  close(): void {
    this.#socket.destroy()
    for (const adoption of this.#adoptions.values()) adoption.abort()
    this.#queries.giveUp()
  }

  #receive(line: string): void {
    const message = this.#parse(line)
    switch (message?.type) {
      case 'hello':
        this.#options.onUp(message.held)
        break
      case 'started':
        this.#options.onStarted(message.attempt)
        break
      case 'ended':
        if (blobsOf(message.outcome).length === 0) this.#options.onEnded(message.attempt, message.outcome)
        else void this.#adopt(message.attempt, message.outcome)
        break
      case 'log':
        this.#queries.answer(message.query, message.page)
        break
      case undefined:
        this.close()
    }
  }

  #parse(line: string): FromWorker | undefined {
    try {
      const message = FromWorker.parse(JSON.parse(line))
      if (message.type !== 'hello' || message.version === WORKER_PROTOCOL_VERSION) return message
      this.#options.log.debug('the worker is of another release, and will be replaced when its tasks have ended')
    } catch (err) {
      this.#options.log.error({ err }, 'the worker sent a malformed message')
    }
    return undefined
  }

  async #adopt(attempt: AttemptId, outcome: Outcome): Promise<void> {
    const { folder, log } = this.#options
    const adopt: Adopt = (file, blob) => this.#options.adopt(file, blob, attempt)
    const adoption = new AbortController()
    const { signal } = adoption
    this.#adoptions.set(attempt, adoption)
    const onRefused = (error: unknown): void => void this.#refusals.set(adoption, error)
    const stored = await adoptOutcome(attemptFolder(folder, attempt), outcome, { adopt, log, signal, onRefused })
    this.#refusals.delete(adoption)
    if (this.#adoptions.get(attempt) === adoption) this.#adoptions.delete(attempt)
    if (stored && !signal.aborted) this.#options.onEnded(attempt, stored)
  }
}
