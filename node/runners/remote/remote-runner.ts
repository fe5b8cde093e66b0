/**
 * Workers on other machines, which dial the node: joined machines, pilots and instances. Each has at most one link.
 * Until a connection is admitted, it gets no stream but the one that asks for admission. agent/ is the workers' side.
 */
import type { Connection, Libp2p, Stream } from '@libp2p/interface'
import { FILES_PROTOCOL } from '../../../protocols/files.ts'
import type { Sha256, SiteId, WorkerId } from '../../../protocols/ids.ts'
import {
  type Admission,
  JOIN_PROTOCOL,
  REMOTE_LIMITS,
  Ticket,
  WORKER_PROTOCOL,
} from '../../../protocols/remote-worker.ts'
import type { Address } from '../../../protocols/site-config.ts'
import { serveFiles } from '../../files/file-server.ts'
import type { Runner, RunnerContext, RunnerKind, Worker } from '../runner.ts'
import { Channel } from './channel.ts'
import { createWorkerNetwork } from './network.ts'
import { RemoteLink, SOURCE_PREFIX } from './remote-link.ts'
import { openSharedPort } from './shared-port.ts'
import { admitWorker } from './worker-registry.ts'

export interface RemoteConfig {
  kind: 'remote'
  listen: Address
}

export const REMOTE: RunnerKind<RemoteConfig> = { open: ({ listen }, context) => new RemoteRunner(listen, context) }

type Handler = (stream: Stream, worker: WorkerId, connection: Connection) => Promise<void>

class RemoteRunner implements Runner {
  readonly #address: Address
  readonly #context: RunnerContext
  readonly #links = new Map<WorkerId, RemoteLink>()
  readonly #admitted = new WeakMap<Connection, WorkerId>()
  #network: Libp2p | undefined
  #closePort: (() => void) | undefined

  constructor(address: Address, context: RunnerContext) {
    this.#address = address
    this.#context = context
  }

  async start(): Promise<void> {
    const network = await createWorkerNetwork(this.#context.key.privateKey, ['/ip4/127.0.0.1/tcp/0'])
    this.#network = network
    network.addEventListener('connection:open', ({ detail: connection }) => {
      const expel = (): void => void (this.#admitted.has(connection) || connection.abort(new Error('not admitted')))
      setTimeout(expel, REMOTE_LIMITS.joinMs).unref()
    })
    const ifAdmitted = (handler: Handler) => (stream: Stream, connection: Connection) => {
      const worker = this.#admitted.get(connection)
      return worker ? handler.call(this, stream, worker, connection) : connection.abort(new Error('not admitted'))
    }
    try {
      await network.handle(JOIN_PROTOCOL, (stream, connection) => this.#join(stream, connection))
      await network.handle(WORKER_PROTOCOL, ifAdmitted(this.#link))
      await network.handle(FILES_PROTOCOL, ifAdmitted(this.#serveInputs))
      const port = Number(/\/tcp\/(\d+)/.exec(String(network.getMultiaddrs()[0]))?.[1])
      this.#closePort = await openSharedPort(this.#address, port)
    } catch (error) {
      await this.stop()
      throw error
    }
  }

  worker(id: WorkerId): Worker | undefined {
    return this.#links.get(id)
  }

  reconnect(): void {
    for (const link of this.#links.values()) link.close('the core was booted again')
  }

  async stop(): Promise<void> {
    for (const link of this.#links.values()) link.close('the node is stopping')
    this.#closePort?.()
    for (const connection of this.#network?.getConnections() ?? []) connection.abort(new Error('the node is stopping'))
    await this.#network?.stop()
  }

  /** A worker that is not connected deletes the files within an hour, when its cache expires. */
  discard(sha256s: Sha256[]): void {
    for (const link of this.#links.values()) link.discard(sha256s)
  }

  openStream(source: SiteId, protocol: string, signal: AbortSignal): Promise<Stream> | undefined {
    if (!source.startsWith(SOURCE_PREFIX)) return undefined
    const link = [...this.#links.values()].find((link) => link.source === source)
    return link?.connection.newStream(protocol, { signal }) ?? Promise.reject(new Error('the worker is not connected'))
  }

  async #join(stream: Stream, connection: Connection): Promise<void> {
    const channel = new Channel<Ticket, Admission>(stream, Ticket, REMOTE_LIMITS.joinBytes)
    const admission = this.#admit(connection.remotePeer.toString(), await channel.first())
    if (admission.type === 'admitted') this.#admitted.set(connection, admission.worker)
    channel.send(admission)
    await channel.close()
  }

  #admit(peer: string, ticket: Ticket): Admission {
    const { log } = this.#context
    try {
      const admission = admitWorker(this.#context, peer, ticket, Date.now())
      if (admission.type === 'refused') {
        log[admission.final ? 'warn' : 'debug']({ worker: ticket.worker, reason: admission.reason }, 'refused a worker')
      }
      return admission
    } catch (error) {
      log.error({ err: error }, 'cannot admit a worker')
      return { type: 'refused', reason: 'the node cannot admit workers just now: its log has the cause', final: false }
    }
  }

  #serveInputs(stream: Stream, worker: WorkerId): Promise<void> {
    const { storage, key, log, isInputOn } = this.#context
    return serveFiles({
      blobs: storage.blobs,
      log,
      mayRead: (_peer, _attempt, sha256) => isInputOn(worker, sha256),
      readLog: async () => undefined,
    })(stream, { id: key.id, name: worker })
  }

  async #link(stream: Stream, worker: WorkerId, connection: Connection): Promise<void> {
    // A worker dials only when it has lost its link, though this side may not have noticed yet.
    this.#links.get(worker)?.close('it dialled again')
    const link = new RemoteLink(this.#context, worker, connection, stream)
    this.#links.set(worker, link)
    await link.run()
    if (this.#links.get(worker) === link) this.#links.delete(worker)
  }
}
