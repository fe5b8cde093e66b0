/** Turns site.yaml's HOST:PORT into multiaddrs, and back for people to read. */
import { isIPv4, isIPv6 } from 'node:net'
import { networkInterfaces } from 'node:os'
import type { Multiaddr } from '@multiformats/multiaddr'
import type { Address, SiteConfig } from '../../protocols/site-config.ts'

/** A peer tries them one after another, so each costs it time. */
const MAX_ADVERTISED = 6
const RELAYED = /^(\/(?:ip4|ip6|dns)\/[^/]+\/tcp\/\d+)?\/p2p\/(\w+)\/p2p-circuit(?:\/p2p\/\w+)?$/

export function formatAddress({ host, port }: Address): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`
}

/** A relayed address shows as the relay's, which is what a caller must reach. */
export function describeMultiaddr(text: string): string {
  const multiaddr = relayOf(text)?.address || text
  const [, host, port] = /^\/(?:ip4|ip6|dns)\/([^/]+)\/tcp\/(\d+)$/.exec(multiaddr) ?? []
  return host ? formatAddress({ host, port: Number(port) }) : multiaddr
}

/** A relay's id, and where it listens. Only its neighbours can do without that, and leave it empty. */
export interface RelayAddress {
  id: string
  address: string
}

export function relayedAddress({ id, address }: RelayAddress): string {
  return `${address}/p2p/${id}/p2p-circuit`
}

export function relayOf(multiaddr: string | Multiaddr): RelayAddress | undefined {
  const [, address = '', id] = RELAYED.exec(String(multiaddr)) ?? []
  return id ? { id, address } : undefined
}

export function isRelayed(multiaddr: string | Multiaddr): boolean {
  return String(multiaddr).includes('/p2p-circuit')
}

function toMultiaddr({ host, port }: Address): string {
  return `/${isIPv4(host) ? 'ip4' : isIPv6(host) ? 'ip6' : 'dns'}/${host}/tcp/${port}`
}

export function listenAddresses({ listen }: SiteConfig): string[] {
  if (listen === 'none') return []
  // libp2p binds IPv6 sockets to IPv6 alone, but people mean every interface by [::].
  const hosts = listen.host === '::' ? ['::', '0.0.0.0'] : [listen.host]
  return hosts.map((host) => toMultiaddr({ host, port: listen.port }))
}

/** Where a program on this machine reaches a port. */
export function localAddress({ host, port }: Address): string {
  return toMultiaddr({ host: host === '0.0.0.0' ? '127.0.0.1' : host === '::' ? '::1' : host, port })
}

/** What peers should dial. */
export function advertisedAddresses({ listen, announce }: SiteConfig): string[] {
  if (listen === 'none') return []
  if (announce.length > 0) return announce.slice(0, MAX_ADVERTISED).map(toMultiaddr)
  if (listen.host !== '0.0.0.0' && listen.host !== '::') return [toMultiaddr(listen)]
  const hosts = Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter((found) => !found.internal && (found.family === 'IPv4' || (listen.host === '::' && !found.scopeid)))
    .map((found) => found.address)
  return [...hosts.slice(0, MAX_ADVERTISED - 1), '127.0.0.1'].map((host) => toMultiaddr({ host, port: listen.port }))
}
