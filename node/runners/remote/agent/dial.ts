/** One try at reaching the token's node and being admitted. */
import type { Connection, Libp2p } from '@libp2p/interface'
import {
  Admission,
  JOIN_PROTOCOL,
  REMOTE_LIMITS,
  type Ticket,
  type WorkerToken,
} from '../../../../protocols/remote-worker.ts'
import { describeMultiaddr } from '../../../base/addresses.ts'
import { ActionError, errorMessage } from '../../../base/errors.ts'
import { multiaddr } from '../../../base/libp2p.ts'
import { Channel } from '../channel.ts'

/** Throws ActionError if trying again cannot help. */
export async function dialNode(network: Libp2p, token: WorkerToken, stop: AbortSignal): Promise<Connection> {
  const connection = await connect(network, token, stop)
  try {
    const stream = await connection.newStream(JOIN_PROTOCOL, { signal: stop })
    const channel = new Channel<Admission, Ticket>(stream, Admission, REMOTE_LIMITS.joinBytes)
    channel.send(token.ticket)
    const admission = await channel.first()
    await channel.close()
    if (admission.type === 'admitted') return connection
    throw admission.final ? new ActionError(admission.reason) : new Error(admission.reason)
  } catch (error) {
    connection.abort(new Error(errorMessage(error)))
    throw error
  }
}

/** Noise proves who answers, so the ticket goes to no one but the node that the token names. */
async function connect(network: Libp2p, { addresses, node }: WorkerToken, stop: AbortSignal): Promise<Connection> {
  const failures: string[] = []
  for (const address of addresses) {
    stop.throwIfAborted()
    const dial = new AbortController()
    const giveUp = (): void => dial.abort()
    const timer = setTimeout(giveUp, REMOTE_LIMITS.joinMs)
    stop.addEventListener('abort', giveUp)
    try {
      return await network.dial(multiaddr(`${address}/p2p/${node}`), { force: true, signal: dial.signal })
    } catch (error) {
      failures.push(`${describeMultiaddr(address)}: ${errorMessage(error)}`)
    } finally {
      clearTimeout(timer)
      stop.removeEventListener('abort', giveUp)
    }
  }
  throw new Error(failures.join('; '))
}
