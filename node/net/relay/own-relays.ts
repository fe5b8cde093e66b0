/**
 * Chooses the relays of a site that only dials out: the first few members that it could dial. Invites and workers'
 * tokens name them, so one is replaced only when it has long been gone, or when none is left.
 */
import type { Logger } from 'pino'
import type { SiteId } from '../../../protocols/ids.ts'
import { RELAY_LIMITS } from '../../../protocols/relay.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { addressesThrough, type NamedRelay, readRelays, writeRelays } from '../trust/relays-file.ts'

const GONE_MS = 24 * 3_600_000
/** Long enough for a node that has just started to dial them. */
const ALL_GONE_MS = 30_000

export class OwnRelays {
  readonly #folder: SiteFolder
  readonly #log: Logger
  #relays: NamedRelay[]
  readonly #startedMs: number
  readonly #seenMs = new Map<SiteId, number>()

  constructor(folder: SiteFolder, log: Logger, nowMs: number) {
    this.#folder = folder
    this.#log = log
    this.#relays = readRelays(folder)
    this.#startedMs = nowMs
  }

  get ids(): SiteId[] {
    return this.#relays.map(({ id }) => id)
  }

  get addresses(): string[] {
    return addressesThrough(this.#relays)
  }

  /** `dialled` are the members that this site is directly connected to now. */
  review(dialled: NamedRelay[], nowMs: number): void {
    for (const { id } of dialled) this.#seenMs.set(id, nowMs)
    const awayMs = ({ id }: NamedRelay): number => nowMs - (this.#seenMs.get(id) ?? this.#startedMs)
    let relays = this.#relays.map((relay) => {
      const fresh = dialled.find(({ id }) => id === relay.id) ?? relay
      return fresh.addresses.toSorted().join() === relay.addresses.toSorted().join() ? relay : fresh
    })
    for (const candidate of dialled.filter(({ id }) => !this.ids.includes(id))) {
      const [longestAway] = relays.toSorted((a, b) => awayMs(b) - awayMs(a))
      if (longestAway && relays.length >= RELAY_LIMITS.relays) {
        if (awayMs(longestAway) < GONE_MS && relays.some((relay) => awayMs(relay) < ALL_GONE_MS)) break
        relays = relays.filter((relay) => relay !== longestAway)
      }
      relays.push(candidate)
    }
    if (relays.some((relay) => !this.#relays.includes(relay))) this.#adopt(relays)
  }

  /** For a site that is out of the federation. */
  forget(id: SiteId): void {
    if (this.ids.includes(id)) this.#adopt(this.#relays.filter((relay) => relay.id !== id))
  }

  #adopt(relays: NamedRelay[]): void {
    this.#relays = relays
    this.#log.info({ relays: relays.map(({ name }) => name) }, 'this site is reached through these relays')
    try {
      writeRelays(this.#folder, relays)
    } catch (error) {
      this.#log.warn({ err: error }, 'could not store the relays')
    }
  }
}
