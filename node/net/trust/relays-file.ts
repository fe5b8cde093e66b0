import { RELAY_LIMITS, RelaysFile } from '../../../protocols/relay.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { relayedAddress } from '../../base/addresses.ts'
import { readJson, writeJson } from '../../base/durable-file.ts'
import type { SiteFolder } from '../../base/site-folder.ts'

export type NamedRelay = RelaysFile['relays'][number]

/** A file that is missing or damaged names none: the node chooses again. */
export function readRelays(folder: SiteFolder): NamedRelay[] {
  return RelaysFile.safeParse(readJson(folder.relays)).data?.relays ?? []
}

export function writeRelays(folder: SiteFolder, relays: NamedRelay[]): void {
  writeJson(folder.relays, { version: 1, relays } satisfies RelaysFile)
}

/** None for a site that listens. */
export function relayedAddresses(folder: SiteFolder, { listen }: SiteConfig): string[] {
  return listen === 'none' ? addressesThrough(readRelays(folder)) : []
}

/** Each relay's first address comes before any's second, so that one that is down delays a caller only once. */
export function addressesThrough(relays: NamedRelay[]): string[] {
  return relays
    .flatMap(({ id, addresses }) => addresses.map((address, rank) => ({ rank, text: relayedAddress({ id, address }) })))
    .sort((a, b) => a.rank - b.rank)
    .slice(0, RELAY_LIMITS.addresses)
    .map(({ text }) => text)
}
