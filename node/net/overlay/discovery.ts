/**
 * Uses the DHT to find members, and to be found. What it returns are only candidates: they may be dead, and the
 * handshake decides who they are. In a federation so small that every site is a neighbour, keys are neither published
 * nor looked up: they could tell nothing new.
 */

import { createHash, randomBytes } from 'node:crypto'
import type { KadDHT, QueryEvent } from '@libp2p/kad-dht'
import type { Logger } from 'pino'
import { SiteId } from '../../../protocols/ids.ts'
import { errorMessage } from '../../base/errors.ts'
import { CID, createDigest, peerIdFromString, RAW, sha256 } from '../../base/libp2p.ts'
import type { Membership } from '../trust/membership.ts'
import type { Links } from './links.ts'
import { chooseProviders, DISCOVERY, jittered, NEIGHBOURS } from './neighbour-policy.ts'
import type { Neighbours } from './neighbours.ts'

/** Long enough for the routing table to fill, so that the records reach the right sites. */
const FIRST_PUBLISH_MS = 4_000
const SHORTEST_WALK_PAUSE_MS = 1_000
const LONGEST_WALK_PAUSE_MS = 90_000
const QUERY_TIMEOUT_MS = 60_000
const SEARCHES_AT_ONCE = 4

type Query = (signal: AbortSignal) => AsyncIterable<QueryEvent>

export interface DiscoveryOptions {
  membership: Membership
  dht: KadDHT
  links: Links
  neighbours: Neighbours
  provides: string[]
  log: Logger
}

export class Discovery {
  readonly #options: DiscoveryOptions
  /** When each recent search may be repeated. */
  readonly #searches = new Map<string, number>()
  #searching = 0
  #lastWalk = { known: 0, pauseMs: 0 }
  #walkAtMs = 0
  #publishAtMs: number | undefined
  #knownWhenPublished = Number.POSITIVE_INFINITY

  constructor(options: DiscoveryOptions) {
    this.#options = options
  }

  maintain(): void {
    const { links, neighbours } = this.#options
    const now = performance.now()
    const linked = links.up.length
    if (linked === 0) {
      this.#lastWalk.known = 0
      this.#walkAtMs = 0
      this.#publishAtMs = undefined
      return
    }

    const known = neighbours.known.length
    if (linked < NEIGHBOURS.target && now >= this.#walkAtMs && this.#anyIsUnlinked()) {
      // Sites that join together miss each other at first, so walks follow quickly while new sites keep turning up.
      const pauseMs = known > this.#lastWalk.known ? SHORTEST_WALK_PAUSE_MS : this.#lastWalk.pauseMs * 4
      this.#lastWalk = { known, pauseMs: Math.min(pauseMs, LONGEST_WALK_PAUSE_MS) }
      this.#walkAtMs = Number.POSITIVE_INFINITY
      void this.#walk(NEIGHBOURS.target - linked).then(() => {
        this.#walkAtMs = performance.now() + jittered(this.#lastWalk.pauseMs)
      })
    }

    if (known < NEIGHBOURS.target) return
    this.#publishAtMs ??= now + jittered(FIRST_PUBLISH_MS)
    // As a federation grows, each key comes to be stored at other sites.
    if (now >= this.#publishAtMs || known > 2 * this.#knownWhenPublished) {
      this.#publishAtMs = now + jittered(DISCOVERY.publishEveryMs)
      this.#knownWhenPublished = known
      void this.#publish()
    }
  }

  provide(key: string): void {
    if (this.#options.provides.includes(key)) return
    this.#options.provides.push(key)
    this.#publishAtMs = undefined
  }

  search(keys: string[]): void {
    const now = performance.now()
    for (const [search, againAtMs] of this.#searches) if (againAtMs <= now) this.#searches.delete(search)
    const search = JSON.stringify(keys.toSorted())
    if (this.#searches.has(search) || this.#searching >= SEARCHES_AT_ONCE || !this.#anyIsUnlinked()) return
    this.#searches.set(search, now + DISCOVERY.sameSearchEveryMs)
    this.#searching++
    void this.#search(keys.slice(0, DISCOVERY.keysPerSearch)).then(() => this.#searching--)
  }

  async #search(keys: string[]): Promise<void> {
    const isLarge = this.#options.neighbours.known.length >= NEIGHBOURS.target
    if (isLarge && (await this.#dialProviders(keys)) > 0) return
    // Sites publish no keys for what their remote workers have, so any member is worth a try.
    if ((await this.#walk(DISCOVERY.dialsPerSearch)) === 0 && isLarge)
      await this.#dialProviders([DISCOVERY.federationKey])
  }

  /** Heads for a random key, which gives a fresh sample each time. Dials as it goes, and returns how many. */
  async #walk(dials: number): Promise<number> {
    const dialled = new Set<SiteId>()
    let answers = 0
    for await (const event of this.#query((signal) => this.#options.dht.getClosestPeers(randomBytes(32), { signal }))) {
      if (event.name !== 'PEER_RESPONSE') continue
      for (const peer of event.closer) {
        const id = SiteId.safeParse(peer.id.toString()).data
        if (id === undefined || dialled.size >= dials || dialled.has(id) || !this.#isUnlinked(id)) continue
        dialled.add(id)
        this.#options.neighbours.dial(id, peer.multiaddrs.map(String))
      }
      if (++answers === DISCOVERY.answersPerWalk) break
    }
    return dialled.size
  }

  /** Returns how many it dialled. */
  async #dialProviders(keys: string[]): Promise<number> {
    const addresses = new Map<SiteId, string[]>()
    const providersOf = async (key: string): Promise<SiteId[]> => {
      const ids = new Set<SiteId>()
      for await (const event of this.#query((signal) => this.#options.dht.findProviders(this.#cid(key), { signal }))) {
        for (const peer of event.name === 'PROVIDER' ? event.providers : []) {
          const id = SiteId.safeParse(peer.id.toString()).data
          if (id === undefined) continue
          ids.add(id)
          addresses.set(id, peer.multiaddrs.map(String))
        }
      }
      return [...ids]
    }
    const chosen = chooseProviders(await Promise.all(keys.map(providersOf)), (id) => this.#isUnlinked(id))
    for (const id of chosen) this.#options.neighbours.dial(id, addresses.get(id))
    return chosen.length
  }

  async #publish(): Promise<void> {
    const { membership, dht, provides, log } = this.#options
    const ownKey = peerIdFromString(membership.self.id).toMultihash().bytes
    // A site is found by its id only if those with the nearest ids have met it.
    await this.#reached((signal) => dht.getClosestPeers(ownKey, { signal }))
    for (const key of new Set([...provides, DISCOVERY.federationKey])) {
      const keepers = await this.#reached((signal) => dht.provide(this.#cid(key), { signal }))
      log.debug({ key, keepers }, 'published a key')
    }
  }

  /** Runs a query to its end, and counts the sites that it ended at. */
  async #reached(query: Query): Promise<number> {
    let sites = 0
    for await (const event of this.#query(query)) if (event.name === 'FINAL_PEER') sites++
    return sites
  }

  /** A query that fails has simply found less. */
  async *#query(run: Query): AsyncGenerator<QueryEvent> {
    try {
      yield* run(AbortSignal.timeout(QUERY_TIMEOUT_MS))
    } catch (error) {
      this.#options.log.debug({ why: errorMessage(error) }, 'a DHT query ended early')
    }
  }

  /** Whether there is anyone left to find. The roster names every member, though not where it is. */
  #anyIsUnlinked(): boolean {
    const { roster } = this.#options.membership
    return roster.certificates.some(({ subject }) => this.#isUnlinked(subject) && !roster.isOut(subject))
  }

  #isUnlinked(id: SiteId): boolean {
    return id !== this.#options.membership.self.id && !this.#options.links.connectionOf(id)
  }

  #cid(key: string): CID {
    const hash = createHash('sha256').update(`${this.#options.membership.federation}/${key}`).digest()
    return CID.createV1(RAW, createDigest(sha256.code, hash))
  }
}
