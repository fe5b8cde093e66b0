/** A batch system as one Unix account uses it: the node's own, or the one that a submit prefix leads to. */
import { setTimeout as delay } from 'node:timers/promises'
import type { BatchRunnerConfig } from '../../../protocols/runners.ts'
import { Semaphore } from '../../base/semaphore.ts'
import type { UnixIds } from '../../execution/isolation/accounts.ts'
import { commandRunner, type Run } from './commands.ts'
import type { BatchQueue, ListedJob } from './queue.ts'
import type { Listing } from './queue-poller.ts'
import { openQueue } from './systems.ts'

const COMMANDS_AT_ONCE = 2
const CANCELS_PER_COMMAND = 500
const GATHER_CANCELS_MS = 50

export class Submitter {
  readonly queue: BatchQueue
  readonly #run: Run
  readonly #isPolled: boolean
  readonly #signal: AbortSignal
  readonly #permits = new Semaphore(COMMANDS_AT_ONCE)
  readonly #toCancel = new Set<string>()
  #account: Promise<UnixIds> | undefined

  constructor(config: BatchRunnerConfig, prefix: string[], signal: AbortSignal) {
    this.#run = commandRunner(prefix)
    this.queue = openQueue(config, this.#run)
    this.#isPolled = prefix.join('\0') === config.submitPrefix.join('\0')
    this.#signal = signal
  }

  account(): Promise<UnixIds> {
    const ask = async (flag: string): Promise<number> => Number(await this.#run(['id', flag]))
    this.#account ??= Promise.all([ask('-u'), ask('-g')]).then(
      ([uid, gid]) => ({ uid, gid }),
      (error) => {
        this.#account = undefined
        throw new Error(`the submit prefix does not work: ${error.message}`)
      },
    )
    return this.#account
  }

  /** For the commands that concern one job, so that a thousand jobs do not flood the controller. */
  throttled<T>(command: (queue: BatchQueue) => Promise<T>): Promise<T> {
    return this.#permits.hold(this.#signal, () => command(this.queue))
  }

  /** Undefined if that is not known. A cluster may hide one account's jobs from another. */
  async find(name: string, listing: Listing | undefined): Promise<ListedJob[] | undefined> {
    const jobs = listing?.named(name)
    if (this.#isPolled || !jobs || jobs.length > 0) return jobs
    return this.throttled((queue) => queue.list(name)).catch(() => undefined)
  }

  /** Gathers cancels into few commands. A failure is ignored, as the caller cancels again while the job is listed. */
  async cancel(ids: string[]): Promise<void> {
    const isFirst = this.#toCancel.size === 0
    for (const id of ids) this.#toCancel.add(id)
    if (!isFirst || ids.length === 0) return
    await delay(GATHER_CANCELS_MS)
    const gathered = [...this.#toCancel]
    this.#toCancel.clear()
    while (gathered.length > 0) await this.queue.cancel(gathered.splice(0, CANCELS_PER_COMMAND)).catch(() => {})
  }
}
