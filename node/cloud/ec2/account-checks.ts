/** What `doctor` asks of an AWS account. Dry runs check only permissions, so the plan and quotas are read as well. */
import { randomUUID } from 'node:crypto'
import { FreeTierClient, GetAccountPlanStateCommand } from '@aws-sdk/client-freetier'
import { GetServiceQuotaCommand, ServiceQuotasClient } from '@aws-sdk/client-service-quotas'
import type { Catalog, CloudConfig, InstanceType, LaunchRequest, SeenInstance } from '../../../protocols/cloud.ts'
import { WorkerId } from '../../../protocols/ids.ts'
import { counted } from '../../../protocols/units.ts'
import type { Check } from '../../base/check.ts'
import { checkCatalog, checkMinimum } from '../catalog-checks.ts'
import { withDeadline } from '../deadline.ts'
import type { Provider } from '../provider.ts'
import { awsCode, explain, isForbidden } from './aws-errors.ts'
import { BILLING_REGION, clientConfig } from './ec2-client.ts'
import { FREE_PLAN_TYPES } from './shipped-types.ts'

/** AWS's codes for its quotas on running on-demand vCPUs. */
const QUOTA_CODES = { standard: 'L-1216C47A', g: 'L-DB2E81BA' }

const NO_SUCH_INSTANCE = 'i-00000000000000000'

interface CheckedProvider extends Pick<Provider, 'catalog'> {
  assumeFreePlan(): void
  dryRunLaunch(request: LaunchRequest, signal: AbortSignal): Promise<void>
  dryRunTerminate(id: string, signal: AbortSignal): Promise<void>
}

export async function* checkAccount(
  provider: CheckedProvider,
  config: CloudConfig,
  instances: SeenInstance[],
  signal: AbortSignal,
): AsyncGenerator<Check> {
  const plan = await checkPlan(config, signal)
  yield plan.check
  if (plan.isFree) provider.assumeFreePlan()
  const { catalog, problems } = await provider.catalog(signal)
  yield* checkCatalog({ catalog, problems })
  yield* checkMinimum(config, catalog)
  const types = catalog.types.filter(({ name }) => !plan.isFree || FREE_PLAN_TYPES.includes(name))
  yield* checkQuotas(config, types, signal)
  if (plan.check.status !== 'failed') yield* checkLaunches(provider, { ...catalog, types }, signal)
  yield* checkLastInstance(instances)
  yield await checkTerminate(provider, instances, signal)
}

async function checkPlan(config: CloudConfig, signal: AbortSignal): Promise<{ check: Check; isFree: boolean }> {
  const name = 'plan'
  const client = new FreeTierClient(clientConfig(config, BILLING_REGION))
  try {
    const plan = await withDeadline(signal, (options) => client.send(new GetAccountPlanStateCommand(), options))
    if (plan.accountPlanType === 'FREE') return { check: judgeFreePlan(config), isFree: true }
  } catch (error) {
    // An account that is older than the plans has none.
    if (awsCode(error) !== 'ResourceNotFoundException') {
      const message = `cannot tell whether the account is on the Free plan: ${explain(error)}`
      return { check: { name, status: 'warning', message }, isFree: false }
    }
  } finally {
    client.destroy()
  }
  return { check: { name, status: 'ok', message: 'the account may launch any type' }, isFree: false }
}

function judgeFreePlan({ types }: CloudConfig): Check {
  const name = 'plan'
  const fact = `the account is on AWS's Free plan, which launches only ${FREE_PLAN_TYPES.join(', ')}`
  return types?.every((type) => !FREE_PLAN_TYPES.includes(type))
    ? { name, status: 'failed', message: `${fact}: name one of them in cloud.types, or upgrade to the Paid plan` }
    : { name, status: 'warning', message: `${fact}: for tasks of more than 2 CPUs, upgrade to the Paid plan` }
}

async function* checkQuotas(config: CloudConfig, all: InstanceType[], signal: AbortSignal): AsyncGenerator<Check> {
  const name = 'quota'
  const client = new ServiceQuotasClient(clientConfig(config))
  try {
    for (const [quota, QuotaCode] of Object.entries(QUOTA_CODES)) {
      const types = all.filter((type) => type.quota === quota)
      if (types.length === 0) continue
      const command = new GetServiceQuotaCommand({ ServiceCode: 'ec2', QuotaCode })
      const { Quota } = await withDeadline(signal, (options) => client.send(command, options))
      if (Quota?.Value !== undefined) yield judgeQuota(config, types, QuotaCode, Quota.Value)
    }
  } catch (error) {
    yield { name, status: 'warning', message: `cannot read the account's quota on vCPUs: ${explain(error)}` }
  } finally {
    client.destroy()
  }
}

function judgeQuota({ region }: CloudConfig, types: InstanceType[], code: string, vcpus: number): Check {
  const name = 'quota'
  const fact = `the account may run ${counted(vcpus, 'vCPU')} on demand in ${region} (${code})`
  const tooLarge = types.filter(({ cpus }) => cpus > vcpus)
  if (tooLarge.length === 0) return { name, status: 'ok', message: fact }
  const fix = `aws service-quotas request-service-quota-increase --region ${region} --service-code ec2 --quota-code ${code} --desired-value ${Math.max(...tooLarge.map(({ cpus }) => cpus))}`
  const status = tooLarge.length === types.length ? 'failed' : 'warning'
  return {
    name,
    status,
    message: `${fact}, too few for ${tooLarge.map((type) => type.name).join(', ')}: run \`${fix}\``,
  }
}

/** No dry run shows this. EC2 lists such an instance for about an hour. */
function* checkLastInstance(instances: SeenInstance[]): Generator<Check> {
  const [last] = instances.toSorted((a, b) => a.ageMs - b.ageMs)
  if (!last?.failure) return
  yield { name: 'launch', status: 'warning', message: `${last.id} died at launch: ${last.failure.message}` }
}

/** One for each architecture, network and market, as each needs permissions or an image of its own. */
async function* checkLaunches(
  provider: CheckedProvider,
  { types, zones }: Catalog,
  signal: AbortSignal,
): AsyncGenerator<Check> {
  const name = 'launch'
  if (types.length === 0 || zones.public.length + zones.private.length === 0) {
    const message = 'there is no type or no subnet to try: see cloud.types and cloud.network in site.yaml'
    return yield { name, status: 'failed', message }
  }
  for (const arch of new Set(types.map((type) => type.arch))) {
    for (const network of ['public', 'private'] as const) {
      for (const market of ['on-demand', 'spot'] as const) {
        const price = market === 'spot' ? 'spotUsdPerHour' : 'usdPerHour'
        const [zone] = zones[network]
        const type = types.find((type) => type.arch === arch && type[price])
        const usdPerHour = type?.[price]
        if (!zone || !usdPerHour) continue
        const key = WorkerId.parse(`doctor-${randomUUID()}`)
        const request = { key, type: type.name, market, usdPerHour, network, zone, leaseSeconds: 0, idleSeconds: 0 }
        const what = `dry run of ${type.name}, ${market}, ${network}`
        yield await provider.dryRunLaunch(request, signal).then(
          (): Check => ({ name, status: 'ok', message: what }),
          (error: unknown): Check => ({ name, status: 'failed', message: `${what}: ${explain(error)}` }),
        )
      }
    }
  }
}

async function checkTerminate(
  provider: CheckedProvider,
  instances: SeenInstance[],
  signal: AbortSignal,
): Promise<Check> {
  const name = 'terminate'
  const live = instances.find(({ state }) => state !== 'terminated')
  try {
    await provider.dryRunTerminate(live?.id ?? NO_SUCH_INSTANCE, signal)
    return { name, status: 'ok', message: live ? `dry run on ${live.id}` : 'dry run' }
  } catch (error) {
    // A made-up instance has no tag, so even the right policy does not allow ending it.
    if (!live && (isForbidden(error) || awsCode(error).startsWith('InvalidInstanceID'))) {
      const message = 'only an instance can prove this permission: run doctor again while one is up'
      return { name, status: 'warning', message }
    }
    return { name, status: 'failed', message: explain(error) }
  }
}
