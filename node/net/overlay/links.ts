/**
 * Keeps one link to every connected member. The site with the lower id opens it, so two sites that dial each other at
 * once get two connections but one link. Each new link is an `onUp` at both ends, before any of its messages.
 */

import type { Connection, Libp2p, Stream } from '@libp2p/interface'
import type { Logger } from 'pino'
import type { Enclosure, Speed } from '../../../protocols/files.ts'
import type { Member, SiteId } from '../../../protocols/ids.ts'
import type { RosterMessage } from '../../../protocols/membership.ts'
import { PEER_PROTOCOL, type PeerMessage } from '../../../protocols/peer.ts'
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { errorMessage } from '../../base/errors.ts'
import { peerIdFromString } from '../../base/libp2p.ts'
import type { LinkMessage } from './inbox.ts'
import { Link } from './link.ts'
import { Outbox } from './outbox.ts'
import { RateLimits } from './rate-limits.ts'

/** Messages beyond this may be dropped while there is no link, as the core sends them again when one comes up. */
const MAX_WAITING_BYTES = 1024 * 1024
const OPEN_TIMEOUT_MS = 30_000
/** Longer than it takes to notice that the link's own connection is dead, when the spare would be needed. */
const SPARE_CONNECTION_MS = 60_000
/** An expelled site stays connected for this long, so that its revocation reaches it. Nothing that it sends meanwhile is read. */
const EXPEL_AFTER_MS = 500

export interface LinkEvents {
  onUp(peer: Member): void
  onDown(id: SiteId): void
  onMessages(from: Member, messages: PeerMessage[]): void
}

interface AllEvents extends LinkEvents {
  onRoster(from: SiteId, message: RosterMessage): Promise<void>
  onAside(from: SiteId, message: Enclosure | Speed): void
}

export class Links {
  readonly #libp2p: Libp2p
  readonly #log: Logger
  readonly #events: AllEvents
  readonly #members = new Map<SiteId, { member: Member; boot: string; rateLimits: RateLimits }>()
  readonly #expelled = new Set<SiteId>()
  readonly #links = new Map<SiteId, Link>()
  readonly #waiting = new Map<SiteId, Outbox>()
  readonly #opening = new Set<SiteId>()
  #stopped = false

  constructor(libp2p: Libp2p, log: Logger, events: AllEvents) {
    this.#libp2p = libp2p
    this.#log = log
    this.#events = events
  }

  async start(): Promise<void> {
    await this.#libp2p.handle(PEER_PROTOCOL, (stream, connection) => this.#adopt(stream, connection))
    this.#libp2p.addEventListener('connection:open', ({ detail }) => void this.#open(detail))
  }

  /** No event follows. The streams end with their connections. */
  stop(): void {
    this.#stopped = true
  }

  /** A member has passed the handshake. If it has restarted, its older connections only seem to be open. */
  greet(member: Member, boot: string): void {
    const earlier = this.#members.get(member.id)
    const rateLimits = earlier?.rateLimits ?? new RateLimits()
    this.#members.set(member.id, { member, boot, rateLimits })
    if (!rateLimits.countConnection() || this.#connectionsTo(member.id).length >= PEER_LIMITS.openConnections) {
      this.cutOff(member.id, 'connected too often')
    }
    if (earlier && earlier.boot !== boot) {
      for (const connection of this.#connectionsTo(member.id)) connection.abort(new Error('the peer has restarted'))
    }
  }

  memberAt(connection: Connection): Member {
    return this.#knownAt(connection).member
  }

  isCutOff(id: SiteId): boolean {
    return this.#expelled.has(id) || this.#members.get(id)?.rateLimits.offence !== undefined
  }

  get offences(): string[] {
    return [...this.#members.values()].flatMap(({ member, rateLimits: { offence } }) =>
      offence ? [`${member.name} is cut off for a while, as it ${offence}`] : [],
    )
  }

  cutOff(id: SiteId, why: string): void {
    const known = this.#members.get(id)
    if (!known || this.isCutOff(id)) return
    this.#log.warn({ peer: known.member.name, why, forMs: known.rateLimits.cutOff(why) }, 'cut off a site')
    this.#abort(id, why)
  }

  /** Cuts off for good a site that is no longer a member. */
  expel(id: SiteId): void {
    this.#expelled.add(id)
    this.#waiting.delete(id)
    this.#links.get(id)?.inbox.close()
    if (this.#members.has(id)) setTimeout(() => this.#abort(id, 'no longer a member'), EXPEL_AFTER_MS).unref()
  }

  connectionOf(id: SiteId): Connection | undefined {
    return this.#links.get(id)?.connection
  }

  get up(): SiteId[] {
    return [...this.#links.keys()]
  }

  /** Whether anything but the link runs between the two sites, such as a transfer. */
  hasOtherStreams(id: SiteId): boolean {
    return this.#connectionsTo(id).some(({ streams }) => streams.some(({ protocol }) => protocol !== PEER_PROTOCOL))
  }

  send(to: SiteId, messages: LinkMessage[]): void {
    if (this.#expelled.has(to)) return
    const link = this.#links.get(to)
    const outbox = link?.outbox ?? getOrAdd(this.#waiting, to, () => new Outbox())
    for (const message of messages) {
      if (!link && outbox.bytes >= MAX_WAITING_BYTES) break
      if (!outbox.add(JSON.stringify(message))) {
        this.#log.error({ to, type: message.type }, 'dropped a message that is too large for a frame')
      }
    }
    link?.flush()
  }

  dropWaiting(id: SiteId): void {
    this.#waiting.delete(id)
  }

  hangUp(id: SiteId): void {
    for (const connection of this.#connectionsTo(id)) close(connection)
  }

  /** Replaces links that ended while a connection lives, and closes the spares that simultaneous dials leave. */
  maintain(): void {
    for (const connection of this.#libp2p.getConnections()) {
      const { id } = this.memberAt(connection)
      // One that was between its handshake and libp2p's list when the site was cut off.
      if (this.isCutOff(id) && !this.#links.has(id)) connection.abort(new Error('cut off'))
      if (!this.#isOpenerFor(id) || this.isCutOff(id)) continue
      const linked = this.connectionOf(id)
      const unused = connection.streams.length === 0 && Date.now() - connection.timeline.open > SPARE_CONNECTION_MS
      if (!linked) void this.#open(connection)
      else if (linked !== connection && unused) close(connection)
    }
  }

  #knownAt(connection: Connection): { member: Member; rateLimits: RateLimits } {
    const known = this.#members.get(connection.remotePeer.toString() as SiteId)
    if (!known) throw new Error('a connection bypassed the handshake')
    return known
  }

  #abort(id: SiteId, why: string): void {
    this.#links.get(id)?.close(why)
    for (const connection of this.#connectionsTo(id)) connection.abort(new Error(why))
  }

  #isOpenerFor(id: SiteId): boolean {
    return this.#libp2p.peerId.toString() < id
  }

  #connectionsTo(id: SiteId): Connection[] {
    return this.#libp2p.getConnections(peerIdFromString(id))
  }

  async #open(connection: Connection): Promise<void> {
    const { id } = this.memberAt(connection)
    if (!this.#isOpenerFor(id) || this.#links.has(id) || this.#opening.has(id)) return
    this.#opening.add(id)
    try {
      const stream = await connection.newStream(PEER_PROTOCOL, { signal: AbortSignal.timeout(OPEN_TIMEOUT_MS) })
      this.#adopt(stream, connection)
    } catch (error) {
      this.#log.debug({ id, why: errorMessage(error) }, 'could not open a link')
      connection.abort(new Error('no link could be opened'))
    } finally {
      this.#opening.delete(id)
    }
  }

  #adopt(stream: Stream, connection: Connection): void {
    if (this.#stopped || stream.status !== 'open') throw new Error('the link ended as it began')
    const { member, rateLimits } = this.#knownAt(connection)
    const { id } = member
    if (!rateLimits.countConnection()) this.cutOff(id, 'connected too often')
    if (this.isCutOff(id)) throw new Error('the site is cut off')
    const log = this.#log.child({ peer: member.name })
    const link: Link = new Link({
      stream,
      connection,
      log,
      outbox: this.#waiting.get(id) ?? new Outbox(),
      onMessages: (messages) => this.#notify(() => this.#events.onMessages(member, messages)),
      rateLimits,
      onRoster: async (message) => (this.#stopped ? undefined : this.#events.onRoster(id, message)),
      onAside: (message) => this.#notify(() => this.#events.onAside(id, message)),
      onLimitPassed: (why) => this.cutOff(id, why),
      onClosed: (why) => {
        if (this.#links.get(id) !== link) return
        this.#links.delete(id)
        this.#notify(() => {
          log.info({ why }, 'disconnected')
          this.#events.onDown(id)
        })
      },
    })
    this.#waiting.delete(id)
    this.#links.get(id)?.close('a newer link replaced it')
    this.#links.set(id, link)
    log.info('connected')
    this.#notify(() => this.#events.onUp(member))
  }

  /** A listener's fault is not the peer's, and must not cost it the link. */
  #notify(event: () => void): void {
    try {
      if (!this.#stopped) event()
    } catch (error) {
      this.#log.error({ err: error }, "failed to handle a peer's event")
    }
  }
}

function close(connection: Connection): void {
  connection.close().catch((error: unknown) => connection.abort(new Error(errorMessage(error))))
}
