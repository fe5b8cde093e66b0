/** Workers on other machines, which dial the node: joined machines, pilots and instances. Each has at most one link. */
import type { Connection, Stream } from '@libp2p/interface'
import type { Sha256, SiteId, WorkerId } from '../../../protocols/ids.ts'
import type { Address } from '../../../protocols/site-config.ts'
import { serveFiles } from '../../files/file-server.ts'
import type { Runner, RunnerContext, RunnerKind, Worker } from '../runner.ts'
import { listenForWorkers } from './listener.ts'
import { RemoteLink } from './remote-link.ts'
import { WorkerRegistry } from './worker-registry.ts'

export interface RemoteConfig {
  kind: 'remote'
  listen: Address
}

export const REMOTE: RunnerKind<RemoteConfig> = { open: ({ listen }, context) => new RemoteRunner(listen, context) }

class RemoteRunner implements Runner {
  readonly #address: Address
  readonly #context: RunnerContext
  readonly #links = new Map<WorkerId, RemoteLink>()
  #stopListening: (() => Promise<void>) | undefined

  constructor(address: Address, context: RunnerContext) {
    this.#address = address
    this.#context = context
  }

  async start(): Promise<void> {
    const { folder, key, log, storage, expectsWorker, isInputOn } = this.#context
    const registry = new WorkerRegistry(folder, key, expectsWorker)
    this.#stopListening = await listenForWorkers({
      address: this.#address,
      privateKey: key.privateKey,
      log,
      admit: (peer, ticket) => registry.admit(peer, ticket, Date.now()),
      onWorkerStream: (stream, worker, connection) => this.#link(worker, connection, stream),
      onFilesStream: (stream, worker) =>
        serveFiles({
          blobs: storage.blobs,
          log,
          mayRead: (_peer, _attempt, sha256) => isInputOn(worker, sha256),
          readLog: async () => undefined,
        })(stream, { id: key.id, name: worker }),
    })
  }

  worker(id: WorkerId): Worker | undefined {
    return this.#links.get(id)
  }

  reconnect(): void {
    for (const link of this.#links.values()) link.close('the core was booted again')
  }

  async stop(): Promise<void> {
    for (const link of this.#links.values()) link.close('the node is stopping')
    await this.#stopListening?.()
  }

  /** A worker that is not connected deletes the files within an hour, when its cache expires. */
  discard(sha256s: Sha256[]): void {
    for (const link of this.#links.values()) link.discard(sha256s)
  }

  openStream(source: SiteId, protocol: string, signal: AbortSignal): Promise<Stream> | undefined {
    if (!RemoteLink.isSource(source)) return undefined
    const link = [...this.#links.values()].find((link) => link.source === source)
    return link?.connection.newStream(protocol, { signal }) ?? Promise.reject(new Error('the worker is not connected'))
  }

  async #link(worker: WorkerId, connection: Connection, stream: Stream): Promise<void> {
    // A worker dials only when it has lost its link, though this side may not have noticed yet.
    this.#links.get(worker)?.close('it dialled again')
    const link = new RemoteLink(this.#context, worker, connection, stream)
    this.#links.set(worker, link)
    await link.run()
    if (this.#links.get(worker) === link) this.#links.delete(worker)
  }
}
