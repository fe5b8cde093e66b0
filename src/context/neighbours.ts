/** The other sites that are connected now, and how fast the links to them are. */
import { OWN_CAPABILITIES, SAME_FILES } from '../../protocols/capabilities.ts'
import type { Member, SiteId } from '../../protocols/ids.ts'
import type { SiteFilter } from '../../protocols/peer.ts'
import type { LinkMeasures } from '../model/events.ts'
import { RULES } from '../model/rules.ts'

/** Goes by the name alone, which is enough for the site itself: it can do all that its own jobs need. */
export function permits({ only, except }: SiteFilter, siteName: string): boolean {
  return (!only || only.includes(siteName)) && !except?.includes(siteName)
}

export class Neighbours {
  readonly #connected = new Map<SiteId, Member>()
  /** As each site last said. They outlast the connection, as its offers and placements do. */
  readonly #capabilities = new Map<SiteId, readonly string[]>()
  /** Those that let a round time out and have not spoken since. Rounds do not wait for them. */
  readonly late = new Set<SiteId>()
  readonly #measures = new Map<SiteId, LinkMeasures>()
  readonly #assumedBytesPerMs: number

  constructor(self: SiteId, assumedBytesPerMs: number = RULES.bytesPerMs) {
    this.#assumedBytesPerMs = assumedBytesPerMs
    this.#capabilities.set(self, [...OWN_CAPABILITIES, SAME_FILES])
  }

  get size(): number {
    return this.#connected.size
  }

  add(peer: Member, capabilities: readonly string[]): void {
    this.#capabilities.set(peer.id, capabilities)
    this.#connected.set(peer.id, peer)
    this.late.delete(peer.id)
  }

  remove(id: SiteId): void {
    this.#connected.delete(id)
  }

  get(id: SiteId): Member | undefined {
    return this.#connected.get(id)
  }

  /** What is left out stays as it was. */
  noteMeasures(site: SiteId, measures: LinkMeasures): void {
    this.#measures.set(site, { ...this.#measures.get(site), ...measures })
  }

  /** How fast files go from here to the site: as measured, or else as `scheduling.bandwidth` says. */
  bytesPerMs(site: SiteId): number {
    return this.#measures.get(site)?.bytesPerMsTo ?? this.#assumedBytesPerMs
  }

  /** As `bytesPerMs`, for files that come from the site. */
  bytesPerMsFrom(site: SiteId): number {
    return this.#measures.get(site)?.bytesPerMsFrom ?? this.#assumedBytesPerMs
  }

  /** Zero until it has been measured. */
  roundTripMs(site: SiteId): number {
    return this.#measures.get(site)?.roundTripMs ?? 0
  }

  /** How long a round waits for the site's answer. */
  roundMs(site: SiteId): number {
    const wantedMs = RULES.roundMs / 2 + 2 * this.roundTripMs(site)
    return Math.min(Math.max(wantedMs, RULES.roundMs), RULES.longestRoundMs)
  }

  /** What the site cannot do, of all that the filter needs. */
  lacks(site: SiteId, { needs = [] }: SiteFilter): string[] {
    return needs.filter((need) => !this.#capabilities.get(site)?.includes(need))
  }

  isPermitted(site: Member, filter: SiteFilter): boolean {
    return permits(filter, site.name) && this.lacks(site.id, filter).length === 0
  }

  permittedBy(filter: SiteFilter): Member[] {
    return [...this.#connected.values()].filter((peer) => this.isPermitted(peer, filter))
  }
}
