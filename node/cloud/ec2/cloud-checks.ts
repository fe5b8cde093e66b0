/** What `doctor` asks of the cloud. It only reads and rehearses, so it costs nothing. */
import { randomUUID } from 'node:crypto'
import { BlockList, isIPv4 } from 'node:net'
import { type Catalog, type CloudConfig, isStandIn, type SeenInstance } from '../../../protocols/cloud.ts'
import { type Member, WorkerId } from '../../../protocols/ids.ts'
import { isLoopback } from '../../../protocols/loopback.ts'
import { parseAddress, type SiteConfig } from '../../../protocols/site-config.ts'
import { counted, formatUsd } from '../../../protocols/units.ts'
import { advertisedAddresses, describeMultiaddr, formatAddress } from '../../base/addresses.ts'
import type { Check } from '../../base/check.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { relayedAddresses } from '../../net/trust/relays-file.ts'
import { checkLastInstance, checkPlan, checkQuotas } from './account-checks.ts'
import { awsCode, explain, isForbidden } from './aws-errors.ts'
import type { Findings } from './catalog-survey.ts'
import { Ec2Provider } from './ec2-provider.ts'
import { FREE_PLAN_TYPES } from './shipped-types.ts'

const NO_SUCH_INSTANCE = 'i-00000000000000000'
const LONGEST_MONTH_HOURS = 31 * 24

const PRIVATE = new BlockList()
PRIVATE.addSubnet('10.0.0.0', 8)
PRIVATE.addSubnet('100.64.0.0', 10)
PRIVATE.addSubnet('172.16.0.0', 12)
PRIVATE.addSubnet('192.168.0.0', 16)

export async function* checkCloud(
  folder: SiteFolder,
  site: Member,
  siteConfig: SiteConfig,
  config: CloudConfig,
): AsyncGenerator<Check> {
  yield checkBudget(config)
  yield checkReach(siteConfig, config, relayedAddresses(folder, siteConfig))
  const { signal } = new AbortController()
  const provider = await Ec2Provider.create({ site, config, folder, userData: async () => '#!/bin/sh\n' })
  try {
    let instances: SeenInstance[]
    try {
      instances = await provider.list(signal)
    } catch (error) {
      return yield { name: 'credentials', status: 'failed', message: explain(error) }
    }
    yield { name: 'credentials', status: 'ok', message: `accepted by ${config.endpoint ?? config.region}` }
    const plan = await checkPlan(config, signal)
    yield plan.check
    if (plan.isFree) provider.assumeFreePlan()
    const findings = await provider.survey(signal)
    yield* checkCatalog(findings)
    yield* checkMinimum(config, findings.catalog)
    const types = findings.catalog.types.filter(({ name }) => !plan.isFree || FREE_PLAN_TYPES.includes(name))
    yield* checkQuotas(config, types, signal)
    if (plan.check.status !== 'failed') yield* checkLaunches(provider, { ...findings.catalog, types }, signal)
    yield* checkLastInstance(instances)
    yield await checkTerminate(provider, instances, signal)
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

export function* checkMinimum(
  { minInstances, monthlyBudgetUsd }: CloudConfig,
  { types: [type] }: Catalog,
): Generator<Check> {
  if (minInstances === 0 || !type) return
  const name = 'minimum'
  const usd = minInstances * type.usdPerHour * LONGEST_MONTH_HOURS
  const message = `keeping ${minInstances} × ${type.name} ready costs up to ${formatUsd(usd)} a month`
  const fix = 'which leaves nothing for jobs: lower cloud.minInstances, or raise cloud.monthlyBudgetUsd'
  yield usd < monthlyBudgetUsd
    ? { name, status: 'ok', message }
    : { name, status: 'warning', message: `${message}, ${fix}` }
}

/** Judges by the addresses alone: only an instance could tell whether a firewall lets it in. */
export function checkReach(site: SiteConfig, config: CloudConfig, relayed: string[] = []): Check {
  const name = 'workers'
  if (!site.workers) {
    return {
      name,
      status: 'failed',
      message: 'instances cannot join: set workers.listen in site.yaml, as in 0.0.0.0:4712',
    }
  }
  const addresses = [...advertisedAddresses({ ...site, ...site.workers }), ...relayed]
    .map((multiaddr) => parseAddress(describeMultiaddr(multiaddr)))
    .filter(({ host }) => isStandIn(config) || !isLoopback(host))
  const dialled = `instances dial ${addresses.map(formatAddress).join(' or ')}`
  if (addresses.length === 0) {
    const fix = `set workers.listen to 0.0.0.0:${site.workers.listen.port}, and workers.announce to a public address`
    return { name, status: 'failed', message: `instances cannot reach a loopback address: ${fix}` }
  }
  if (config.network.subnets?.length !== 0 && addresses.every(({ host }) => isIPv4(host) && PRIVATE.check(host))) {
    const fix = 'set workers.announce to a public address, unless their VPC has a route here'
    return { name, status: 'warning', message: `${dialled}, which the internet does not reach: ${fix}` }
  }
  return { name, status: 'ok', message: `${dialled}; firewalls are not tested` }
}

function* checkCatalog({ catalog: { types, zones }, problems }: Findings): Generator<Check> {
  const prices = types.map(({ usdPerHour }) => usdPerHour)
  const summaries = {
    subnets: `${zones.public.length} public and ${counted(zones.private.length, 'private subnet')}`,
    types: types.map(({ name }) => name).join(', '),
    image: 'there is one for each type',
    prices: `$${Math.min(...prices).toFixed(4)} to $${Math.max(...prices).toFixed(4)} an hour, with volume and address`,
  }
  for (const [name, summary] of Object.entries(summaries)) {
    const found = problems.filter(({ topic }) => topic === name)
    for (const { text, isMinor } of found) yield { name, status: isMinor ? 'warning' : 'failed', message: text }
    if (found.length === 0 && types.length > 0) yield { name, status: 'ok', message: summary }
  }
}

/** One for each architecture, network and market, as each needs permissions or an image of its own. */
async function* checkLaunches(
  provider: Ec2Provider,
  { types, zones }: Catalog,
  signal: AbortSignal,
): AsyncGenerator<Check> {
  const name = 'launch'
  if (types.length === 0 || zones.public.length + zones.private.length === 0) {
    return yield {
      name,
      status: 'failed',
      message: 'there is no type or no subnet to try: see cloud.types and cloud.network in site.yaml',
    }
  }
  for (const arch of new Set(types.map((type) => type.arch))) {
    for (const network of ['public', 'private'] as const) {
      for (const [market, price] of [
        ['on-demand', 'usdPerHour'],
        ['spot', 'spotUsdPerHour'],
      ] as const) {
        const [zone] = zones[network]
        const type = types.find((type) => type.arch === arch && type[price])
        const usdPerHour = type?.[price]
        if (!zone || !usdPerHour) continue
        const key = WorkerId.parse(`doctor-${randomUUID()}`)
        const what = `dry run of ${type.name}, ${market}, ${network}`
        yield await provider
          .rehearseLaunch(
            { key, type: type.name, market, usdPerHour, network, zone, leaseSeconds: 0, idleSeconds: 0 },
            signal,
          )
          .then(
            (): Check => ({ name, status: 'ok', message: what }),
            (error: unknown): Check => ({ name, status: 'failed', message: `${what}: ${explain(error)}` }),
          )
      }
    }
  }
}

async function checkTerminate(provider: Ec2Provider, instances: SeenInstance[], signal: AbortSignal): Promise<Check> {
  const name = 'terminate'
  const live = instances.find(({ state }) => state !== 'terminated')
  try {
    await provider.rehearseTerminate(live?.id ?? NO_SUCH_INSTANCE, signal)
    return { name, status: 'ok', message: live ? `dry run on ${live.id}` : 'dry run' }
  } catch (error) {
    // A made-up instance has no tag, so even the right policy does not allow ending it.
    if (!live && (isForbidden(error) || awsCode(error).startsWith('InvalidInstanceID'))) {
      return {
        name,
        status: 'warning',
        message: 'only an instance can prove this permission: run doctor again while one is up',
      }
    }
    return { name, status: 'failed', message: explain(error) }
  }
}
