/**
 * A home's part in passing files from host to host: it remembers who has each file, and tells a host where to get it.
 * Hosts form a chain, in which each reads from the one that asked before it, even while that one is still fetching.
 * A restart forgets all this, which costs only time.
 */

import type { FileGrant, Sources, SourcesRequest } from '../../../protocols/grants.ts'
import { GRANT_LIMITS } from '../../../protocols/grants.ts'
import type { JobId, Sha256, SiteId } from '../../../protocols/ids.ts'
import { append, getOrAdd } from '../../../src/model/collections/multimap.ts'

const FILES_KEPT = 200_000
/** For how many sites in turn the home tries to get a file served, before it sends that itself. */
const TRIES = 2

export interface TrackerOptions {
  mayRead(peer: SiteId, job: JobId, sha256: Sha256): boolean
  /** Whether the first site is likely to serve the second about as fast as the home would. */
  isFitSource(source: SiteId, reader: SiteId): boolean
  /** Resolves to the hashes that the site will serve. */
  grant(source: SiteId, grant: FileGrant): Promise<Sha256[]>
}

export class FileTracker {
  readonly #options: TrackerOptions
  /** The sites that have each file or are fetching it, in the order in which they came to. */
  readonly #holders = new Map<Sha256, SiteId[]>()

  constructor(options: TrackerOptions) {
    this.#options = options
  }

  noteHolder(site: SiteId, sha256s: Sha256[]): void {
    for (const sha256 of sha256s) {
      const holders = getOrAdd(this.#holders, sha256, () => [])
      if (!holders.includes(site)) holders.push(site)
      if (this.#holders.size > FILES_KEPT) this.#holders.delete(this.#holders.keys().next().value as Sha256)
    }
  }

  async sourcesFor(reader: SiteId, { job, sha256s, avoid }: SourcesRequest): Promise<Sources> {
    const { mayRead, grant } = this.#options
    let unserved = sha256s.filter((sha256) => mayRead(reader, job, sha256))
    this.noteHolder(reader, unserved)
    const sources: Sources = []
    for (let tries = 0; tries < TRIES; tries++) {
      const chosen = this.#choose(reader, unserved, avoid)
      unserved = []
      const tryOut = async ([site, wanted]: [SiteId, Sha256[]]): Promise<void> => {
        const granting = grant(site, { type: 'grant', reader, job, sha256s: wanted, forMs: GRANT_LIMITS.lifeMs })
        const served = new Set(await granting.catch(() => []))
        if (served.size > 0) sources.push({ site, sha256s: wanted.filter((sha256) => served.has(sha256)) })
        for (const sha256 of wanted.filter((sha256) => !served.has(sha256))) {
          this.#holders.set(sha256, this.#holders.get(sha256)?.filter((holder) => holder !== site) ?? [])
          unserved.push(sha256)
        }
      }
      await Promise.all([...chosen].map(tryOut))
    }
    return sources
  }

  /** Only a site that came before the reader will do, so that no two wait for each other. */
  #choose(reader: SiteId, sha256s: Sha256[], avoid: SiteId[]): Map<SiteId, Sha256[]> {
    const fitness = new Map(avoid.map((site) => [site, false]))
    const isFit = (site: SiteId): boolean => getOrAdd(fitness, site, () => this.#options.isFitSource(site, reader))
    const chosen = new Map<SiteId, Sha256[]>()
    for (const sha256 of sha256s) {
      const holders = this.#holders.get(sha256) ?? []
      const source = holders.slice(0, Math.max(0, holders.indexOf(reader))).findLast(isFit)
      if (source) append(chosen, source, sha256)
    }
    return chosen
  }
}
