/**
 * Uses the DHT to find members, and to be found. What it returns are only candidates: they may be dead, and the
 * handshake decides who they are. In a federation so small that every site is a neighbour, keys are neither published
 * nor looked up: they could tell nothing new.
 */

import { createHash, randomBytes } from 'node:crypto'
import type { PeerInfo } from '@libp2p/interface'
import type { KadDHT, QueryEvent } from '@libp2p/kad-dht'
import type { Logger } from 'pino'
import { SiteId } from '../../protocols/ids.ts'
import { errorMessage } from '../errors.ts'
import { CID, createDigest, peerIdFromString, RAW, sha256 } from './libp2p.ts'
import type { Links } from './links.ts'
import { jittered, NEIGHBOURS } from './neighbour-policy.ts'
import type { Neighbours } from './neighbours.ts'

export const PUBLISH_EVERY_MS = 20 * 60_000
/** Long enough for the routing table to fill, so that the records reach the right sites. */
const FIRST_PUBLISH_MS = 4_000
/** One answer lists up to twenty sites, so a walk need not go on to its end. */
const ANSWERS_PER_WALK = 2
const SHORTEST_WALK_PAUSE_MS = 1_000
const LONGEST_WALK_PAUSE_MS = 90_000
const QUERY_TIMEOUT_MS = 60_000
const SAME_SEARCH_EVERY_MS = 10_000
const SEARCHES_AT_ONCE = 4
const KEYS_PER_SEARCH = 8
const DIALS_PER_SEARCH = 4
/** Every member provides this key. */
const FEDERATION_KEY = 'federation'

type Query = (signal: AbortSignal) => AsyncIterable<QueryEvent>

export interface DiscoveryOptions {
  self: SiteId
  federation: SiteId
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

  tend(): void {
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
    if (linked < NEIGHBOURS.target && now >= this.#walkAtMs) {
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
    // As a federation grows, other sites become the keepers of each key.
    if (now >= this.#publishAtMs || known > 2 * this.#knownWhenPublished) {
      this.#publishAtMs = now + jittered(PUBLISH_EVERY_MS)
      this.#knownWhenPublished = known
      void this.#publish()
    }
  }

  search(keys: string[]): void {
    const now = performance.now()
    for (const [search, againAtMs] of this.#searches) if (againAtMs <= now) this.#searches.delete(search)
    const search = JSON.stringify(keys.toSorted())
    if (this.#searches.has(search) || this.#searching >= SEARCHES_AT_ONCE) return
    this.#searches.set(search, now + SAME_SEARCH_EVERY_MS)
    this.#searching++
    void this.#search(keys.slice(0, KEYS_PER_SEARCH)).then(() => this.#searching--)
  }

  async #search(keys: string[]): Promise<void> {
    if (this.#options.neighbours.known.length < NEIGHBOURS.target) await this.#walk(DIALS_PER_SEARCH)
    else if (keys.length > 0) await this.#dialProviders(keys)
    else if ((await this.#walk(DIALS_PER_SEARCH)) === 0) await this.#dialProviders([FEDERATION_KEY])
  }

  /** Heads for a random key, which gives a fresh sample each time. Dials as it goes, and returns how many. */
  async #walk(dials: number): Promise<number> {
    const dialled = new Set<string>()
    let answers = 0
    for await (const event of this.#query((signal) => this.#options.dht.getClosestPeers(randomBytes(32), { signal }))) {
      if (event.name !== 'PEER_RESPONSE') continue
      for (const peer of event.closer) {
        if (dialled.size >= dials || dialled.has(peer.id.toString()) || !this.#isNew(peer)) continue
        dialled.add(peer.id.toString())
        this.#dial(peer)
      }
      if (++answers === ANSWERS_PER_WALK) break
    }
    return dialled.size
  }

  /** Prefers the sites that provide the most of the keys. */
  async #dialProviders(keys: string[]): Promise<void> {
    const found = new Map<string, { peer: PeerInfo; score: number }>()
    const collect = async (key: string): Promise<void> => {
      for await (const event of this.#query((signal) => this.#options.dht.findProviders(this.#cid(key), { signal }))) {
        if (event.name !== 'PROVIDER') continue
        for (const peer of event.providers) {
          const id = peer.id.toString()
          found.set(id, { peer, score: (found.get(id)?.score ?? Math.random()) + 1 })
        }
      }
    }
    await Promise.all(keys.map(collect))
    const best = [...found.values()].filter(({ peer }) => this.#isNew(peer)).sort((a, b) => b.score - a.score)
    for (const { peer } of best.slice(0, DIALS_PER_SEARCH)) this.#dial(peer)
  }

  async #publish(): Promise<void> {
    const { self, dht, provides, log } = this.#options
    // A site is found by its id only if those with the nearest ids have met it.
    await this.#reached((signal) => dht.getClosestPeers(peerIdFromString(self).toMultihash().bytes, { signal }))
    for (const key of new Set([...provides, FEDERATION_KEY])) {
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

  #isNew(peer: PeerInfo): boolean {
    const id = SiteId.safeParse(peer.id.toString()).data
    return id !== undefined && id !== this.#options.self && !this.#options.links.connectionOf(id)
  }

  #dial({ id, multiaddrs }: PeerInfo): void {
    this.#options.neighbours.dial(SiteId.parse(id.toString()), multiaddrs.map(String))
  }

  #cid(key: string): CID {
    const hash = createHash('sha256').update(`${this.#options.federation}/${key}`).digest()
    return CID.createV1(RAW, createDigest(sha256.code, hash))
  }
}
