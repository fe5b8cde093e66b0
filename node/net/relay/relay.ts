/**
 * What every node does for others: it joins a member, or the bearer of a pass, to a site that it is directly
 * connected to. It never dials for them, so a caller can reach only members, and relays cannot form chains.
 */
import type { Connection, Libp2p, MultiaddrConnection, Stream } from '@libp2p/interface'
import { SiteId } from '../../../protocols/ids.ts'
import {
  type Arrival,
  RELAY_LIMITS,
  RELAY_PATH,
  RELAYED_PROTOCOL,
  type RelayAnswer,
  RelayRequest,
} from '../../../protocols/relay.ts'
import { BUNDLE_PATH } from '../../../protocols/remote-worker.ts'
import { isRelayed } from '../../base/addresses.ts'
import { checkPass } from '../trust/relay-pass.ts'
import { splice } from './splice.ts'
import { readHead, readHttpLine, sendHead } from './stream-headers.ts'

export type Connections = Pick<Libp2p, 'getConnections'>
type Refusal = Exclude<RelayAnswer['type'], 'joined'>

export const REFUSALS: Record<Refusal, string> = {
  'not-connected': 'the relay is not connected to it',
  busy: 'the relay carries all that it can to it',
}

export function directConnection(network: Connections, id: string): Connection | undefined {
  return network
    .getConnections()
    .find(({ remotePeer, remoteAddr, status }) => `${remotePeer}` === id && status === 'open' && !isRelayed(remoteAddr))
}

/** Serves RELAY_PROTOCOL. */
export async function relayMember(network: Connections, stream: Stream, { remotePeer }: Connection): Promise<void> {
  const { to } = await readHead(stream, RelayRequest)
  const onward = await call(network, to, { door: 'site', from: SiteId.parse(`${remotePeer}`) })
  if (typeof onward === 'string') {
    sendHead(stream, { type: onward })
    return stream.close()
  }
  splice(stream, onward)
  sendHead(stream, { type: 'joined' })
}

/** Serves a caller at the port who speaks HTTP. Rejects if it is refused. */
export async function relayBearer(network: Connections, socket: MultiaddrConnection): Promise<void> {
  const [, path = ''] = (await readHttpLine(socket)).split(' ')
  const wantsBundle = path.endsWith(BUNDLE_PATH)
  const pass = path.slice(RELAY_PATH.length, wantsBundle ? -BUNDLE_PATH.length : undefined)
  const leadsTo = path.startsWith(RELAY_PATH) ? await checkPass(pass, Date.now()) : undefined
  if (!leadsTo) return refuse(socket, 403, 'the relay takes only a valid pass')

  const onward = await call(network, leadsTo.site, { door: leadsTo.door })
  if (typeof onward === 'string') return refuse(socket, 503, REFUSALS[onward])
  splice(socket, onward)
  if (wantsBundle) onward.send(Buffer.from(`GET ${BUNDLE_PATH} HTTP/1.0\r\n\r\n`))
  else socket.send(Buffer.from('HTTP/1.1 101 Switching Protocols\r\n\r\n'))
}

async function refuse(socket: MultiaddrConnection, status: number, reason: string): Promise<never> {
  socket.send(Buffer.from(`HTTP/1.1 ${status} ${reason}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n`))
  await socket.close({ signal: AbortSignal.timeout(RELAY_LIMITS.headMs) })
  throw new Error(reason)
}

async function call(network: Connections, to: SiteId, arrival: Arrival): Promise<Stream | Refusal> {
  const connection = directConnection(network, to)
  if (!connection) return 'not-connected'
  try {
    const stream = await connection.newStream(RELAYED_PROTOCOL, { signal: AbortSignal.timeout(RELAY_LIMITS.headMs) })
    sendHead(stream, arrival)
    return stream
  } catch {
    return connection.status === 'open' ? 'busy' : 'not-connected'
  }
}
