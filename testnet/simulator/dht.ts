/**
 * Kademlia, as far as it costs connections and finds sites. Routing tables are taken to be full and true.
 * A lookup connects its site to each one that it asks, as libp2p's does.
 */
import { createHash } from 'node:crypto'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import type { Random } from '../../src/model/random.ts'

/** libp2p's bucket size, which is also how many sites keep a record and how many providers a search gathers. */
const K = 20
/** How many sites a node asks at once. */
const ALPHA = 4

function placeOf(name: string): number {
  return createHash('sha256').update(name).digest().readInt32BE()
}

export class SimulatedDht<Site> {
  readonly #places = new Map<Site, number>()
  readonly #providers = new Map<string, Set<Site>>()
  readonly #random: Random
  readonly #connect: (asker: Site, asked: Site) => void

  constructor(random: Random, connect: (asker: Site, asked: Site) => void) {
    this.#random = random
    this.#connect = connect
  }

  join(site: Site, name: string): void {
    this.#places.set(site, placeOf(name))
  }

  /** Goes on until the K nearest sites have answered, or `answers` have. Returns the sites that it heard of last. */
  lookUp(asker: Site, key: string, answers = Infinity): Site[] {
    const target = placeOf(key)
    const distance = (site: Site): number => ((this.#places.get(site) as number) ^ target) >>> 0
    const sharedBits = (site: Site): number => Math.clz32(distance(site))
    const nearest = (sites: Site[], count: number): Site[] =>
      sites.sort((a, b) => distance(a) - distance(b)).slice(0, count)

    let nearer = [...this.#places.keys()].filter((site) => site !== asker)
    let heard = nearer
    for (let guide = asker; answers > 0; answers -= ALPHA) {
      // The guide's bucket for the target holds K of the sites that share more of its bits than the guide does.
      const bits = sharedBits(guide)
      const bucket = nearer.filter((site) => sharedBits(site) > bits)
      const isLast = bucket.length <= K
      heard = isLast ? nearest(nearer, K) : this.#random.sample(bucket, K)
      const asked = nearest(heard, isLast && answers === Infinity ? K : ALPHA)
      for (const site of asked) this.#connect(asker, site)
      if (isLast) break
      nearer = bucket
      guide = asked[0] as Site
    }
    return heard
  }

  provide(site: Site, key: string): void {
    this.lookUp(site, key)
    getOrAdd(this.#providers, key, () => new Set()).add(site)
  }

  findProviders(asker: Site, key: string): Site[] {
    this.lookUp(asker, key)
    return this.#random.sample([...(this.#providers.get(key) ?? [])], K)
  }
}
