/**
 * Every connection to a site passes this handshake. It wraps Noise, so certificates are checked and invites redeemed on the secured channel
 * before a muxer exists: every connection that libp2p sees is a member's. The dialler speaks first, and a stranger
 * hears only a refusal.
 */

import { randomUUID } from 'node:crypto'
import type { ConnectionEncrypter, MessageStream, SecureConnectionOptions, SecuredConnection } from '@libp2p/interface'
import type { Logger } from 'pino'
import type { z } from 'zod'
import { OWN_CAPABILITIES } from '../../../protocols/capabilities.ts'
import { type Member, SiteId } from '../../../protocols/ids.ts'
import {
  Answer,
  type Chain,
  Greeting,
  HANDSHAKE_PROTOCOL,
  type Hello,
  MEMBERSHIP_LIMITS,
  type Signed,
} from '../../../protocols/membership.ts'
import { leadingFrames, parseFrame } from '../../base/frames.ts'
import type { Membership } from '../trust/membership.ts'
import { abortWhenSilent } from './keep-alive.ts'

interface Conversation {
  say(message: Greeting | Answer): Promise<void>
  hear<T>(schema: z.ZodType<T>): Promise<T>
  /** Leaves what follows on the channel to the muxer. */
  end(): void
}

export function converse(channel: MessageStream): Conversation {
  const { handshakeBytes, handshakeMs } = MEMBERSHIP_LIMITS
  const frames = leadingFrames(channel, handshakeBytes)
  const signal = AbortSignal.timeout(handshakeMs)
  return {
    say: (message) => frames.write(Buffer.from(JSON.stringify(message)), { signal }),
    hear: async (schema) => {
      const frame = await frames.read({ signal })
      const parsed = schema.safeParse(parseFrame(frame.subarray()))
      if (!parsed.success) throw new Error('its handshake is not one that this release knows')
      return parsed.data
    },
    end: () => void frames.unwrap(),
  }
}

export interface HandshakeOptions {
  membership: Membership
  addresses: string[]
  files?: string
  log: Logger
  /** Called before libp2p learns of the member's connection. */
  onMember(member: Member, hello: Hello): void
  isCutOff?(id: SiteId): boolean
}

export class MemberHandshake implements ConnectionEncrypter {
  readonly protocol = HANDSHAKE_PROTOCOL
  readonly #noise: ConnectionEncrypter
  readonly #options: HandshakeOptions
  readonly #boot = randomUUID()

  constructor(noise: ConnectionEncrypter, options: HandshakeOptions) {
    this.#noise = noise
    this.#options = options
  }

  async secureOutbound(socket: MessageStream, options?: SecureConnectionOptions): Promise<SecuredConnection> {
    const { membership, onMember } = this.#options
    const { chain } = membership
    if (!chain) throw new Error('this site is not admitted yet')
    const secured = await this.#noise.secureOutbound(socket, options)
    const conversation = converse(secured.connection)
    await conversation.say(this.#hello(chain))
    const answer = await conversation.hear(Answer)
    if (answer.type === 'refused') await membership.learn(answer.revocation ?? [])
    if (answer.type !== 'hello') throw new Error(explainRefusal(answer, membership.self))
    const member = await this.#identify(siteIdOf(secured), answer)
    if (!member) throw new Error('it is not a member in good standing')
    onMember(member, answer)
    return this.#handOver(socket, secured, conversation)
  }

  async secureInbound(socket: MessageStream, options?: SecureConnectionOptions): Promise<SecuredConnection> {
    const { membership, onMember, log } = this.#options
    const secured = await this.#noise.secureInbound(socket, options)
    const id = siteIdOf(secured)
    const conversation = converse(secured.connection)
    const greeting = await conversation.hear(Greeting)
    const { chain } = membership

    if (!chain) {
      await conversation.say({ type: 'refused', reason: 'unavailable' })
    } else if (greeting.type === 'join') {
      await conversation.say(await this.#admit(id, greeting.grant))
    } else {
      const member = await this.#identify(id, greeting)
      if (member) {
        onMember(member, greeting)
        await conversation.say(this.#hello(chain))
        return this.#handOver(socket, secured, conversation)
      }
      log.debug({ id }, 'refused a connection from outside the federation')
      await conversation.say(this.#refusal(id))
    }
    // libp2p resets the socket on an error, which could discard the answer. So the dialler hangs up first.
    await conversation.hear(Greeting).catch(() => undefined)
    throw new Error('the dialler is not a member')
  }

  #hello(chain: Chain): Hello {
    const { membership, addresses, files } = this.#options
    const renewal = this.#evidenceOn(membership.self.id)
    return { type: 'hello', chain, renewal, boot: this.#boot, addresses, capabilities: [...OWN_CAPABILITIES], files }
  }

  async #identify(id: SiteId, { chain, renewal }: Hello): Promise<Member | undefined> {
    const { membership, isCutOff } = this.#options
    if (isCutOff?.(id)) return undefined
    const member = await membership.identify(id, chain, renewal)
    return membership.roster.isOut(membership.self.id) ? undefined : member
  }

  #refusal(id: SiteId): Answer {
    const { membership } = this.#options
    const { roster } = membership
    if (roster.isOut(id)) return { type: 'refused', reason: 'not-a-member', revocation: this.#evidenceOn(id) }
    if (!roster.member(id)) return { type: 'refused', reason: 'not-a-member' }
    return { type: 'refused', reason: membership.hasLapsed(id) ? 'expired' : 'unavailable' }
  }

  /** The revocation of an admin that admitted a thousand sites is too long for a handshake. */
  #evidenceOn(id: SiteId): Signed[] | undefined {
    const evidence = this.#options.membership.roster.evidenceOn(id)
    return evidence.length > 0 && evidence.join().length < MEMBERSHIP_LIMITS.handshakeBytes / 2 ? evidence : undefined
  }

  async #admit(id: SiteId, grant: Signed): Promise<Answer> {
    const { membership, log } = this.#options
    try {
      const result = await membership.admit(id, grant)
      if (typeof result === 'string') {
        log[result === 'invalid' ? 'debug' : 'warn']({ id, reason: result }, 'refused an invite')
        return { type: 'refused', reason: result }
      }
      log.info({ id, peer: membership.roster.member(id)?.name }, 'admitted a site')
      return { type: 'admitted', chain: result }
    } catch (error) {
      log.error({ err: error }, 'could not record an admission')
      return { type: 'refused', reason: 'unavailable' }
    }
  }

  #handOver(socket: MessageStream, secured: SecuredConnection, conversation: Conversation): SecuredConnection {
    if (socket.status !== 'open') throw new Error('it hung up during the handshake')
    conversation.end()
    abortWhenSilent(socket)
    joinWrites(socket)
    return secured
  }
}

/** Noise hands over each message in four pieces, and libp2p would make a system call and a packet of each. */
function joinWrites(socket: MessageStream): void {
  const send = socket.send.bind(socket)
  socket.send = (pieces) => send(pieces.subarray())
}

function explainRefusal(answer: Answer, { name }: Member): string {
  const reason = answer.type === 'refused' ? answer.reason : undefined
  if (reason === 'expired')
    return `this site's certificate has expired: ask an admin to run \`peerbatch renew ${name}\``
  return reason === 'unavailable' ? 'it takes no connection from this site now' : "it refused this site's certificate"
}

function siteIdOf(secured: SecuredConnection): SiteId {
  return SiteId.parse(secured.remotePeer.toString())
}
