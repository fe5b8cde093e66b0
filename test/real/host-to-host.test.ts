/** Large files pass from host to host, among real nodes behind links of 20 MB/s. */
import { randomBytes } from 'node:crypto'
import { statSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { blobPath } from '../../node/files/blob-path.ts'
import { bytesRead } from '../../testnet/bench/process-use.ts'
import { startTestnet, type TestTestnet } from '../support/testnet.ts'

const BYTES = 40e6
const HOSTS = [1, 2, 3, 4]

let testnet: TestTestnet
beforeAll(async () => {
  testnet = await startTestnet({ cpus: [1, 1, 1, 1, 1], links: { bytesPerSecond: 20e6 } })
})
afterAll(() => testnet?.down())

const at = (host) => ({ placement: { sites: [testnet.sites[host].name] } })

async function succeeds(jobId) {
  const { client } = testnet.sites[0]
  expect(await client.call('job.wait', { jobId })).toMatchObject({ state: 'succeeded' })
  expect((await client.call('job.tasks', { jobId })).tasks.map(({ attempts }) => attempts)).not.toContain(2)
}

test('an input for four hosts leaves home about once, though the host that passes it on is killed midway', async () => {
  const { client, pid } = testnet.sites[0]
  const { sha256 } = await client.uploadBytes(randomBytes(BYTES))
  const spec = { script: `echo '${sha256}  in' | sha256sum -c`, inputs: [{ path: 'in', sha256 }] }
  const submit = async (host) => (await client.call('job.submit', { spec: { ...spec, ...at(host) } })).jobId
  const sizeOf = (path) => statSync(path, { throwIfNoEntry: false })?.size
  const arrived = (host) => {
    const blobs = join(testnet.sites[host].dir, 'blobs')
    return sizeOf(join(blobs, 'partial', sha256)) ?? sizeOf(blobPath(blobs, sha256)) ?? 0
  }
  const before = bytesRead(pid)
  const first = await submit(1)
  await expect.poll(() => arrived(1), { interval: 5 }).toBeGreaterThan(0)
  const others = await Promise.all(HOSTS.slice(1).map(submit))
  await expect.poll(() => Math.max(...HOSTS.slice(1).map(arrived)), { interval: 5 }).toBeGreaterThan(0.75 * BYTES)
  await testnet.kill(1)
  for (const jobId of others) await succeeds(jobId)
  expect((bytesRead(pid) - before) / BYTES).toBeLessThan(1.5)
  await testnet.start(1)
  await succeeds(first)
})

test("a step reads its predecessor's outputs where they were made", async () => {
  const { client, pid } = testnet.sites[0]
  const bytes = BYTES / 4
  const check = { script: 'cd make/0; sha256sum -c sum', needs: ['make'] }
  const make = { script: `head -c ${bytes} /dev/urandom > out; sha256sum out > sum`, ...at(2) }
  const before = bytesRead(pid)
  const steps = { make, near: { ...check, ...at(2) }, far: { ...check, ...at(3) } }
  await succeeds((await client.call('job.submit', { spec: { steps } })).jobId)
  // The home has read them once, from the network. To send them on, it would have read them again.
  expect((bytesRead(pid) - before) / bytes).toBeLessThan(1.5)
})
