/** A node's part in relaying, as a libp2p service: it relays for others, and takes the calls that others relay. */
import type { Connection, Libp2p, Startable, Stream, Upgrader } from '@libp2p/interface'
import type { TCPComponents } from '@libp2p/tcp'
import { Arrival, RELAY_LIMITS, RELAY_PROTOCOL, RELAYED_PROTOCOL } from '../../../protocols/relay.ts'
import { relayedAddress } from '../../base/addresses.ts'
import { multiaddr, tcp } from '../../base/libp2p.ts'
import { type Connections, relayMember } from './relay.ts'
import { RelayedSocket } from './relayed-socket.ts'
import { openSocket } from './sockets.ts'
import { splice } from './splice.ts'
import { readHead } from './stream-headers.ts'

export interface RelayComponents extends TCPComponents {
  connectionManager: Connections
  registrar: Pick<Libp2p, 'handle'>
  upgrader: Upgrader
}

/** Workers that arrive are taken to the multiaddr `workersPort`. Without it they are refused. */
export function relayService(components: RelayComponents, workersPort: string | undefined): Startable {
  const { registrar, connectionManager, upgrader } = components

  async function arrive(stream: Stream, relay: Connection): Promise<void> {
    const { door, from } = await readHead(stream, Arrival)
    const signal = AbortSignal.timeout(RELAY_LIMITS.headMs)
    if (door === 'site') {
      // libp2p expects the key of the last id in the address, so the relay's must not be that.
      const address = from
        ? `${relayedAddress({ id: `${relay.remotePeer}`, address: '' })}/p2p/${from}`
        : '/p2p-circuit'
      return upgrader.upgradeInbound(new RelayedSocket(stream, multiaddr(address)), { signal })
    }
    if (!workersPort) throw new Error('this site takes no workers through relays')
    splice(stream, await openSocket(tcp()(components), multiaddr(workersPort), signal))
  }

  return {
    async start(): Promise<void> {
      const eachWay = (streams: number): object => ({ maxInboundStreams: streams, maxOutboundStreams: streams })
      await registrar.handle(
        RELAY_PROTOCOL,
        (stream, connection) => relayMember(connectionManager, stream, connection),
        eachWay(RELAY_LIMITS.connectionsFromMember),
      )
      await registrar.handle(RELAYED_PROTOCOL, arrive, eachWay(RELAY_LIMITS.connectionsToSite))
    },
    /** The streams end with their connections. */
    stop(): void {},
  }
}
