import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { identify } from '../../node/execution/processes/process-table.ts'
import { startTestnet, type TestTestnet } from '../support/testnet.ts'

let testnet: TestTestnet
beforeAll(async () => {
  testnet = await startTestnet({ cpus: [2, 2], cloud: true })
})
afterAll(() => testnet?.down())

test('of the jobs that all peers decline, only one that may and can pay runs on an instance, which then ends', async () => {
  const { cloud, dir, sites } = testnet
  const { client } = sites[0] ?? expect.unreachable()
  const wide = { command: ['true'], resources: { cpus: 8 } }
  // These have waited longer than the job that bursts, so they have had their chance by the time that it ends.
  const unpaid = await client.call('job.submit', { spec: wide })
  const barred = await client.call('job.submit', { spec: { ...wide, budgetUsd: 5, placement: { cloud: 'never' } } })

  writeFileSync(join(dir, 'in.txt'), 'burst\n')
  const flags = ['--cpus', '8', '--budget', '1', '--inputs', 'in.txt', '--wait', '--to', 'results']
  const ran = await testnet.cli(0, ['submit', ...flags, '--', 'sh', '-c', 'tr a-z A-Z < in.txt > out.txt'])
  expect(ran.code, ran.stderr).toBe(0)
  expect(readFileSync(join(dir, 'results/out.txt'), 'utf8')).toBe('BURST\n')

  const jobId = ran.stdout.trim()
  await expect
    .poll(() => client.call('cloud.status', {}))
    .toMatchObject({ instances: [{ state: 'terminated', jobId }] })
  await expect.poll(cloud.state).toMatchObject({ instances: [{ state: 'terminated' }] })
  const { costUsd } = await client.call('job.get', { jobId })
  expect(costUsd).toBeGreaterThanOrEqual((await cloud.state()).billUsd)
  expect(costUsd).toBeLessThanOrEqual(1)
  for (const job of [unpaid, barred]) {
    expect(await client.call('job.get', { jobId: job.jobId })).toMatchObject({ state: 'pending', costUsd: 0 })
  }

  await testnet.down()
  expect(identify(cloud.pid)).toBeUndefined()
})
