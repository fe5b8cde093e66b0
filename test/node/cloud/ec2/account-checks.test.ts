import { expect, onTestFinished, test } from 'vitest'
import { checkCloud } from '../../../../node/cloud/cloud-checks.ts'
import { launchDeath } from '../../../../node/cloud/ec2/aws-errors.ts'
import { SiteConfig } from '../../../../protocols/site-config.ts'
import { startEc2StandIn } from '../../../../testnet/ec2/stand-in.ts'
import { providerAt } from '../../../support/provider.ts'

async function doctor(account, types?, faults = []) {
  const ec2 = await startEc2StandIn({ runsUserData: false, ...account })
  onTestFinished(() => ec2.stop())
  for (const fault of faults) ec2.inject(fault)
  const { folder, config } = await providerAt(ec2, { types, monthlyBudgetUsd: 5 })
  const site = SiteConfig.parse({
    version: 1,
    name: 'lab',
    listen: '127.0.0.1:4710',
    rpc: { listen: '127.0.0.1:4711' },
    workers: { listen: '127.0.0.1:4712' },
  })
  const troubles = []
  for await (const { name, status, message } of checkCloud(folder, { id: 'site-a', name: 'lab' }, site, config))
    if (status !== 'ok' && name !== 'terminate') troubles.push(`${status} ${name}: ${message}`)
  return troubles
}

test.each([
  [{}, undefined, []],
  [{ vcpuQuota: 5 }, undefined, [/^warning quota: .*5 vCPUs.*too few for c7i.2xlarge.*L-1216C47A --desired-value 32/]],
  [{ vcpuQuota: 5 }, ['c7i.2xlarge'], [/^failed quota: /]],
  [{ vcpuQuota: 0 }, ['g6.xlarge', 'c6a.large'], [/^failed image: /, /^failed quota: .*too few for c6a.large/]],
  [{ vcpuQuota: 5, freePlan: true }, undefined, [/^warning plan: .*Free plan/]],
  [{ freePlan: true }, ['c6a.large'], [/^failed plan: .*c7i-flex.large.*cloud.types/]],
])('doctor judges the account %j with the types %j', async (account, types, expected) => {
  expect(await doctor(account, types)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)))
})

test('an account from before the plans has none, and a missing permission is only a warning', async () => {
  const faults = [
    { kind: 'error', action: 'GetAccountPlanState', code: 'ResourceNotFoundException', status: 404 },
    { kind: 'error', action: 'GetServiceQuota', code: 'AccessDeniedException', status: 403 },
  ]
  expect(await doctor({}, undefined, faults)).toEqual([expect.stringMatching(/^warning quota: .*iam-policy.json/)])
})

test.each([
  ['Client.InvalidKMSKey.InvalidState', 'account'],
  ['Client.InternalError', 'account'],
  ['Client.VolumeLimitExceeded', 'account'],
  ['Client.InvalidSnapshot.NotFound', 'account'],
  ['Server.InternalError', 'provider'],
  ['Server.InsufficientInstanceCapacity', 'no-capacity'],
  ['Server.SpotInstanceTermination', undefined],
  ['Client.UserInitiatedShutdown', undefined],
  ['Client.InstanceInitiatedShutdown', undefined],
])('the cause behind the StateReason %s is %s', (code, cause) => {
  expect(launchDeath(code, code)?.cause).toBe(cause)
})
