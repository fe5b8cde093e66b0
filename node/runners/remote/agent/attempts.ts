/**
 * The attempts of a remote worker: it fetches their inputs, and hands them to the same worker process that a node uses.
 * An attempt whose inputs are on their way has not started, and is dropped with the link: the node sends it again.
 * Once handed over it is held until the node says to forget it, and is never started again.
 */

import { setTimeout as delay } from 'node:timers/promises'
import type { Logger } from 'pino'
import type { Blob } from '../../../../protocols/files.ts'
import type { AttemptId } from '../../../../protocols/ids.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import type { Outcome } from '../../../../protocols/outcome.ts'
import { treesOf } from '../../../../protocols/software-rules.ts'
import { isFile } from '../../../../protocols/tree.ts'
import type { FromWorker, Launch, ToWorker } from '../../../../protocols/worker.ts'
import { errorMessage } from '../../../base/errors.ts'
import type { SiteFolder } from '../../../base/site-folder.ts'
import { suspectFileOf } from '../../../execution/software/unpacked-trees.ts'
import { fetchTree } from '../../../files/packs/tree-index.ts'
import { TransferError } from '../../../files/transfer-error.ts'
import { LocalRunner } from '../../local/local-runner.ts'
import { endLocalWorker } from '../../local/worker-process.ts'
import { CheckpointOffers } from './checkpoint-offers.ts'
import type { FileCache } from './file-cache.ts'

const RETRY_MS = 1_000
const STOPPED: Outcome = { result: 'fault', reason: 'the worker was stopped' }

interface AttemptsOptions {
  folder: SiteFolder
  cache: FileCache
  log: Logger
  program?: string
  fetch(attempt: AttemptId, inputs: Blob[], signal: AbortSignal): Promise<void>
  /** The message is dropped while the node is not connected. The next link gets `reports` instead. */
  send(message: FromWorker): void
  /** The worker process was lost, and orders with it, so the node must be told afresh what is held. */
  onDown(): void
}

export class Attempts {
  readonly checkpoints: CheckpointOffers
  readonly #options: AttemptsOptions
  readonly #runner: LocalRunner
  /** Those whose inputs are being fetched. One that ends meanwhile stays here, aborted, so that it is not run again. */
  readonly #staging = new Map<AttemptId, AbortController>()
  /** Those that the worker process has, with the last report on each. */
  #held = new Map<AttemptId, FromWorker | undefined>()
  #up = false
  #stopping = false

  constructor(options: AttemptsOptions) {
    const { folder, log, program, cache } = options
    this.#options = options
    this.checkpoints = new CheckpointOffers(cache, options.send)
    this.#runner = new LocalRunner({
      folder,
      log,
      program,
      store: (file, blob, attempt) => {
        if (this.#held.has(attempt)) cache.hold(attempt, blob)
        return cache.blobs.adopt(file, blob)
      },
      onUp: (held) => {
        for (const attempt of this.#held.keys()) if (!held.includes(attempt)) cache.release(attempt)
        for (const attempt of held) cache.inherit(attempt)
        this.#held = new Map(held.map((attempt) => [attempt, undefined]))
        this.#up = true
      },
      onDown: () => {
        this.#up = false
        this.dropStaging()
        options.onDown()
      },
      onStarted: (attempt) => this.#report({ type: 'started', attempt }),
      onCheckpoint: (attempt, checkpoint, from) => {
        if (this.#held.has(attempt)) void this.checkpoints.add(attempt, checkpoint, from)
      },
      onEnded: (attempt, outcome) => {
        if (outcome.noRoom) cache.makeRoom()
        const suspect = suspectFileOf(outcome)
        if (suspect) cache.blobs.verify(suspect).catch(() => {})
        this.#report({ type: 'ended', attempt, outcome })
      },
    })
  }

  /** Whether `held` is known, and orders can be carried out. */
  get isUp(): boolean {
    return this.#up
  }

  get held(): AttemptId[] {
    return [...this.#held.keys()]
  }

  /** How far each held attempt has got. */
  get reports(): FromWorker[] {
    return [...this.#held.values(), ...this.checkpoints.reports].filter((report) => report !== undefined)
  }

  start(): Promise<void> {
    return this.#runner.start()
  }

  /** Ends the unfinished attempts as faults, so that the node need not wait to place them again. */
  async stop(): Promise<void> {
    this.#stopping = true
    for (const attempt of this.#staging.keys()) this.#endUnstarted(attempt, STOPPED)
    await this.#runner.stop()
    await endLocalWorker(this.#options.folder)
    for (const [attempt, report] of this.#held) {
      if (report?.type !== 'ended') this.#report({ type: 'ended', attempt, outcome: STOPPED })
    }
  }

  handle(order: ToWorker): void {
    if (!this.#up) return
    switch (order.type) {
      case 'run':
        void this.#stage(order.launch)
        break
      case 'kill':
        if (this.#held.has(order.attempt)) this.#runner.send([order])
        else this.#endUnstarted(order.attempt, { result: 'cancelled' })
        break
      case 'forget':
        this.#staging.get(order.attempt)?.abort()
        this.#staging.delete(order.attempt)
        this.#held.delete(order.attempt)
        this.checkpoints.forget(order.attempt)
        this.#runner.send([order])
        this.#options.cache.release(order.attempt)
        break
      case 'read-log':
        void this.#runner
          .readLog(order.attempt, order.log, order.offset)
          .then((page) => this.#options.send({ type: 'log', query: order.query, page }))
        break
    }
  }

  dropStaging(): void {
    for (const [attempt, staging] of this.#staging) {
      staging.abort()
      this.#options.cache.release(attempt)
    }
    this.#staging.clear()
  }

  async #stage(launch: Launch): Promise<void> {
    const { attempt } = launch
    if (this.#held.has(attempt) || this.#staging.has(attempt)) return
    if (this.#stopping) return this.#endUnstarted(attempt, STOPPED)
    const staging = new AbortController()
    this.#staging.set(attempt, staging)
    const failure = await this.#fetch(launch, staging.signal)
    if (staging.signal.aborted) return
    if (failure) return this.#endUnstarted(attempt, failure)
    this.#staging.delete(attempt)
    this.#held.set(attempt, undefined)
    this.#runner.send([{ type: 'run', launch }])
  }

  /** Resolves to a fault if the inputs cannot be had. */
  async #fetch(launch: Launch, signal: AbortSignal): Promise<Outcome | undefined> {
    const { cache } = this.#options
    const hold = (blobs: Blob[]): void => void (signal.aborted || cache.holdInputs(launch.attempt, blobs))
    const fetch = (blobs: Blob[]): Promise<void> => this.#options.fetch(launch.attempt, blobs, signal)
    const [inputs, trees] = [launch.inputs.filter(isFile), treesOf(launch)]
    hold([...inputs, ...trees])
    while (!signal.aborted) {
      try {
        await fetch(inputs)
        for (const tree of trees) await fetchTree(tree, { blobs: cache.blobs, fetch, hold })
        break
      } catch (error) {
        const kind = error instanceof TransferError ? error.kind : undefined
        const reason = `its worker cannot fetch the inputs: ${errorMessage(error)}`.slice(0, LIMITS.reasonLength)
        if (kind !== 'unreachable') return { result: 'fault', reason, noRoom: kind === 'no-space' || undefined }
        await delay(RETRY_MS, undefined, { signal }).catch(() => {})
      }
    }
    return undefined
  }

  #endUnstarted(attempt: AttemptId, outcome: Outcome): void {
    this.#staging.get(attempt)?.abort()
    this.#options.send({ type: 'ended', attempt, outcome })
  }

  #report(report: Extract<FromWorker, { attempt: AttemptId }>): void {
    if (!this.#held.has(report.attempt)) return
    this.#held.set(report.attempt, report)
    this.#options.send(report)
  }
}
