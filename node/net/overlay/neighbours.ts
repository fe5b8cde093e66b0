/** The sites that this one knows of: their addresses, and dialling them for as long as it takes. */

import { randomInt } from 'node:crypto'
import type { Connection, Libp2p, PeerId } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import type { Logger } from 'pino'
import type { Member, SiteId } from '../../../protocols/ids.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { isRelayed, relayedAddress, relayOf } from '../../base/addresses.ts'
import { orElse } from '../../base/errors.ts'
import { multiaddr, peerIdFromString } from '../../base/libp2p.ts'
import type { AddressBook, KnownPeer } from '../../store/address-book.ts'
import type { Links } from './links.ts'
import { chooseDials, choosePruned, isIdle, isInUse, NEIGHBOURS, redialDelayMs } from './neighbour-policy.ts'
import { explainDialFailure } from './redeem-invite.ts'

export const DIAL_TIMEOUT_MS = 60_000
const LOOKUP_TIMEOUT_MS = 15_000
/** A lookup costs many messages, so the pause between two grows by this for each failure, up to a limit. */
const LOOKUP_PAUSE_MS = 500
const LONGEST_LOOKUP_PAUSE_MS = 60_000
/** How long a site is redialled after a message for it. The core keeps writing to a site that it has work with. */
const WANTED_MS = 3_600_000
const NEVER = Number.NEGATIVE_INFINITY

/** Times are on the monotonic clock. */
interface Peer {
  /** Absent until the site has shown its certificate. */
  name?: string
  addresses: string[]
  dialling?: Promise<Connection> | undefined
  failures: number
  failure?: string | undefined
  dialAtMs: number
  lookedUpAtMs: number
  upAtMs: number
  usedAtMs: number
  wantedUntilMs: number
}

export interface NeighboursOptions {
  self: SiteId
  libp2p: Libp2p
  links: Links
  addressBook: AddressBook
  inviter: { id: SiteId; addresses: string[] } | undefined
  log: Logger
}

export class Neighbours {
  readonly #options: NeighboursOptions
  readonly #peers = new Map<SiteId, Peer>()

  constructor(options: NeighboursOptions) {
    this.#options = options
  }

  load(): void {
    const { inviter, addressBook } = this.#options
    if (inviter) this.#peer(inviter.id).addresses = inviter.addresses
    for (const { id, name, addresses } of addressBook.load()) Object.assign(this.#peer(id), { name, addresses })
  }

  get known(): KnownPeer[] {
    return [...this.#peers].flatMap(([id, { name, addresses }]) => (name ? [{ id, name, addresses }] : []))
  }

  /** Why one of the sites could not be dialled. */
  get failure(): string | undefined {
    const peer = [...this.#peers.values()].find(({ failure, addresses }) => failure && !addresses.every(isRelayed))
    return peer && `${peer.name ?? 'the inviting site'}: ${peer.failure}`
  }

  /** The addresses that a site gives in its handshake replace what was known. */
  met({ id, name }: Member, addresses: string[]): void {
    const peer = this.#peer(id)
    if (peer.name === name && peer.addresses.join() === addresses.join()) return
    Object.assign(peer, { name, addresses })
    try {
      this.#options.addressBook.save({ id, name, addresses })
    } catch (error) {
      this.#options.log.warn({ err: error, peer: name }, "could not store a site's addresses")
    }
  }

  up(id: SiteId): void {
    Object.assign(this.#peer(id), { failures: 0, failure: undefined, upAtMs: performance.now(), wantedUntilMs: NEVER })
  }

  down(id: SiteId): void {
    const peer = this.#peer(id)
    const now = performance.now()
    peer.dialAtMs = now + redialDelayMs(0)
    if (isInUse(peer.usedAtMs, now)) peer.wantedUntilMs = now + WANTED_MS
  }

  used(id: SiteId): void {
    this.#peer(id).usedAtMs = performance.now()
  }

  forget(id: SiteId): void {
    this.#peers.delete(id)
  }

  /** There is something to tell a site that has no link. */
  want(id: SiteId): void {
    const peer = this.#peer(id)
    peer.wantedUntilMs = performance.now() + WANTED_MS
    if (peer.dialAtMs <= performance.now()) this.dial(id)
  }

  dial(id: SiteId, hints: string[] = []): void {
    // The failure is kept with the peer, and `maintain` tries again.
    this.connect(id, hints).catch(() => undefined)
  }

  /** Callers share one attempt at a time. */
  connect(id: SiteId, hints: string[] = []): Promise<Connection> {
    const peer = this.#peer(id)
    peer.dialling ??= this.#reach(id, peer, hints)
      .catch((error: unknown) => {
        const { links, log } = this.#options
        peer.failure = explainDialFailure(error)
        log[peer.failures === 0 && peer.name ? 'info' : 'debug'](
          { peer: peer.name ?? id, why: peer.failure },
          'cannot reach',
        )
        peer.failures++
        links.dropWaiting(id)
        throw new Error(`cannot reach ${peer.name ?? id}: ${peer.failure}`, { cause: error })
      })
      .finally(() => {
        peer.dialling = undefined
        peer.dialAtMs = performance.now() + redialDelayMs(peer.failures)
      })
    return peer.dialling
  }

  maintain(): void {
    const { self, links } = this.#options
    const now = performance.now()
    const up = new Set(links.up)
    const unlinked = [...this.#peers].filter(([id]) => !up.has(id))

    const candidates = unlinked
      .map(([id, peer]) => ({ id, peer, dialAtMs: peer.dialAtMs, wanted: peer.wantedUntilMs > now }))
      .filter(({ peer, wanted }) => !peer.dialling && (wanted || peer.addresses.length > 0))
    // A dial to a site that failed before does not count as a neighbour, as it may well hang until it times out.
    const promising = unlinked.filter(([, peer]) => peer.dialling && peer.failures === 0)
    for (const id of chooseDials(candidates, up.size + promising.length, now)) this.dial(id)

    for (const [id, peer] of unlinked) {
      if (!peer.name && !peer.dialling && peer.addresses.length === 0 && peer.wantedUntilMs <= now)
        this.#peers.delete(id)
    }

    if (up.size <= NEIGHBOURS.ceiling) return
    const idle = [...up].filter((id) => {
      const peer = this.#peer(id)
      // A site that only dials out may count on this one as its relay.
      const mayRelay = peer.addresses.every(isRelayed) && !isRelayed(links.connectionOf(id)?.remoteAddr ?? '')
      return !mayRelay && isIdle(peer, now) && !links.hasOtherStreams(id)
    })
    for (const id of choosePruned(self, idle)) links.hangUp(id)
  }

  /** Tries the addresses at hand, then asks the DHT whether a site that is needed has others. */
  async #reach(id: SiteId, peer: Peer, hints: string[]): Promise<Connection> {
    const { libp2p, links } = this.#options
    if (links.isCutOff(id)) throw new Error('it is cut off')
    const peerId = peerIdFromString(id)
    const tried = [...new Set([...peer.addresses, ...hints])]
    try {
      return await this.#dialAt(peerId, tried)
    } catch (error) {
      const now = performance.now()
      const needed = peer.wantedUntilMs > now || isInUse(peer.usedAtMs, now)
      const pauseMs = Math.min(LOOKUP_PAUSE_MS * peer.failures, LONGEST_LOOKUP_PAUSE_MS)
      if (!needed || now - peer.lookedUpAtMs < pauseMs) throw error
      peer.lookedUpAtMs = now
      const found = await libp2p.peerRouting
        .findPeer(peerId, { useCache: false, signal: AbortSignal.timeout(LOOKUP_TIMEOUT_MS) })
        .catch(() => undefined)
      const fresh = (found?.multiaddrs ?? []).map(String).filter((address) => !tried.includes(address))
      if (fresh.length === 0 && libp2p.getConnections(peerId).length === 0) throw error
      return await this.#dialAt(peerId, fresh)
    }
  }

  async #dialAt(peerId: PeerId, addresses: string[]): Promise<Connection> {
    const { libp2p } = this.#options
    const open = libp2p.getConnections(peerId).find(({ status }) => status === 'open')
    if (open) return open
    let firstError: unknown
    for (const route of routesTo(libp2p, peerId.toString(), addresses)) {
      const targets = route.flatMap((address) => toTarget(address, peerId) ?? [])
      try {
        if (targets.length > 0) return await libp2p.dial(targets, { signal: AbortSignal.timeout(DIAL_TIMEOUT_MS) })
      } catch (error) {
        firstError ??= error
      }
    }
    throw firstError ?? new Error('no address of it is known')
  }

  #peer(id: SiteId): Peer {
    return getOrAdd(this.#peers, id, () => ({
      addresses: [],
      failures: 0,
      // Already due, in random order: sites that restart together do not all dial the same few.
      dialAtMs: -Math.random(),
      lookedUpAtMs: NEVER,
      upAtMs: NEVER,
      usedAtMs: NEVER,
      wantedUntilMs: NEVER,
    }))
  }
}

/** Naming the peer makes Noise refuse whoever else answers. An address of an unknown kind is a newer release's. */
function toTarget(address: string, peerId: PeerId): Multiaddr | undefined {
  const suffix = `/p2p/${peerId}`
  return orElse(undefined, () => multiaddr(address.endsWith(suffix) ? address : address + suffix))
}

/**
 * The ways to a site, as groups of addresses to try in turn: its own, and then through relays.
 * A neighbour picked at random is asked too: it may know a site whose relays have changed,
 * or whose port a firewall has closed.
 */
function routesTo(libp2p: Libp2p, id: string, addresses: string[]): string[][] {
  const neighbours = libp2p
    .getConnections()
    .flatMap(({ remotePeer, remoteAddr }) => (isRelayed(remoteAddr) || `${remotePeer}` === id ? [] : `${remotePeer}`))
  const relays = addresses.flatMap((address) => relayOf(address) ?? []).filter(({ id }) => id !== `${libp2p.peerId}`)
  const near = new Set(relays.map(({ id }) => id).filter((id) => neighbours.includes(id)))
  const guess = neighbours[randomInt(neighbours.length || 1)]
  if (guess) near.add(guess)
  return [
    addresses.filter((address) => !isRelayed(address)),
    [...near].map((id) => relayedAddress({ id, address: '' })),
    relays.filter(({ id, address }) => address && !near.has(id)).map(relayedAddress),
  ].filter((group) => group.length > 0)
}
