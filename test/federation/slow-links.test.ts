/** Two real nodes, with a testnet's slow link between them. */
import { randomBytes } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { peerbatch, startTestnet, type TestTestnet } from '../support/testnet.ts'

let testnet: TestTestnet
beforeAll(async () => {
  testnet = await startTestnet({ cpus: [1, 2], links: { latencyMs: 40, bytesPerSecond: 2.5e6 } })
})
afterAll(() => testnet?.down())

async function submit(input: Buffer) {
  const { client } = testnet.sites[0]
  const file = join(testnet.dir, `input-${input.length}`)
  writeFileSync(file, input)
  const inputs = [{ path: 'in', sha256: (await client.upload(file)).sha256 }]
  const spec = { command: ['sh', '-c', 'tail -c 5 in > out'], inputs, placement: { sites: ['site-2'] } }
  return (await client.call('job.submit', { spec })).jobId
}

test('a small job passes a large input, and `peers` then shows the link', async () => {
  const { client } = testnet.sites[0]
  const large = await submit(randomBytes(5e6))
  const small = await submit(Buffer.from('a small input'))
  expect(await client.call('job.wait', { jobId: small })).toMatchObject({ state: 'succeeded' })
  expect(await client.call('job.get', { jobId: large })).toMatchObject({ counts: { succeeded: 0 } })
  expect(await client.call('job.wait', { jobId: large })).toMatchObject({ state: 'succeeded' })

  await testnet.cli(0, ['fetch', small, '--to', 'results'])
  expect(readFileSync(join(testnet.dir, 'results', 'out'), 'utf8')).toBe('input')
  const [peer] = (await client.call('peer.list', {})).peers
  expect(peer.roundTripMs).toBeGreaterThanOrEqual(39)
  expect(peer.bytesPerSecondTo).toSatisfy((speed) => speed > 0 && speed < 5e6)
  expect((await testnet.cli(0, ['peers'])).stdout).toMatch(/site-2 +yes +\S+ +\d+ ms +[\d.]+ [kM]bit\/s +-/)
})

test.for([
  ['--latency', 'soon'],
  ['--latency', '1m'],
  ['--bandwidth', '1kbit'],
])('%s %s is refused', async (flag) => {
  const { code, stderr } = await peerbatch(['testnet', 'up', '--dir', join(testnet.dir, 'other'), ...flag])
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(flag[0]) })
})
