/** Keeps a site that only dials out linked to its relays, and replaces relayed links with direct ones where it can. */
import type { Connection, Libp2p } from '@libp2p/interface'
import type { SiteId } from '../../../protocols/ids.ts'
import { isRelayed, relayOf } from '../../base/addresses.ts'
import { multiaddr } from '../../base/libp2p.ts'
import type { KnownPeer } from '../../store/address-book.ts'
import type { OwnRelays } from '../relay/own-relays.ts'
import { directConnection } from '../relay/relay.ts'
import type { NamedRelay } from '../trust/relays-file.ts'
import type { Links } from './links.ts'
import { DIAL_TIMEOUT_MS, type Neighbours } from './neighbours.ts'

const DIRECT_AGAIN_MS = 5 * 60_000

export interface RoutesOptions {
  libp2p: Libp2p
  links: Links
  neighbours: Neighbours
  /** Only at a site that only dials out. */
  relays: OwnRelays | undefined
}

export class Routes {
  readonly #options: RoutesOptions
  readonly #directAtMs = new WeakMap<Connection, number>()

  constructor(options: RoutesOptions) {
    this.#options = options
    // At once, so that the new neighbour's first question already finds this site with an address.
    options.libp2p.addEventListener('connection:open', () => this.#reviewRelays())
  }

  /** The name of the site that relays the link to a peer. */
  viaOf(id: SiteId): string | null {
    const { links, neighbours } = this.#options
    const address = links.connectionOf(id)?.remoteAddr ?? ''
    if (!isRelayed(address)) return null
    return neighbours.known.find((peer) => peer.id === relayOf(address)?.id)?.name ?? 'a relay'
  }

  forget(id: SiteId): void {
    this.#options.relays?.forget(id)
  }

  maintain(): void {
    const { links, neighbours, relays } = this.#options
    this.#reviewRelays()
    for (const id of relays?.ids ?? []) {
      neighbours.used(id)
      if (!links.connectionOf(id)) neighbours.want(id)
    }
    // If that fails, the link stays as it is.
    for (const peer of neighbours.known) this.#goDirect(peer).catch(() => undefined)
  }

  #reviewRelays(): void {
    const { libp2p, neighbours, relays } = this.#options
    if (!relays) return
    const dialled = neighbours.known.flatMap(({ id, name, addresses }): NamedRelay[] => {
      const worked = directConnection(libp2p, id)?.remoteAddr.toString().replace(`/p2p/${id}`, '')
      return worked ? [{ id, name, addresses: [...new Set([worked, ...addresses])] }] : []
    })
    relays.review(dialled, performance.now())
  }

  async #goDirect({ id, addresses }: KnownPeer): Promise<void> {
    const { libp2p, links } = this.#options
    const relayed = links.connectionOf(id)
    if (!relayed || !isRelayed(relayed.remoteAddr)) return
    if (!directConnection(libp2p, id)) {
      const own = addresses.filter((address) => !isRelayed(address))
      if (own.length === 0 || performance.now() < (this.#directAtMs.get(relayed) ?? 0)) return
      this.#directAtMs.set(relayed, performance.now() + DIRECT_AGAIN_MS)
      const targets = own.map((address) => multiaddr(`${address}/p2p/${id}`))
      await libp2p.dial(targets, { force: true, signal: AbortSignal.timeout(DIAL_TIMEOUT_MS) })
    }
    for (const connection of libp2p.getConnections(relayed.remotePeer))
      if (isRelayed(connection.remoteAddr)) connection.abort(new Error('there is a direct connection now'))
  }
}
