/** What `doctor` says of how other sites reach this one. */
import type { Result } from '../../protocols/rpc.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Check } from '../cloud/cloud-checks.ts'
import { formatAddress, isRelayed } from '../overlay/addresses.ts'
import type { NamedRelay } from './relays-file.ts'

type Peer = Result<'peer.list'>['peers'][number]

export function checkNetwork({ listen }: SiteConfig, relays: NamedRelay[], peers: Peer[]): Check {
  const name = 'network'
  const connected = peers.filter((peer) => peer.connected)
  if (listen !== 'none') {
    // Such a site would have left the relay for this one's port, had it been able to.
    const shutOut = connected.filter(({ via, addresses }) => via !== null && addresses.every(isRelayed))
    if (shutOut.length === 0) {
      const message = `it listens on ${formatAddress(listen)}; sites connected: ${connected.length} of ${peers.length}`
      return { name, status: 'ok', message }
    }
    const fix = `open port ${listen.port} in the firewall, set \`announce\`, or write \`listen: none\` in site.yaml`
    return { name, status: 'warning', message: `only a relay lets ${names(shutOut)} reach this site: ${fix}` }
  }

  const up = relays.filter((relay) => connected.some(({ id, via }) => id === relay.id && via === null))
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

function names(sites: { name: string }[]): string {
  return sites.map((site) => site.name).join(', ')
}
