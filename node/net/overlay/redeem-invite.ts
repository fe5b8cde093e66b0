/** Trades a site's grant for its certificate. The grant is shown only to the peer that issued it. */

import { setTimeout as sleep } from 'node:timers/promises'
import type { ConnectionEncrypter } from '@libp2p/interface'
import type { Logger } from 'pino'
import type { SiteId } from '../../../protocols/ids.ts'
import { Answer, Grant, HANDSHAKE_PROTOCOL, type RefusalReason, type Signed } from '../../../protocols/membership.ts'
import { describeMultiaddr } from '../../base/addresses.ts'
import { errorCode, errorMessage } from '../../base/errors.ts'
import { createLibp2p, multiaddr, noise, tcp, yamux } from '../../base/libp2p.ts'
import { bearerTransport } from '../relay/transports.ts'
import type { Membership } from '../trust/membership.ts'
import { verify } from '../trust/signed-claims.ts'
import type { SiteKey } from '../trust/site-key.ts'
import { converse } from './handshake.ts'
import { redialDelayMs } from './neighbour-policy.ts'
import { givingUpOnSilence, PATIENT_DIALS } from './patient-dial.ts'

export type Redemption = { state: 'admitted' } | { state: 'refused' | 'unreachable'; why: string }

const REFUSALS: Record<Exclude<RefusalReason, 'unavailable'>, string> = {
  used: 'another site has already used this invite: ask for a new one',
  expired: 'this invite has expired: ask for a new one',
  'name-taken': 'the federation already has a site of this name: ask for an invite under another name',
  invalid: 'the inviting site does not recognise this invite: ask for a new one',
  'not-a-member': 'the inviting site does not recognise this invite: ask for a new one',
}

/** Stores the certificate if one is granted. Safe to repeat. */
export async function redeem(membership: Membership, signal?: AbortSignal): Promise<Redemption> {
  const { grant, inviter, key } = membership
  if (!grant || !inviter) return { state: 'admitted' }
  const failures: string[] = []
  for (const address of inviter.addresses) {
    try {
      const answer = await ask(key, grant, inviter.id, address, signal)
      if (answer.type === 'refused' && answer.reason !== 'unavailable') {
        return { state: 'refused', why: REFUSALS[answer.reason] }
      }
      if (answer.type !== 'admitted') throw new Error('it cannot admit sites now; its log says why')
      await membership.accept(answer.chain)
      return { state: 'admitted' }
    } catch (error) {
      failures.push(`${describeMultiaddr(address)}: ${explainDialFailure(error)}`)
    }
  }
  return { state: 'unreachable', why: failures.join('; ') }
}

/** Tries until the inviting site answers. Resolves to whether this site is in, and tells `onOutside` why it is not. */
export async function redeemUntilAnswered(
  membership: Membership,
  log: Logger,
  signal: AbortSignal,
  onOutside: (why: string) => void,
): Promise<boolean> {
  onOutside('not yet admitted to the federation: asking the inviting site')
  for (let failures = 0; !signal.aborted; failures++) {
    const redemption = await redeem(membership, signal)
    if (signal.aborted) break
    if (redemption.state === 'admitted') {
      log.info('admitted to the federation')
      return true
    }
    if (redemption.state === 'refused') {
      const why = `not admitted to the federation: ${redemption.why}, and run \`peerbatch init --join\` with a new folder`
      onOutside(why)
      log.error(why)
      break
    }
    const why = `not yet admitted to the federation: cannot reach the inviting site (${redemption.why}); still trying`
    onOutside(why)
    if (failures === 0) log.warn(why)
    await sleep(redialDelayMs(failures), undefined, { signal }).catch(() => undefined)
  }
  return false
}

export function explainDialFailure(error: unknown): string {
  if (error instanceof AggregateError && error.errors.length > 0) return explainDialFailure(error.errors[0])
  if (errorCode(error) === 'ECONNREFUSED') return 'nothing listens there'
  const message = errorMessage(error)
  if (/abort|timed? ?out/i.test(message)) return 'no answer'
  if (/identity key|Expected remote peer/i.test(message)) return 'another site answers there'
  return message
}

/** libp2p serves only to dial and to run Noise here: the connection ends with the answer. */
async function ask(key: SiteKey, grant: Signed, inviter: SiteId, address: string, stop?: AbortSignal): Promise<Answer> {
  let answer: Answer | undefined
  const joining = (inner: ConnectionEncrypter): ConnectionEncrypter => ({
    protocol: HANDSHAKE_PROTOCOL,
    secureInbound: () => Promise.reject(new Error('a joining site does not listen')),
    secureOutbound: async (socket, options) => {
      const secured = await inner.secureOutbound(socket, options)
      if (secured.remotePeer.toString() !== inviter) throw new Error('another site answers there')
      const conversation = converse(secured.connection)
      await conversation.say({ type: 'join', grant })
      answer = await conversation.hear(Answer)
      throw new Error('hanging up')
    },
  })
  const libp2p = await createLibp2p({
    privateKey: key.privateKey,
    connectionManager: PATIENT_DIALS,
    transports: [
      (components) => givingUpOnSilence(tcp()(components)),
      bearerTransport((await verify(grant, Grant))?.pass),
    ],
    connectionEncrypters: [(components) => joining(noise()(components))],
    // Never used, but Noise fails unless the two ends have a muxer in common.
    streamMuxers: [yamux()],
    connectionMonitor: { enabled: false },
  })
  try {
    await libp2p.dial(multiaddr(`${address}/p2p/${inviter}`), { signal: stop })
    throw new Error('it gave no answer')
  } catch (error) {
    if (answer) return answer
    throw error
  } finally {
    await libp2p.stop()
  }
}
