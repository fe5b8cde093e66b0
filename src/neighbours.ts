/** The other sites that are connected now. */
import type { Member, SiteId } from '../protocols/ids.ts'
import type { SiteFilter } from '../protocols/peer.ts'

export function permits({ only, except }: SiteFilter, siteName: string): boolean {
  return (!only || only.includes(siteName)) && !except?.includes(siteName)
}

export class Neighbours {
  readonly #connected = new Map<SiteId, Member>()
  /** Those that let a round time out and have not spoken since. Rounds do not wait for them. */
  readonly late = new Set<SiteId>()

  get size(): number {
    return this.#connected.size
  }

  add(peer: Member): void {
    this.#connected.set(peer.id, peer)
    this.late.delete(peer.id)
  }

  remove(id: SiteId): void {
    this.#connected.delete(id)
  }

  get(id: SiteId): Member | undefined {
    return this.#connected.get(id)
  }

  permittedBy(filter: SiteFilter): Member[] {
    return [...this.#connected.values()].filter((peer) => permits(filter, peer.name))
  }
}
