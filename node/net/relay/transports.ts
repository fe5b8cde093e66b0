/** Dialling `RELAY/p2p-circuit/p2p/SITE`: as a member, or with a pass. */
import type { Connection, DialTransportOptions, MessageStream, MultiaddrConnection, Transport } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import { SiteId } from '../../../protocols/ids.ts'
import { type Pass, RELAY_PATH, RELAY_PROTOCOL, RelayAnswer } from '../../../protocols/relay.ts'
import { isRelayed, type RelayAddress, relayOf } from '../../base/addresses.ts'
import { errorMessage } from '../../base/errors.ts'
import { multiaddr, tcp, transportSymbol } from '../../base/libp2p.ts'
import { type Connections, directConnection, REFUSALS } from './relay.ts'
import { RelayedSocket } from './relayed-socket.ts'
import { openSocket } from './sockets.ts'
import { readHead, readHttpLine, sendHead } from './stream-headers.ts'

type Open = (relay: RelayAddress, address: Multiaddr, signal: AbortSignal) => Promise<MultiaddrConnection>

interface Dialler extends Connections {
  openConnection(address: Multiaddr, options: { signal: AbortSignal; force: boolean }): Promise<Connection>
}

export function memberTransport({ connectionManager }: { connectionManager: Dialler }): Transport {
  return transport(async (relay, address, signal) => {
    const connection =
      directConnection(connectionManager, relay.id) ?? (await dialRelay(connectionManager, relay, signal))
    const stream = await connection.newStream(RELAY_PROTOCOL, { signal })
    return abortOnFailure(stream, async () => {
      sendHead(stream, { to: SiteId.parse(address.getComponents().at(-1)?.value) })
      const { type } = await readHead(stream, RelayAnswer, signal)
      if (type !== 'joined') throw new Error(REFUSALS[type])
      return new RelayedSocket(stream, address)
    })
  })
}

/** By force, as a connection to the relay that is itself relayed will not do. */
async function dialRelay(dialler: Dialler, { id, address }: RelayAddress, signal: AbortSignal): Promise<Connection> {
  try {
    if (!address) throw new Error('its address is not known')
    return await dialler.openConnection(multiaddr(`${address}/p2p/${id}`), { signal, force: true })
  } catch (cause) {
    throw new Error('its relay cannot be reached', { cause })
  }
}

/** For a worker or an invited site. Without a pass it has no relayed address to dial. */
export function bearerTransport(pass: Pass | undefined): ReturnType<typeof tcp> {
  return (components) =>
    transport(async (relay, address, signal) => {
      const socket = await openSocket(tcp()(components), multiaddr(relay.address), signal)
      return abortOnFailure(socket, async () => {
        socket.send(Buffer.from(`GET ${RELAY_PATH}${pass} HTTP/1.1\r\n\r\n`))
        const [, status, ...reason] = (await readHttpLine(socket, signal)).split(' ')
        // The reason is a stranger's text until Noise has run, and is shown to people.
        if (status !== '101') throw new Error(reason.join(' ').replaceAll(/[^ -~]/g, '') || 'no relay answers there')
        // By this address libp2p knows whose key to expect.
        return Object.assign(socket, { remoteAddr: address })
      })
    })
}

function transport(open: Open): Transport {
  return {
    [transportSymbol]: true,
    [Symbol.toStringTag]: 'peerbatch/relay',
    dialFilter: (addresses) => addresses.filter(isRelayed),
    listenFilter: () => [],
    createListener(): never {
      throw new Error('relayed connections arrive on streams')
    },
    async dial(address: Multiaddr, options: DialTransportOptions): Promise<Connection> {
      const relay = relayOf(address)
      if (!relay) throw new Error(`${address} names no relay`)
      const socket = await open(relay, address, options.signal)
      return abortOnFailure(socket, () => options.upgrader.upgradeOutbound(socket, options))
    },
  }
}

async function abortOnFailure<T>(stream: MessageStream, use: () => Promise<T>): Promise<T> {
  try {
    return await use()
  } catch (error) {
    stream.abort(new Error(errorMessage(error)))
    throw error
  }
}
