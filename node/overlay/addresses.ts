/** Turns site.yaml's HOST:PORT into multiaddrs, and back for people to read. */
import { isIPv4, isIPv6 } from 'node:net'
import { networkInterfaces } from 'node:os'
import type { Address, SiteConfig } from '../../protocols/site-config.ts'

/** A peer tries them one after another, so each costs it time. */
const MAX_ADVERTISED = 6

export function formatAddress({ host, port }: Address): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`
}

export function describeMultiaddr(multiaddr: string): string {
  const [, host, port] = /^\/(?:ip4|ip6|dns)\/([^/]+)\/tcp\/(\d+)$/.exec(multiaddr) ?? []
  return host ? formatAddress({ host, port: Number(port) }) : multiaddr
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
