/**
 * One connection from the local worker. It checks what arrives, and holds back each outcome until its files are stored.
 * Once closed it reports nothing more: the worker tells the next connection everything again.
 */
import type { Socket } from 'node:net'
import type { LogName, LogPage } from '../../../protocols/files.ts'
import type { AttemptId } from '../../../protocols/ids.ts'
import { FromWorker, type ToWorker } from '../../../protocols/worker.ts'
import { attemptFolder } from '../../execution/worker/layout.ts'
import { encodeLines, readLines } from '../../execution/worker/message-lines.ts'
import { LogQueries } from '../log-queries.ts'
import { PendingOutcomes } from '../pending-outcomes.ts'
import type { SingleWorkerOptions } from '../single-worker.ts'

export interface LinkOptions extends SingleWorkerOptions {
  /** `onStarted` or `onEnded` follows for each held attempt that got that far. */
  onUp(held: AttemptId[]): void
}

export class WorkerLink {
  readonly #socket: Socket
  readonly #options: LinkOptions
  readonly #outcomes: PendingOutcomes
  readonly #queries = new LogQueries((query) => this.send([query]))

  constructor(socket: Socket, options: LinkOptions) {
    this.#socket = socket
    this.#options = options
    this.#outcomes = new PendingOutcomes(options)
    readLines(socket, (line) => this.#receive(line))
    socket.on('error', (err) => options.log.debug({ err }, 'the link to the worker broke'))
    socket.on('close', () => this.close())
  }

  send(messages: ToWorker[]): void {
    for (const message of messages) if (message.type === 'forget') this.#outcomes.forget(message.attempt)
    if (this.#socket.writable && messages.length > 0) this.#socket.write(encodeLines(messages))
  }

  readLog(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined> {
    return this.#queries.ask(attempt, log, offset)
  }

  warnings(): string[] {
    return this.#outcomes.warnings()
  }

  close(): void {
    this.#socket.destroy()
    this.#outcomes.abortAll()
    this.#queries.giveUp()
  }

  #receive(line: string): void {
    const { folder, log, onUp, onStarted } = this.#options
    let message: FromWorker
    try {
      message = FromWorker.parse(JSON.parse(line))
    } catch (err) {
      log.error({ err }, 'the worker sent a malformed message')
      return this.close()
    }
    if (message.type === 'hello') onUp(message.held)
    else if (message.type === 'started') onStarted(message.attempt)
    else if (message.type === 'log') this.#queries.answer(message.query, message.page)
    else void this.#outcomes.report(message.attempt, attemptFolder(folder, message.attempt), message.outcome)
  }
}
