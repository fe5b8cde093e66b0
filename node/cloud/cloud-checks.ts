/** What `doctor` asks of the cloud. It only reads and rehearses, so it costs nothing. */
import { randomUUID } from 'node:crypto'
import { type Catalog, type CloudConfig, isLoopback, isStandIn, type SeenInstance } from '../../protocols/cloud.ts'
import { type Member, WorkerId } from '../../protocols/ids.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import { counted } from '../../protocols/units.ts'
import type { SiteFolder } from '../site-folder.ts'
import { awsCode, explain, isForbidden } from './aws-errors.ts'
import type { Findings } from './catalog-survey.ts'
import { Ec2Provider } from './ec2-provider.ts'

export interface Check {
  name: string
  status: 'ok' | 'warning' | 'failed'
  /** What was found, and the fix unless all is well. */
  message: string
}

const NO_SUCH_INSTANCE = 'i-00000000000000000'

export async function* checkCloud(
  folder: SiteFolder,
  site: Member,
  { workers }: SiteConfig,
  config: CloudConfig,
): AsyncGenerator<Check> {
  yield checkBudget(config)
  yield checkReach(workers, config)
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
    const findings = await provider.survey(signal)
    yield* checkCatalog(findings)
    yield* checkLaunches(provider, findings.catalog, signal)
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

function checkReach(workers: SiteConfig['workers'], config: CloudConfig): Check {
  const name = 'workers'
  if (!workers?.listen) {
    return {
      name,
      status: 'failed',
      message: 'instances cannot join: set workers.listen in site.yaml, as in 0.0.0.0:4712',
    }
  }
  const { host, port } = workers.listen
  if (isLoopback(host) && !isStandIn(config) && workers.announce.every((address) => isLoopback(address.host))) {
    return { name, status: 'failed', message: `instances cannot reach ${host}: set workers.listen to 0.0.0.0:${port}` }
  }
  return { name, status: 'ok', message: `they join on port ${port}, which firewalls must let in; that is not tested` }
}

function* checkCatalog({ catalog: { types, zones }, problems }: Findings): Generator<Check> {
  const prices = types.map(({ usdPerHour }) => usdPerHour)
  const summaries = {
    network: `${zones.public.length} public and ${counted(zones.private.length, 'private subnet')}`,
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
