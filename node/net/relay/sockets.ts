/** Raw sockets from libp2p's TCP transport, on which HTTP can be spoken before libp2p takes them over. */
import { addAbortListener } from 'node:events'
import type { MultiaddrConnection, Transport, Upgrader } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import { RELAY_LIMITS } from '../../../protocols/relay.ts'
import { startsWith } from './stream-headers.ts'

export async function openSocket(tcp: Transport, to: Multiaddr, signal: AbortSignal): Promise<MultiaddrConnection> {
  const upgrader = { upgradeOutbound: async (socket: MultiaddrConnection) => socket } as unknown as Upgrader
  // Node would end the socket whenever the signal that it was given aborts, however long after the dial.
  const dial = new AbortController()
  const listener = addAbortListener(signal, () => dial.abort(signal.reason))
  try {
    return (await tcp.dial(to, { signal: dial.signal, upgrader })) as unknown as MultiaddrConnection
  } finally {
    listener[Symbol.dispose]()
  }
}

/** Callers whose first letter is that of an HTTP GET go to `serve`, and all others to libp2p. */
export function divertHttp(tcp: Transport, serve: (socket: MultiaddrConnection) => Promise<void>): Transport {
  const createListener = tcp.createListener.bind(tcp)
  let silent = 0
  tcp.createListener = ({ upgrader, ...options }) => {
    const upgradeInbound: Upgrader['upgradeInbound'] = async (socket, upgrade) => {
      if (silent >= RELAY_LIMITS.silentCallers) throw new Error('too many callers have yet to speak')
      silent++
      try {
        if (await startsWith(socket, 'G', upgrade.signal)) return await serve(socket)
      } finally {
        silent--
      }
      return upgrader.upgradeInbound(socket, upgrade)
    }
    return createListener({ ...options, upgrader: Object.assign(Object.create(upgrader), { upgradeInbound }) })
  }
  return tcp
}
