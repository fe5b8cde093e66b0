/** What `doctor` asks of the cloud. It only reads and makes dry runs, so it costs nothing. */
import { isIPv4 } from 'node:net'
import ipaddr from 'ipaddr.js'
import { type CloudConfig, isStandIn, type SeenInstance } from '../../protocols/cloud.ts'
import type { Member } from '../../protocols/ids.ts'
import { isLoopback } from '../../protocols/loopback.ts'
import { parseAddress, type SiteConfig } from '../../protocols/site-config.ts'
import { counted } from '../../protocols/units.ts'
import { advertisedAddresses, describeMultiaddr, formatAddress } from '../base/addresses.ts'
import type { Check } from '../base/check.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { relayedAddresses } from '../net/trust/relays-file.ts'
import { openProvider } from './open-provider.ts'

/** As ipaddr.js names the ranges that the internet does not route to. */
const PRIVATE_RANGES = ['private', 'carrierGradeNat']

export async function* checkCloud(
  folder: SiteFolder,
  site: Member,
  siteConfig: SiteConfig,
  config: CloudConfig,
): AsyncGenerator<Check> {
  yield checkBudget(config)
  yield checkReach(siteConfig, config, relayedAddresses(folder, siteConfig))
  const { signal } = new AbortController()
  const provider = await openProvider({ site, config, folder, userData: async () => '#!/bin/sh\n' })
  try {
    let instances: SeenInstance[]
    try {
      instances = await provider.list(signal)
    } catch (error) {
      return yield { name: 'credentials', status: 'failed', message: provider.explain(error) }
    }
    yield { name: 'credentials', status: 'ok', message: `accepted by ${config.endpoint ?? config.region}` }
    yield* provider.check(instances, signal)
  } finally {
    provider.close()
  }
}

function checkBudget({ monthlyBudgetUsd, maxInstances }: CloudConfig): Check {
  const name = 'budget'
  const zero = Object.entries({ monthlyBudgetUsd, maxInstances }).find(([, value]) => value === 0)?.[0]
  if (zero)
    return { name, status: 'failed', message: `nothing can be rented while cloud.${zero} is 0: raise it in site.yaml` }
  return { name, status: 'ok', message: `$${monthlyBudgetUsd} a month, ${counted(maxInstances, 'instance')} at once` }
}

/** Judges by the addresses alone: only an instance could tell whether a firewall lets it in. */
export function checkReach(site: SiteConfig, config: CloudConfig, relayed: string[] = []): Check {
  const name = 'workers'
  if (!site.workers) {
    const message = 'instances cannot join: set workers.listen in site.yaml, as in 0.0.0.0:4712'
    return { name, status: 'failed', message }
  }
  const addresses = [...advertisedAddresses({ ...site, ...site.workers }), ...relayed]
    .map((multiaddr) => parseAddress(describeMultiaddr(multiaddr)))
    .filter(({ host }) => isStandIn(config) || !isLoopback(host))
  const dialled = `instances dial ${addresses.map(formatAddress).join(' or ')}`
  if (addresses.length === 0) {
    const fix = `set workers.listen to 0.0.0.0:${site.workers.listen.port}, and workers.announce to a public address`
    return { name, status: 'failed', message: `instances cannot reach a loopback address: ${fix}` }
  }
  const arePrivate = addresses.every(({ host }) => isIPv4(host) && PRIVATE_RANGES.includes(ipaddr.parse(host).range()))
  if (config.network.subnets?.length !== 0 && arePrivate) {
    const fix = 'set workers.announce to a public address, unless their VPC has a route here'
    return { name, status: 'warning', message: `${dialled}, which the internet does not reach: ${fix}` }
  }
  return { name, status: 'ok', message: `${dialled}; firewalls are not tested` }
}
