/**
 * Keeps this site's roster in step with its neighbours', and certificates from running out. Each link opens with a
 * digest of the roster, and a site that holds another answers with all of its own. Whatever is new to a site goes on
 * to all its neighbours at once.
 */
import type { Logger } from 'pino'
import type { SiteId } from '../../../protocols/ids.ts'
import { MEMBERSHIP_LIMITS, type RosterMessage, type Signed } from '../../../protocols/membership.ts'
import { pages } from '../../../src/model/collections/paging.ts'
import type { Membership } from '../trust/membership.ts'
import type { Links } from './links.ts'
import type { Neighbours } from './neighbours.ts'

const RENEW_EVERY_MS = 3_600_000
const ADMINS_DIALLED = 3

export class RosterGossip {
  readonly #membership: Membership
  readonly #links: Links
  readonly #neighbours: Neighbours
  readonly #log: Logger
  /** The peers whose digest has yet to come. Each link is sent the whole roster at most once. */
  readonly #awaited = new Set<SiteId>()
  #renewAtMs = 0

  constructor(membership: Membership, links: Links, neighbours: Neighbours, log: Logger) {
    this.#membership = membership
    this.#links = links
    this.#neighbours = neighbours
    this.#log = log
  }

  onUp(peer: SiteId): void {
    this.#awaited.add(peer)
    this.#links.send(peer, [{ type: 'roster', digest: this.#membership.roster.digest, statements: [] }])
  }

  async onMessage(peer: SiteId, { digest, statements }: RosterMessage): Promise<void> {
    const { roster } = this.#membership
    if (digest !== undefined && this.#awaited.delete(peer)) {
      if (digest !== roster.digest) this.#send(peer, roster.statements)
      await this.#renewIfDue(peer)
    }
    await this.#membership
      .learn(statements)
      .catch((error) => this.#log.error({ err: error }, 'cannot store the roster'))
  }

  spread(statements: Signed[]): void {
    for (const peer of this.#links.up) this.#send(peer, statements)
  }

  /** An admin renews its neighbours' certificates. Any other site that is due makes itself an admin's neighbour. */
  maintain(): void {
    if (performance.now() < this.#renewAtMs) return
    this.#renewAtMs = performance.now() + RENEW_EVERY_MS
    for (const peer of this.#links.up) void this.#renewIfDue(peer)
    const { roster, self } = this.#membership
    if (!this.#isDue(self.id)) return
    const admins = roster.certificates.filter(({ subject }) => roster.isAdmin(subject))
    for (let dialled = 0; dialled < ADMINS_DIALLED; dialled++) {
      const [admin] = admins.splice(Math.floor(Math.random() * admins.length), 1)
      if (!admin) return
      this.#neighbours.used(admin.subject)
      this.#neighbours.dial(admin.subject)
    }
  }

  #isDue(id: SiteId): boolean {
    const term = this.#membership.roster.termOf(id)
    return term?.expiresAt !== undefined && Date.now() - Date.parse(term.issuedAt) > MEMBERSHIP_LIMITS.renewAfterMs
  }

  async #renewIfDue(peer: SiteId): Promise<void> {
    const { roster, self } = this.#membership
    if (!roster.isAdmin(self.id) || !this.#isDue(peer)) return
    await this.#membership.renew(peer).catch((error) => this.#log.error({ err: error }, 'cannot store a renewal'))
  }

  #send(peer: SiteId, all: Signed[]): void {
    const messages = Array.from(
      pages(all, (signed) => signed.length),
      (statements): RosterMessage => ({ type: 'roster', statements }),
    )
    this.#links.send(peer, messages)
  }
}
