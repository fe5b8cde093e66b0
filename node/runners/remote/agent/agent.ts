/** The program on a remote worker's machine. It dials its node for ever, and keeps tasks and results through every break. */

import { once } from 'node:events'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import type { Connection, Libp2p } from '@libp2p/interface'
import type { Logger } from 'pino'
import { OWN_CAPABILITIES } from '../../../../protocols/capabilities.ts'
import { FILES_PROTOCOL } from '../../../../protocols/files.ts'
import { JobId } from '../../../../protocols/ids.ts'
import type { IsolationKind, IsolationTerms } from '../../../../protocols/isolation.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { type FromRemote, ToRemote, WORKER_PROTOCOL, type WorkerToken } from '../../../../protocols/remote-worker.ts'
import type { Machine, ToWorker } from '../../../../protocols/worker.ts'
import { ActionError, errorMessage } from '../../../base/errors.ts'
import { limitHeapGrowth } from '../../../base/heap-growth.ts'
import type { SiteFolder } from '../../../base/site-folder.ts'
import { canMount } from '../../../execution/isolation/can-mount.ts'
import { ModuleWatch } from '../../../execution/modules/module-watch.ts'
import { probeWorker, withLocalIsolation } from '../../../execution/probe/remote-isolation.ts'
import { settlesWithin } from '../../../execution/processes/settles-within.ts'
import { FileClient } from '../../../files/file-client.ts'
import { serveFiles } from '../../../files/file-server.ts'
import { Channel } from '../channel.ts'
import { createWorkerNetwork } from '../network.ts'
import { Attempts } from './attempts.ts'
import { dialNode } from './dial.ts'
import { FileCache } from './file-cache.ts'
import { lockWorkerFolder } from './worker-folder.ts'

const FIRST_REDIAL_MS = 100
const LAST_REDIAL_MS = 3_000
const SWEEP_MS = 600_000
/** How long a stopping worker waits for its last messages to reach the node. */
const LAST_MESSAGES_MS = 2_000
/** How long a pilot waits for its list of modules before it joins. Its node waits 30 s for it. */
const LISTING_MS = 20_000

interface AgentOptions {
  token: WorkerToken
  folder: SiteFolder
  machine: Machine
  /** What the machine's owner chose. Left out: the first kind that works, unless the site says none. */
  isolation?: IsolationKind
  log: Logger
  /** The worker process's script, where it is not the build's. */
  program?: string
  /** For a pilot: how much longer it can run tasks. */
  leftMs?(): number
  /** For a pilot: what no sandbox may show, and the variables that every task gets. */
  secrets?: string[]
  variables?: Record<string, string>
  /** Whether it offers its machine's environment modules. An instance has none. */
  offersModules?: boolean
  onLease?(seconds: number, signature: string): void
}

interface Link {
  connection: Connection
  channel: Channel<ToRemote, FromRemote>
  wantsModules?: boolean
}

export class Agent {
  readonly #options: AgentOptions
  readonly #network: Libp2p
  readonly #cache: FileCache
  readonly #attempts: Attempts
  readonly #terms: IsolationTerms
  readonly #modules: ModuleWatch
  #link: Link | undefined
  #leaving = false

  static async create(options: AgentOptions): Promise<Agent> {
    const { folder, token, log } = options
    const key = await lockWorkerFolder(folder, token.node)
    const terms = await probeWorker(options)
    const cache = await FileCache.open(folder)
    const network = await createWorkerNetwork(key.privateKey, [], token.pass)
    const serve = serveFiles({
      blobs: cache.blobs,
      log,
      mayRead: (_node, _attempt, sha256) => cache.isHeld(sha256),
      readLog: async () => undefined,
    })
    // It listens nowhere, so only its node can ask.
    await network.handle(FILES_PROTOCOL, (stream) => serve(stream, { id: token.node, name: 'the node' }))
    return new Agent(options, network, cache, terms)
  }

  private constructor(options: AgentOptions, network: Libp2p, cache: FileCache, terms: IsolationTerms) {
    const { folder, log, program, token } = options
    this.#options = options
    this.#network = network
    this.#cache = cache
    this.#terms = terms
    this.#modules = new ModuleWatch({
      file: join(folder.root, 'modules.json'),
      log,
      onChange: () => this.#reportModules(),
    })
    const files = new FileClient({
      blobs: cache.blobs,
      log,
      openStream: async (_node, protocol, signal) => {
        if (!this.#link) throw new Error('the node is not connected')
        return this.#link.connection.newStream(protocol, { signal })
      },
    })
    this.#attempts = new Attempts({
      folder,
      cache,
      log,
      program,
      fetch: (attempt, inputs, signal) => files.fetch(token.node, JobId.parse(attempt), inputs, signal),
      send: (message) => this.#link?.channel.send(message),
      onDown: () => this.#link?.connection.abort(new Error('the process that runs tasks was lost')),
    })
  }

  /** Whether it has its node, a task, or a result that the node has yet to take. */
  get isInUse(): boolean {
    return this.#link !== undefined || this.#attempts.held.length > 0
  }

  /** Asks the node for no more tasks. */
  leave(): void {
    this.#leaving = true
    this.#link?.channel.send({ type: 'leaving' })
  }

  /** Works until `stop` aborts, or rejects once the node has refused it for good. Either way its tasks are ended. */
  async run(stop: AbortSignal): Promise<void> {
    const { log } = this.#options
    const sweep = (): void => void this.#cache.sweep().catch((err) => log.warn({ err }, 'cannot delete old inputs'))
    const sweeper = setInterval(sweep, SWEEP_MS)
    const endHeapWatch = limitHeapGrowth()
    const stopped = once(stop, 'abort')
    let linked = Promise.resolve()
    try {
      if (this.#options.offersModules) this.#modules.start()
      await this.#attempts.start()
      // A task whose modules a pilot seems to lack goes to the batch queue.
      if (this.#options.leftMs) await settlesWithin(Promise.race([this.#modules.listed, stopped]), LISTING_MS)
      linked = this.#stayLinked(stop)
      await Promise.race([linked, stopped])
    } finally {
      clearInterval(sweeper)
      this.#modules.stop()
      endHeapWatch()
      this.leave()
      await this.#attempts.stop()
      await this.#link?.channel.close()
      await Promise.race([linked.catch(() => {}), delay(LAST_MESSAGES_MS, undefined, { ref: false })])
      await this.#network.stop()
    }
  }

  #reportModules(): void {
    if (this.#link?.wantsModules) this.#link.channel.send({ type: 'modules', catalog: this.#modules.catalog })
  }

  async #stayLinked(stop: AbortSignal): Promise<void> {
    const { token, log } = this.#options
    let redialMs = FIRST_REDIAL_MS
    let lastTrouble: string | undefined
    while (!stop.aborted) {
      try {
        const connection = await dialNode(this.#network, token, stop)
        const linkedAtMs = performance.now()
        lastTrouble = undefined
        await this.#talk(connection, stop).finally(() => {
          if (performance.now() - linkedAtMs > LAST_REDIAL_MS) redialMs = FIRST_REDIAL_MS
        })
      } catch (error) {
        if (error instanceof ActionError) throw error
        const trouble = errorMessage(error)
        if (trouble !== lastTrouble && !stop.aborted) log.warn({ reason: trouble }, 'no link to the node; trying again')
        lastTrouble = trouble
      }
      // At random, so that a fleet does not come back all at once.
      await delay(redialMs * (0.5 + Math.random() / 2), undefined, { signal: stop }).catch(() => {})
      redialMs = Math.min(2 * redialMs, LAST_REDIAL_MS)
    }
  }

  async #talk(connection: Connection, stop: AbortSignal): Promise<never> {
    const { machine, log, leftMs, onLease, variables } = this.#options
    const attempts = this.#attempts
    try {
      const stream = await connection.newStream(WORKER_PROTOCOL, { signal: stop })
      if (!attempts.isUp) throw new Error('the process that runs tasks is not up yet')
      const channel = new Channel<ToRemote, FromRemote>(stream, ToRemote, LIMITS.frameBytes)
      const link: Link = { connection, channel }
      this.#link = link
      const { catalog } = this.#modules
      const offered = { ...machine, ...catalog, cannotMount: !canMount(), leftMs: leftMs?.() }
      channel.send({
        type: 'offer',
        machine: offered,
        isolation: this.#terms.kind,
        capabilities: [...OWN_CAPABILITIES],
        held: attempts.held,
      })
      if (this.#leaving) channel.send({ type: 'leaving' })
      for (const report of attempts.reports) channel.send(report)
      log.info({ cpus: machine.cpus, memoryMiB: machine.memoryMiB }, 'working for the node')
      for await (const order of channel.messages()) {
        if (order.type === 'signed-lease') onLease?.(order.seconds, order.signature)
        else if (order.type === 'checkpointed') attempts.checkpoints.onAnswered(order.attempt, order.number)
        else if (order.type === 'discard') this.#cache.discard(order.sha256s)
        else if (order.type === 'report-modules') {
          link.wantsModules = true
          if (this.#modules.catalog !== catalog) this.#reportModules()
        } else
          attempts.handle(withLocalIsolation(withVariables(order, variables), this.#terms, this.#options.isolation))
      }
      throw new Error('the node hung up')
    } finally {
      this.#link = undefined
      attempts.dropStaging()
      connection.abort(new Error('the link is over'))
    }
  }
}

function withVariables(order: ToWorker, variables: AgentOptions['variables']): ToWorker {
  if (order.type !== 'run' || !variables) return order
  return { ...order, launch: { ...order.launch, setupEnv: variables } }
}
