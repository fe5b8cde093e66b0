/**
 * A site's place in its federation: members, messages and streams, with libp2p kept out of sight.
 * Delivery is best effort and in order. Whenever messages may have been lost, `onUp` comes (again) at both ends.
 * No callback comes before `start`, after `stop`, or from within `send`.
 */
import { isRelayed } from '../../base/addresses.ts'
import '../../base/polyfill.ts'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Connection, Stream } from '@libp2p/interface'
import type { Logger } from 'pino'
import { raceSignal } from 'race-signal'
import { SAME_FILES } from '../../../protocols/capabilities.ts'
import type { Enclosure } from '../../../protocols/files.ts'
import type { Member, SiteId } from '../../../protocols/ids.ts'
import type { PeerMessage } from '../../../protocols/peer.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import type { LinkMeasures } from '../../../src/model/events.ts'
import { advertisedAddresses, listenAddresses, localAddress } from '../../base/addresses.ts'
import { ActionError, InputError } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import type { AddressBook, KnownPeer } from '../../store/address-book.ts'
import { OwnRelays } from '../relay/own-relays.ts'
import { signLeaving } from '../trust/administration.ts'
import { createInvite, type Invite, type InviteTerms } from '../trust/invites.ts'
import { Membership } from '../trust/membership.ts'
import { expiryWarning, explainWhyOut } from '../trust/membership-status.ts'
import { Discovery } from './discovery.ts'
import { filesystemId } from './filesystem-id.ts'
import type { HandshakeOptions } from './handshake.ts'
import { LinkGauges } from './link-gauges.ts'
import { type LinkEvents, Links } from './links.ts'
import { carriesWork } from './neighbour-policy.ts'
import { Neighbours } from './neighbours.ts'
import { createNetwork, explainListenFailure, type Network } from './network.ts'
import { redeemUntilAnswered } from './redeem-invite.ts'
import { RosterGossip } from './roster-gossip.ts'
import { Routes } from './routes.ts'

const MAINTAIN_EVERY_MS = 500
const STREAMS_PER_PROTOCOL = 256
const LEAVE_TIMEOUT_MS = 20_000
/** Over a shorter link, asking for a file costs too little to be worth sparing. */
const ENCLOSE_FROM_MS = 10

export interface OverlayOptions extends Omit<LinkEvents, 'onUp'> {
  onUp(peer: Member, capabilities: string[]): void
  folder: SiteFolder
  config: SiteConfig
  log: Logger
  /** The scarce things that this site lends, such as `gpu:a100`. `site:NAME` is added. */
  provides: string[]
  addressBook: AddressBook
  /** This site must have no more to do with that one, as one of them is out of the federation. */
  onRevoked(id: SiteId): void
  /** Comes before the site's first `onUp` if the round trip is known by then, and again with each notable change. */
  onMeasured?(id: SiteId, measures: LinkMeasures): void
  /** The small files to send along with these messages. Asked only for a distant site that can take them. */
  enclose?(to: SiteId, messages: PeerMessage[]): Enclosure | undefined
  onEnclosed?(from: SiteId, file: Buffer): void
}

export class Overlay {
  readonly self: Member
  readonly membership: Membership
  readonly gauges: LinkGauges
  readonly #options: OverlayOptions
  readonly #network: Network
  readonly #links: Links
  readonly #neighbours: Neighbours
  readonly #routes: Routes
  readonly #discovery: Discovery
  readonly #gossip: RosterGossip
  readonly #capabilities = new Map<SiteId, string[]>()
  readonly #revoked = new Set<SiteId>()
  readonly #stopping = new AbortController()
  #joining: Promise<void> | undefined
  /** Why the site is not a member. */
  #outside: string | undefined
  /** Runs from admission until `stop`. */
  #timer: NodeJS.Timeout | undefined

  static async create(options: OverlayOptions): Promise<Overlay> {
    const { folder, config, log } = options
    const membership = await Membership.load(folder)
    const { name } = membership.self
    if (config.name !== name) {
      throw new InputError(`${folder.config}: name: the federation knows this site as ${name}; write \`name: ${name}\``)
    }
    const relays = config.listen === 'none' ? new OwnRelays(folder, log, performance.now()) : undefined
    const advertised = advertisedAddresses(config)
    const handshake: HandshakeOptions = {
      membership,
      files: config.isolation.kind === 'none' ? filesystemId() : undefined,
      log,
      get addresses(): string[] {
        return relays?.addresses ?? advertised
      },
      onMember: (member, { boot, addresses, capabilities = [], files }) => {
        const seesSameFiles = files !== undefined && files === filesystemId()
        overlay.#capabilities.set(member.id, seesSameFiles ? [...capabilities, SAME_FILES] : capabilities)
        overlay.#links.greet(member, boot)
        overlay.#neighbours.met(member, addresses)
      },
      isCutOff: (id) => overlay.#links.isCutOff(id),
    }
    const workersPort = relays && config.workers && localAddress(config.workers.listen)
    const network = await createNetwork(listenAddresses(config), handshake, workersPort)
    const overlay: Overlay = new Overlay(options, membership, network, relays)
    return overlay
  }

  private constructor(options: OverlayOptions, membership: Membership, network: Network, relays?: OwnRelays) {
    const { log, addressBook } = options
    const { self, inviter } = membership
    this.self = self
    this.#options = options
    this.membership = membership
    this.#network = network
    const links: Links = new Links(network, log, {
      onUp: (peer) => {
        neighbours.up(peer.id)
        this.gauges.up(peer.id)
        this.#gossip.onUp(peer.id)
        options.onUp(peer, this.#capabilities.get(peer.id) ?? [])
      },
      onDown: (id) => {
        if (!this.#revoked.has(id)) neighbours.down(id)
        options.onDown(id)
      },
      onMessages: (from, messages) => {
        if (carriesWork(messages)) this.#used(from.id)
        options.onMessages(from, messages)
      },
      onRoster: (from, message) => this.#gossip.onMessage(from, message),
      onAside: (from, message) => {
        if (message.type === 'speed') this.gauges.noteSpeedTo(from, message.bytesPerSecond / 1000)
        else for (const file of message.files) options.onEnclosed?.(from, Buffer.from(file, 'base64'))
      },
    })
    this.gauges = new LinkGauges(links, (id, measures) => this.#timer && options.onMeasured?.(id, measures))
    const neighbours = new Neighbours({ self: self.id, libp2p: network, links, addressBook, inviter, log })
    const provides = [...options.provides, `site:${self.name}`]
    this.#links = links
    this.#neighbours = neighbours
    this.#routes = new Routes({ libp2p: network, links, neighbours, relays })
    this.#gossip = new RosterGossip(membership, links, neighbours, log)
    this.#discovery = new Discovery({ membership, dht: network.services.dht, links, neighbours, provides, log })
  }

  /** Resolves once the site listens, without waiting for peers. */
  async start(): Promise<void> {
    this.#neighbours.load()
    this.#expelOutsiders()
    this.membership.onChange = (statements) => {
      if (this.#stopping.signal.aborted) return
      this.#gossip.spread(statements)
      this.#expelOutsiders()
    }
    await this.#links.start()
    try {
      await this.#network.start()
    } catch (error) {
      throw explainListenFailure(error, this.#options.config, this.#options.folder)
    }
    if (this.membership.chain) this.#startMaintenance()
    else this.#joining = this.#join()
  }

  async stop(): Promise<void> {
    this.#stopping.abort()
    clearInterval(this.#timer)
    this.#timer = undefined
    this.#links.stop()
    await Promise.all([this.#joining, this.#network.stop()])
  }

  send(to: SiteId, messages: PeerMessage[]): void {
    if (!this.#timer || messages.length === 0 || this.#revoked.has(to)) return
    const isDistant = (this.gauges.leastRoundTripMs(to) ?? 0) >= ENCLOSE_FROM_MS
    const mayEnclose = isDistant && this.#capabilities.get(to)?.includes('enclosures')
    const enclosure = mayEnclose ? this.#options.enclose?.(to, messages) : undefined
    this.#links.send(to, enclosure ? [enclosure, ...messages] : messages)
    if (carriesWork(messages)) this.#used(to)
    if (!this.#links.connectionOf(to)) this.#neighbours.want(to)
  }

  /** Adds to `provides`. */
  provide(key: string): void {
    this.#discovery.provide(key)
  }

  /** Connects to a few sites that provide these keys or, given none, to any further members. */
  discover(keys: string[]): void {
    if (this.#timer) this.#discovery.search(keys)
  }

  async openStream(to: SiteId, protocol: string, signal: AbortSignal): Promise<Stream> {
    signal.throwIfAborted()
    if (!this.#timer) throw new Error('this site is not connected to its federation')
    this.#neighbours.used(to)
    // The dial may serve others too, so the signal ends only this caller's wait.
    const connection = this.#links.connectionOf(to) ?? (await raceSignal(this.#neighbours.connect(to), signal))
    return connection.newStream(protocol, { signal, maxOutboundStreams: STREAMS_PER_PROTOCOL })
  }

  /** Rejects unless the site can be reached without a relay. */
  async connectDirectly(to: SiteId, signal: AbortSignal): Promise<void> {
    const connection = this.#links.connectionOf(to) ?? (await raceSignal(this.#neighbours.connect(to), signal))
    if (isRelayed(connection.remoteAddr)) throw new Error('it can be reached only through a relay')
  }

  isLinkedDirectly(id: SiteId): boolean {
    const connection = this.#links.connectionOf(id)
    return connection !== undefined && !isRelayed(connection.remoteAddr)
  }

  /** A handler that throws resets its stream. */
  handle(protocol: string, handler: (stream: Stream, from: Member) => void | Promise<void>): Promise<void> {
    const serve = (stream: Stream, connection: Connection): void | Promise<void> => {
      const from = this.#links.memberAt(connection)
      if (this.#links.isCutOff(from.id)) throw new Error('the site is cut off')
      return handler(stream, from)
    }
    return this.#network.handle(protocol, serve, {
      maxInboundStreams: STREAMS_PER_PROTOCOL,
      maxOutboundStreams: STREAMS_PER_PROTOCOL,
    })
  }

  peers(): (KnownPeer & { connected: boolean; via: string | null; measures: LinkMeasures })[] {
    return this.#neighbours.known
      .map((peer) => ({
        ...peer,
        connected: this.#links.connectionOf(peer.id) !== undefined,
        via: this.#routes.viaOf(peer.id),
        measures: this.gauges.measuresOf(peer.id),
      }))
      .sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }))
  }

  invite(name: string, terms?: InviteTerms): Promise<Invite> {
    return createInvite(this.membership, this.#options.folder, this.#options.config, name, terms)
  }

  /** The site is out once its revocation comes back to it, which shows that another site holds it. */
  async leave(force: boolean): Promise<void> {
    const { roster } = this.membership
    const revocation = await signLeaving(this.membership, force)
    const advice = `try again later, or stop this node and ask an admin to run \`peerbatch revoke ${this.self.name}\``
    if (this.#links.up.length === 0) throw new ActionError(`no other site is connected to hear of it: ${advice}`)
    this.#gossip.spread([revocation])
    const untilMs = performance.now() + LEAVE_TIMEOUT_MS
    while (!roster.isOut(this.self.id)) {
      if (performance.now() > untilMs) throw new ActionError(`no other site has confirmed it: ${advice}`)
      await sleep(MAINTAIN_EVERY_MS / 10, undefined, { signal: this.#stopping.signal })
    }
  }

  /** Ends the member's connections, and refuses new ones for a while. `why` follows its name. */
  cutOff(id: SiteId, why: string): void {
    this.#links.cutOff(id, why)
  }

  warnings(): string[] {
    if (this.#outside) return [this.#outside]
    const { failure } = this.#neighbours
    const alone =
      failure && this.#links.up.length === 0 ? `no other site can be reached (${failure}); still trying` : []
    return [alone, expiryWarning(this.membership) ?? [], this.#links.offences].flat()
  }

  #used(id: SiteId): void {
    this.#neighbours.used(id)
    this.gauges.used(id)
  }

  /** Cuts off the sites that are no longer members. If this site is no longer one, it cuts off all others. */
  #expelOutsiders(): void {
    const { roster } = this.membership
    const { log, onRevoked } = this.#options
    const isOut = roster.isOut(this.self.id)
    for (const { subject: id, name } of roster.certificates) {
      if (id === this.self.id || this.#revoked.has(id) || !(isOut || roster.isOut(id))) continue
      if (this.#timer && !isOut) log.info({ peer: name }, 'a site is no longer a member')
      this.#revoked.add(id)
      this.#links.expel(id)
      this.#neighbours.forget(id)
      this.#routes.forget(id)
      onRevoked(id)
    }
    if (!isOut || this.#outside) return
    this.#outside = explainWhyOut(this.membership)
    log.warn(this.#outside)
    clearInterval(this.#timer)
    this.#timer = undefined
  }

  #startMaintenance(): void {
    if (this.#stopping.signal.aborted || this.#outside) return
    const maintain = (): void => {
      this.#links.maintain()
      this.#neighbours.maintain()
      this.#routes.maintain()
      this.gauges.maintain()
      this.#discovery.maintain()
      this.#gossip.maintain()
    }
    this.#timer = setInterval(maintain, MAINTAIN_EVERY_MS)
    maintain()
  }

  async #join(): Promise<void> {
    const isAdmitted = await redeemUntilAnswered(this.membership, this.#options.log, this.#stopping.signal, (why) => {
      this.#outside = why
    })
    if (!isAdmitted) return
    this.#outside = undefined
    this.#startMaintenance()
  }
}
