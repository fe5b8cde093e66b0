/** What `doctor` asks about the AWS account itself. A dry run checks only permissions, and a new account has other limits. */
import { GetAccountPlanStateCommand } from '@aws-sdk/client-freetier'
import { GetServiceQuotaCommand } from '@aws-sdk/client-service-quotas'
import type { CloudConfig, InstanceType, SeenInstance } from '../../../protocols/cloud.ts'
import { counted } from '../../../protocols/units.ts'
import type { Check } from '../../base/check.ts'
import { awsCode, explain } from './aws-errors.ts'
import { withDeadline } from './deadline.ts'
import { freeTierClient, quotasClient } from './ec2-client.ts'
import { FREE_PLAN_TYPES } from './shipped-types.ts'

/** Of running on-demand vCPUs. */
const QUOTA_CODES = { standard: 'L-1216C47A', g: 'L-DB2E81BA' }

const namesOf = (types: InstanceType[]): string => types.map(({ name }) => name).join(', ')

export async function checkPlan(config: CloudConfig, signal: AbortSignal): Promise<{ check: Check; isFree: boolean }> {
  const name = 'plan'
  const client = await freeTierClient(config)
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

export async function* checkQuotas(
  config: CloudConfig,
  all: InstanceType[],
  signal: AbortSignal,
): AsyncGenerator<Check> {
  const name = 'quota'
  const client = await quotasClient(config)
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
  return { name, status, message: `${fact}, too few for ${namesOf(tooLarge)}: run \`${fix}\`` }
}

/** No dry run shows this. EC2 lists such an instance for about an hour. */
export function* checkLastInstance(instances: SeenInstance[]): Generator<Check> {
  const [last] = instances.toSorted((a, b) => a.ageMs - b.ageMs)
  if (!last?.failure) return
  yield { name: 'launch', status: 'warning', message: `${last.id} died at launch: ${last.failure.message}` }
}
