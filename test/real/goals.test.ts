import { afterAll, beforeAll, expect, test } from 'vitest'
import { startTestnet, type TestTestnet } from '../support/testnet.ts'

let testnet: TestTestnet
beforeAll(async () => {
  testnet = await startTestnet({ cpus: [1], cloud: true })
})
afterAll(() => testnet?.down())

test('a cap stops a task at its site, and money from an update lets an instance run it', async () => {
  const { client } = testnet.sites[0] ?? expect.unreachable()
  // Only the first attempt is long.
  const script = 'test "$PEERBATCH_ATTEMPT" -gt 1 || sleep 600'
  const flags = ['--site-cap', 'site-1=4s', '--goal', 'fastest', '--sweep', 'n=7', '--size', 'n']
  const jobId = (await testnet.cli(0, ['submit', ...flags, '--', 'sh', '-c', script])).stdout.trim()
  await expect.poll(async () => (await client.call('job.get', { jobId })).reason).toMatch(/cap at site-1/)
  const [cap] = (await client.call('job.get', { jobId })).siteCaps
  expect(cap).toMatchObject({ site: 'site-1', capSeconds: 4 })
  expect(cap.usedSeconds).toBeGreaterThan(1)
  expect((await testnet.cli(0, ['status', jobId])).stdout).toMatch(/^cap +\S+ of 4s CPU time used at site-1$/m)

  expect(await testnet.cli(0, ['update', jobId, '--budget', '1'])).toMatchObject({ code: 0 })
  const job = await client.call('job.wait', { jobId, timeoutSeconds: 120 })
  expect(job).toMatchObject({ state: 'succeeded', sites: [{ name: 'site-1 (rented)', succeeded: 1 }] })
  expect(job.costUsd).toBeGreaterThan(0)
  const { events } = await client.call('job.explain', { jobId })
  expect(events.map(({ text }) => text).join('\n')).toMatch(
    /to keep within the cap[\s\S]*updated: a budget of \$1.00[\s\S]*as the goal is to end soonest/,
  )
})
