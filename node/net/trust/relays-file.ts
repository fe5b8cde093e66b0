/** The relays that a site which only dials out names as its address. They are stored, as invites need no running node. */
import { readFileSync } from 'node:fs'
import { RELAY_LIMITS, RelaysFile } from '../../../protocols/relay.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { relayedAddress } from '../../base/addresses.ts'
import { writeDurably } from '../../base/durable-file.ts'
import type { SiteFolder } from '../../base/site-folder.ts'

export type NamedRelay = RelaysFile['relays'][number]

/** A file that is missing or damaged names none: the node chooses again. */
export function readRelays(folder: SiteFolder): NamedRelay[] {
  try {
    return RelaysFile.parse(JSON.parse(readFileSync(folder.relays, 'utf8'))).relays
  } catch {
    return []
  }
}

export function writeRelays(folder: SiteFolder, relays: NamedRelay[]): void {
  writeDurably(folder.relays, `${JSON.stringify({ version: 1, relays } satisfies RelaysFile, null, 2)}\n`)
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
