/**
 * One connection from a remote worker. The worker is believed only about attempts that are on it, and an outcome is
 * held back until its files are fetched. A closed link reports nothing more: the worker repeats it all on the next.
 */

import type { Connection, Stream } from '@libp2p/interface'
import { OWN_CAPABILITIES } from '../../../protocols/capabilities.ts'
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { LogName, LogPage } from '../../../protocols/files.ts'
import { type AttemptId, JobId, type Sha256, SiteId, type WorkerId } from '../../../protocols/ids.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { blobsOf, type Outcome } from '../../../protocols/outcome.ts'
import { FromRemote, leaseText, type ToRemote } from '../../../protocols/remote-worker.ts'
import { isFile } from '../../../protocols/tree.ts'
import type { ToWorker } from '../../../protocols/worker.ts'
import { errorMessage } from '../../base/errors.ts'
import { withIsolation } from '../../execution/isolation/rules.ts'
import { isolatesEnough } from '../../execution/probe/remote-isolation.ts'
import { TransferError } from '../../files/transfer-error.ts'
import { signText } from '../../net/trust/site-key.ts'
import { LogQueries } from '../log-queries.ts'
import { LostFileError, whenStored } from '../pending-outcomes.ts'
import type { RunnerContext, Worker } from '../runner.ts'
import { Channel } from './channel.ts'

/** Tells a worker from a site, as a source of files. */
export const SOURCE_PREFIX = 'worker-'

export class RemoteLink implements Worker {
  readonly connection: Connection
  /** What the site's file client calls this worker. */
  readonly source: SiteId
  readonly #context: RunnerContext
  readonly #worker: WorkerId
  readonly #channel: Channel<FromRemote, ToRemote>
  readonly #queries = new LogQueries((query) => this.send([query]))
  readonly #fetching = new Map<AttemptId, AbortController>()
  readonly #fetchingCheckpoints = new Map<AttemptId, AbortController>()
  #canDiscard = false
  #state: 'new' | 'up' | 'closed' = 'new'

  constructor(context: RunnerContext, worker: WorkerId, connection: Connection, stream: Stream) {
    this.connection = connection
    this.source = SiteId.parse(SOURCE_PREFIX + connection.remotePeer.toString())
    this.#context = context
    this.#worker = worker
    this.#channel = new Channel(stream, FromRemote, LIMITS.frameBytes)
  }

  /** Resolves once the link is closed. */
  async run(): Promise<void> {
    try {
      for await (const message of this.#channel.messages()) {
        if (this.#state === 'closed') continue
        if ((message.type === 'offer') !== (this.#state === 'new')) throw new Error('the worker broke the protocol')
        // The next messages are about the attempts that the offer names, and `isOn` goes by what is committed.
        if (message.type === 'offer') await this.#goUp(message)
        else this.#receive(message)
      }
      this.close('it hung up')
    } catch (error) {
      this.close(errorMessage(error))
    }
  }

  send(orders: ToWorker[]): void {
    const { config, key } = this.#context
    for (const order of this.#state === 'up' ? orders : []) {
      if (order.type === 'forget') this.#fetching.get(order.attempt)?.abort()
      if (order.type === 'forget') this.#fetchingCheckpoints.get(order.attempt)?.abort()
      if (order.type === 'lease') {
        const seconds = Math.ceil(order.seconds)
        const signature = signText(key, leaseText(this.#worker, seconds))
        this.#channel.send({ type: 'signed-lease', seconds, signature })
      } else this.#channel.send(withIsolation(order, { ...config.isolation, hidden: [] }))
    }
  }

  discard(sha256s: Sha256[]): void {
    if (this.#state === 'up' && this.#canDiscard) this.#channel.send({ type: 'discard', sha256s })
  }

  async readLog(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined> {
    return this.#state === 'up' ? this.#queries.ask(attempt, log, offset) : undefined
  }

  close(reason: string): void {
    const wasUp = this.#state === 'up'
    this.#state = 'closed'
    this.connection.abort(new Error(reason))
    for (const fetching of [...this.#fetching.values(), ...this.#fetchingCheckpoints.values()]) fetching.abort()
    this.#queries.giveUp()
    if (!wasUp) return
    this.#context.log.info({ worker: this.#worker, reason }, 'a worker is gone')
    // The report may not be made from inside a method of the runner, and must precede the next link's offer.
    queueMicrotask(() => void this.#context.report({ type: 'worker-down', worker: this.#worker }))
  }

  #goUp(offer: Extract<FromRemote, { type: 'offer' }>): Promise<void> {
    const { config, log, report } = this.#context
    const worker = this.#worker
    const labels = { ...config.labels, ...offer.machine.labels }
    const ownerOnly = !isolatesEnough(offer.isolation, config.isolation)
    const lacks = OWN_CAPABILITIES.filter((capability) => !offer.capabilities?.includes(capability))
    const machine = { ...offer.machine, labels, remote: true, ownerOnly, lacks }
    this.#canDiscard = !lacks.includes('deletes')
    this.#state = 'up'
    if (!lacks.includes('modules')) this.#channel.send({ type: 'report-modules' })
    log.info({ worker, cpus: machine.cpus, isolation: offer.isolation, ownerOnly }, 'a worker is here')
    return report({ type: 'worker-up', worker, machine, held: offer.held })
  }

  #receive(message: FromRemote): void {
    const { report, isOn } = this.#context
    if ('attempt' in message && !isOn(this.#worker, message.attempt)) return
    if (message.type === 'leaving') void report({ type: 'worker-leaving', worker: this.#worker })
    else if (message.type === 'modules')
      void report({ type: 'worker-modules', worker: this.#worker, catalog: message.catalog })
    else if (message.type === 'started') void report({ type: 'attempt-started', attempt: message.attempt })
    else if (message.type === 'checkpoint') void this.#fetchCheckpoint(message.attempt, message.checkpoint)
    else if (message.type === 'ended') void this.#fetchAndReport(message.attempt, message.outcome)
    else if (message.type === 'log') this.#queries.answer(message.query, message.page)
  }

  /** One that cannot be had is passed over, as the next will take its place. */
  async #fetchCheckpoint(attempt: AttemptId, checkpoint: Checkpoint): Promise<void> {
    if (this.#fetchingCheckpoints.has(attempt)) return
    const { storage, log, fetch, report } = this.#context
    const blobs = checkpoint.tree.filter(isFile)
    const fetching = new AbortController()
    this.#fetchingCheckpoints.set(attempt, fetching)
    storage.pin(
      fetching,
      blobs.map((blob) => blob.sha256),
    )
    try {
      await fetch(this.source, JobId.parse(attempt), blobs, fetching.signal)
      if (!fetching.signal.aborted) await report({ type: 'attempt-checkpointed', attempt, checkpoint })
    } catch (err) {
      if (!fetching.signal.aborted) log.info({ err, attempt }, 'a checkpoint could not be fetched from its worker')
    }
    this.#fetchingCheckpoints.delete(attempt)
    storage.letGo(fetching)
    if (this.#state === 'up') this.#channel.send({ type: 'checkpointed', attempt, number: checkpoint.number })
  }

  async #fetchAndReport(attempt: AttemptId, reported: Outcome): Promise<void> {
    if (this.#fetching.has(attempt)) return
    const { storage, log, fetch, report, isOn } = this.#context
    const blobs = blobsOf(reported)
    if (blobs.length === 0) return report({ type: 'attempt-ended', attempt, outcome: reported })
    const fetching = new AbortController()
    const { signal } = fetching
    this.#fetching.set(attempt, fetching)
    const hashes = blobs.map((blob) => blob.sha256)
    storage.pin(fetching, hashes)
    const fetchAll = (): Promise<void> =>
      fetch(this.source, JobId.parse(attempt), blobs, signal).catch((error: unknown) => {
        const isLost = error instanceof TransferError && error.kind === 'unavailable'
        throw isLost ? new LostFileError(`its worker lost a result: ${error.message}`) : error
      })
    const outcome = await whenStored(reported, signal, fetchAll, (err, isFirst) => {
      const isFull = err instanceof TransferError && err.kind === 'no-space'
      if (isFull && isFirst) log.warn({ err }, 'cannot store a result yet; its worker keeps it')
    })
    if (outcome && !signal.aborted && isOn(this.#worker, attempt))
      await report({ type: 'attempt-ended', attempt, outcome })
    this.#fetching.delete(attempt)
    // Files that came before a break stay for the next connection. The daily sweep takes them if none comes.
    if (this.#state === 'closed') storage.unpin(fetching)
    else storage.letGo(fetching)
  }
}
