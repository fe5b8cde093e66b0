/** The node's door for workers. A connection gets no stream but the one that asks for admission, until it is admitted. */
import type { Connection, Libp2p, PrivateKey, Stream } from '@libp2p/interface'
import type { Logger } from 'pino'
import { FILES_PROTOCOL } from '../../../protocols/files.ts'
import type { WorkerId } from '../../../protocols/ids.ts'
import {
  type Admission,
  JOIN_PROTOCOL,
  REMOTE_LIMITS,
  Ticket,
  WORKER_PROTOCOL,
} from '../../../protocols/remote-worker.ts'
import type { Address } from '../../../protocols/site-config.ts'
import { workerBundle } from './bundle.ts'
import { Channel } from './channel.ts'
import { createWorkerNetwork } from './network.ts'
import { openSharedPort } from './shared-port.ts'

type Handler = (stream: Stream, worker: WorkerId, connection: Connection) => Promise<void>

export interface ListenerOptions {
  address: Address
  privateKey: PrivateKey
  log: Logger
  admit(peer: string, ticket: Ticket): Admission
  onWorkerStream: Handler
  onFilesStream: Handler
}

/** Resolves to a function that stops listening and hangs up on everyone. */
export async function listenForWorkers(options: ListenerOptions): Promise<() => Promise<void>> {
  const admitted = new WeakMap<Connection, WorkerId>()
  const network = await createWorkerNetwork(options.privateKey, ['/ip4/127.0.0.1/tcp/0'])
  network.addEventListener('connection:open', ({ detail: connection }) => {
    const expel = (): void => void (admitted.has(connection) || connection.abort(new Error('not admitted')))
    setTimeout(expel, REMOTE_LIMITS.joinMs).unref()
  })
  const ifAdmitted = (handler: Handler) => (stream: Stream, connection: Connection) => {
    const worker = admitted.get(connection)
    return worker ? handler(stream, worker, connection) : connection.abort(new Error('not admitted'))
  }
  try {
    await network.handle(JOIN_PROTOCOL, async (stream, connection) => {
      const channel = new Channel<Ticket, Admission>(stream, Ticket, REMOTE_LIMITS.joinBytes)
      const admission = decide(options, connection.remotePeer.toString(), await channel.first())
      if (admission.type === 'admitted') admitted.set(connection, admission.worker)
      channel.send(admission)
      await channel.close()
    })
    await network.handle(WORKER_PROTOCOL, ifAdmitted(options.onWorkerStream))
    await network.handle(FILES_PROTOCOL, ifAdmitted(options.onFilesStream))
    const closePort = await openSharedPort(options.address, portOf(network), async () => (await workerBundle()).bytes)
    return async () => {
      closePort()
      for (const connection of network.getConnections()) connection.abort(new Error('the node is stopping'))
      await network.stop()
    }
  } catch (error) {
    await network.stop()
    throw error
  }
}

function decide({ admit, log }: ListenerOptions, peer: string, ticket: Ticket): Admission {
  try {
    const admission = admit(peer, ticket)
    if (admission.type === 'refused') {
      log[admission.final ? 'warn' : 'debug']({ worker: ticket.worker, reason: admission.reason }, 'refused a worker')
    }
    return admission
  } catch (error) {
    log.error({ err: error }, 'cannot admit a worker')
    return { type: 'refused', reason: 'the node cannot admit workers just now: its log has the cause', final: false }
  }
}

function portOf(network: Libp2p): number {
  return Number(/\/tcp\/(\d+)/.exec(String(network.getMultiaddrs()[0]))?.[1])
}
