/** What `doctor` says of how other sites reach this one. */

import { lookup } from 'node:dns/promises'
import { isLoopback } from '../../../protocols/loopback.ts'
import type { Result } from '../../../protocols/rpc.ts'
import type { Address, SiteConfig } from '../../../protocols/site-config.ts'
import { firstFew } from '../../../protocols/units.ts'
import { formatAddress, isRelayed } from '../../base/addresses.ts'
import type { Check } from '../../base/check.ts'
import type { NamedRelay } from '../../net/trust/relays-file.ts'

type Peer = Result<'peer.list'>['peers'][number]

const name = 'network'
const NAMES_SHOWN = 10

export function checkNetwork({ listen, announce }: SiteConfig, relays: NamedRelay[], peers: Peer[]): Check {
  return listen === 'none' ? checkRelays(relays, peers) : checkPort(listen, announce, peers)
}

function checkPort(listen: Address, announce: Address[], peers: Peer[]): Check {
  const connected = peers.filter((peer) => peer.connected)
  // Such a site would have left the relay for this one's port, had it been able to.
  const shutOut = connected.filter(({ via, addresses }) => via !== null && addresses.every(isRelayed))
  if (shutOut.length > 0) {
    const fix = `open port ${listen.port} in the firewall, set \`announce\`, or write \`listen: none\` in site.yaml`
    return { name, status: 'warning', message: `only a relay lets ${names(shutOut)} reach this site: ${fix}` }
  }
  if (peers.length > 0 && connected.length === 0) {
    const fix = 'see that their nodes run, and that a firewall lets this machine dial what `peerbatch peers` lists'
    return { name, status: 'warning', message: `it is not connected to ${names(peers)}: ${fix}` }
  }
  const reach = isLoopback(listen.host) && announce.length === 0 ? ', which no other machine can dial' : ''
  const company =
    peers.length === 0 ? 'it knows no other site yet' : `sites connected: ${connected.length} of ${peers.length}`
  return { name, status: 'ok', message: `it listens on ${formatAddress(listen)}${reach}; ${company}` }
}

function checkRelays(relays: NamedRelay[], peers: Peer[]): Check {
  const up = relays.filter((relay) => peers.some(({ id, connected, via }) => id === relay.id && connected && !via))
  if (up.length > 0) {
    const risk = up.length === 1 ? ' alone: while that is down, nothing reaches this site' : ''
    return { name, status: 'ok', message: `it only dials out, and is reached through ${names(up)}${risk}` }
  }
  const fix =
    relays.length > 0
      ? `check that ${names(relays)} can be dialled from here, as \`peerbatch peers\` lists them`
      : 'it needs one member that it can dial'
  return {
    name,
    status: 'warning',
    message: `it only dials out and no relay is connected, so nothing reaches it: ${fix}`,
  }
}

/** Only a warning, as a name may be known outside the site and not within. */
export async function* checkAnnounced({ announce, workers }: SiteConfig): AsyncGenerator<Check> {
  for (const host of new Set([...announce, ...(workers?.announce ?? [])].map(({ host }) => host))) {
    try {
      await lookup(host)
    } catch {
      const message = `this machine finds no address for ${host}: correct \`announce\` in site.yaml, or add the name to the DNS`
      yield { name, status: 'warning', message }
    }
  }
}

function names(sites: { name: string }[]): string {
  const all = sites.map((site) => site.name)
  return firstFew(all, NAMES_SHOWN)
}
