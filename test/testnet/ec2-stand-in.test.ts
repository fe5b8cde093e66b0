import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import {
  DescribeInstancesCommand,
  EC2Client,
  RunInstancesCommand,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2'
import { expect, onTestFinished, test, vi } from 'vitest'
import { clientConfig } from '../../node/cloud/ec2/ec2-client.ts'
import { identify } from '../../node/execution/processes/process-table.ts'
import { CloudConfig } from '../../protocols/cloud.ts'
import { type StandInOptions, startEc2StandIn } from '../../testnet/ec2/stand-in.ts'

vi.stubEnv('AWS_EC2_METADATA_DISABLED', 'true')

async function account(options: StandInOptions = {}, config = {}) {
  const ec2 = await startEc2StandIn({ bootMs: 0, readLagMs: 0, launchBurst: 100, ...options })
  onTestFinished(() => ec2.stop())
  const settings = CloudConfig.parse({ region: 'us-east-1', endpoint: ec2.url, standInSecret: ec2.secret, ...config })
  const client = new EC2Client({ ...clientConfig(settings), maxAttempts: 1 })
  const usual = { ImageId: 'ami-1', InstanceType: 'c7i.large', MinCount: 1, MaxCount: 1 } as const
  return {
    ec2,
    run: async (input = {}) =>
      (await client.send(new RunInstancesCommand({ ...usual, ...input }))).Instances?.map((i) => `${i.InstanceId}`) ??
      [],
    describe: (input = {}) => client.send(new DescribeInstancesCommand(input)),
    terminate: (InstanceIds: string[]) => client.send(new TerminateInstancesCommand({ InstanceIds })),
    states: () => ec2.state().instances.map(({ state }) => state),
  }
}

const refusal = (call: Promise<unknown>) => call.then(String, (error) => error.name)
const script = (text: string) => ({ UserData: Buffer.from(text).toString('base64') })

test('a client token launches once in each zone, even if the reply is lost', async () => {
  const { ec2, run, states } = await account()
  const launch = { ClientToken: 'a', SubnetId: 'subnet-0000000a' }
  ec2.inject({ kind: 'lost-reply', times: 1 })
  await expect(run(launch)).rejects.toThrow('socket hang up')
  expect(await run(launch)).toEqual([ec2.state().instances[0]?.id])
  expect(await refusal(run({ ...launch, InstanceType: 'm7i.large' }))).toBe('IdempotentParameterMismatch')
  await run({ ...launch, SubnetId: 'subnet-0000000b' })
  expect(states()).toHaveLength(2)
})

test('launches are refused as EC2 refuses them', async () => {
  const { ec2, run } = await account({ vcpuQuota: 6 })
  ec2.inject({ kind: 'no-capacity', type: 'm7i.large' })
  expect(await refusal(run({ InstanceType: 'm7i.large' }))).toBe('InsufficientInstanceCapacity')
  expect(await refusal(run({ DryRun: true }))).toBe('DryRunOperation')
  expect(await refusal(run(script('#'.repeat(16_385))))).toBe('InvalidParameterValue')
  expect(await refusal(run({ MinCount: 4, MaxCount: 4 }))).toBe('VcpuLimitExceeded')
  expect(await run({ MaxCount: 9 })).toHaveLength(3)
  expect(await refusal((await account({ launchBurst: 0 })).run())).toBe('RequestLimitExceeded')
})

test('a call that is not signed with its secret launches nothing', async () => {
  for (const standInSecret of [undefined, 'another']) {
    const { ec2, run, describe, states } = await account({}, { standInSecret })
    expect([await refusal(run()), await refusal(describe())]).toEqual(['AuthFailure', 'AuthFailure'])
    const body = 'Action=RunInstances&ImageId=ami-1&InstanceType=c7i.large&MinCount=1&MaxCount=1'
    expect((await fetch(ec2.url, { method: 'POST', body })).status).toBe(401)
    expect(states()).toEqual([])
  }
})

test('a new instance is unknown to reads', async () => {
  const { run, describe, terminate } = await account({ readLagMs: 3_600_000 })
  expect(await refusal(terminate(await run()))).toBe('InvalidInstanceID.NotFound')
  expect((await describe()).Reservations).toEqual([])
})

test('reads are paged, one bad id voids a terminate, and a minute is the least billed', async () => {
  const { ec2, run, describe, terminate, states } = await account({ pageSize: 2 })
  const ids = await run({ MaxCount: 3 })
  const { NextToken } = await describe()
  expect(await describe({ NextToken })).toMatchObject({ Reservations: [{ Instances: [{ InstanceId: ids[2] }] }] })
  expect(await refusal(terminate([...ids, 'i-00000000']))).toBe('InvalidInstanceID.NotFound')
  await expect.poll(states).toEqual(['running', 'running', 'running'])
  await terminate(ids)
  expect(ec2.state().billUsd).toBeCloseTo((3 * (0.08925 + 0.005 + 0.0009)) / 60, 5)
})

test('a shutdown ends every process, and only stops an instance unless it was told to terminate', async () => {
  const { ec2, run, states } = await account()
  const boot = script(`cd "$PEERBATCH_BOOT_ROOT"; sleep 1000 & echo $! > pid
    [[ $(command -v shutdown) == "$PEERBATCH_BOOT_ROOT"/* ]] && shutdown -h now`)
  await run(boot)
  await run({ ...boot, InstanceInitiatedShutdownBehavior: 'terminate' })
  await expect.poll(states).toEqual(['stopped', 'terminated'])
  for (const { dir } of ec2.state().instances) {
    expect(identify(Number(readFileSync(join(dir, 'pid'), 'utf8')))).toBeUndefined()
  }
})

test('user data that was not written to keep to a folder is not run', async () => {
  const { ec2, run } = await account()
  await run(script('true'))
  await expect.poll(() => ec2.state().instances[0]?.refusal).toContain('PEERBATCH_BOOT_ROOT')
  expect(existsSync(`${ec2.state().instances[0]?.dir}`)).toBe(false)
})

test('a spot notice is shown only with a token', async () => {
  const { ec2, run } = await account()
  const [id = ''] = await run({ InstanceMarketOptions: { MarketType: 'spot' } })
  const base = `${ec2.url}/metadata/${id}/latest`
  const headers = { 'x-aws-ec2-metadata-token-ttl-seconds': '600' }
  const token = await (await fetch(`${base}/api/token`, { method: 'PUT', headers })).text()
  const ask = async (sent: string) =>
    (await fetch(`${base}/meta-data/spot/instance-action`, { headers: { 'x-aws-ec2-metadata-token': sent } })).status
  expect(await ask(token)).toBe(404)
  ec2.interrupt(id)
  expect([await ask(token), await ask('')]).toEqual([200, 401])
})
