/** The questions about live logs that a worker has yet to answer. */
import type { LogName, LogPage } from '../../protocols/files.ts'
import type { AttemptId } from '../../protocols/ids.ts'
import type { ToWorker } from '../../protocols/worker.ts'

/** A suspended worker must not hang a user's request. */
const TIMEOUT_MS = 10_000

export class LogQueries {
  readonly #send: (query: ToWorker) => void
  readonly #open = new Map<number, (page?: LogPage) => void>()
  #last = 0

  constructor(send: (query: ToWorker) => void) {
    this.#send = send
  }

  ask(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined> {
    const query = ++this.#last
    return new Promise((resolve) => {
      const answer = (page?: LogPage): void => {
        clearTimeout(timer)
        this.#open.delete(query)
        resolve(page)
      }
      const timer = setTimeout(answer, TIMEOUT_MS)
      this.#open.set(query, answer)
      this.#send({ type: 'read-log', query, attempt, log, offset })
    })
  }

  answer(query: number, page: LogPage | undefined): void {
    this.#open.get(query)?.(page)
  }

  giveUp(): void {
    for (const answer of this.#open.values()) answer()
  }
}
