/**
 * A connection takes about six round trips to set up, and libp2p allows each address six seconds for all of them.
 * Here an address has long to finish once it has answered, while a dead one is still soon passed over for the next.
 */
import type { Transport, Upgrader } from '@libp2p/interface'
import { MEMBERSHIP_LIMITS } from '../../../protocols/membership.ts'

/** For TCP's handshake and the first answer: two round trips. */
const FIRST_ANSWER_MS = 9_000

/** For libp2p's connection manager, wherever `givingUpOnSilence` is used. */
export const PATIENT_DIALS = {
  addressDialTimeout: FIRST_ANSWER_MS + MEMBERSHIP_LIMITS.handshakeMs,
  dialTimeout: FIRST_ANSWER_MS + MEMBERSHIP_LIMITS.handshakeMs,
}

export function givingUpOnSilence(tcp: Transport): Transport {
  const dial = tcp.dial.bind(tcp)
  tcp.dial = async (address, { upgrader, signal, ...options }) => {
    const silence = new AbortController()
    const timer = setTimeout(() => silence.abort(new Error('the dial timed out')), FIRST_ANSWER_MS)
    const upgradeOutbound: Upgrader['upgradeOutbound'] = (socket, upgrade) => {
      socket.addEventListener('message', () => clearTimeout(timer), { once: true })
      return upgrader.upgradeOutbound(socket, upgrade)
    }
    try {
      return await dial(address, {
        ...options,
        signal: AbortSignal.any([signal, silence.signal]),
        upgrader: Object.assign(Object.create(upgrader), { upgradeOutbound }),
      })
    } finally {
      clearTimeout(timer)
    }
  }
  return tcp
}
