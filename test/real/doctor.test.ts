/** What a running node and `peerbatch doctor` tell of trouble with the cloud. */
import { appendFileSync, rmSync } from 'node:fs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import type { Check } from '../../node/base/check.ts'
import { type SiteFolder, siteFolder } from '../../node/base/site-folder.ts'
import { writeCloudState } from '../../node/cloud/ec2/cloud-state.ts'
import { peerbatch, startTestnet, type TestTestnet } from '../support/testnet.ts'

let net: TestTestnet
let folder: SiteFolder
beforeAll(async () => {
  net = await startTestnet({ cpus: [1], cloud: true })
  folder = siteFolder(net.sites[0]?.dir ?? '')
})
afterAll(() => net.down())

const warnings = async () => (await net.sites[0]?.client.call('site.status', {}))?.warnings.join('\n')
const paused = async () => (await net.sites[0]?.client.call('cloud.status', {}))?.paused

async function doctor() {
  const { code, stdout } = await peerbatch(['doctor', '--dir', folder.root, '--json'], {
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
  })
  const checks: Check[] = JSON.parse(stdout).checks
  return { code, checks, failed: checks.filter(({ status }) => status === 'failed') }
}

test('doctor passes a sound site, and launches nothing', async () => {
  const { code, checks, failed } = await doctor()
  expect({ code, failed }).toEqual({ code: 0, failed: [] })
  expect(checks).toContainEqual(expect.objectContaining({ name: 'launch', status: 'ok' }))
  expect((await net.cloud.state()).instances).toEqual([])
})

test('doctor names a missing permission', async () => {
  await net.cloud.inject({ kind: 'error', code: 'UnauthorizedOperation', status: 403, times: 1 })
  expect(await doctor()).toMatchObject({
    code: 1,
    failed: [{ name: 'launch', message: expect.stringContaining('iam-policy.json') }],
  })
})

test('the node notices a change to cloud.json', async () => {
  writeCloudState(folder, { network: { subnetIds: ['subnet-gone'], securityGroupId: 'sg-1' } })
  await expect.poll(warnings).toContain('subnet-gone')
  rmSync(folder.cloud)
  await expect.poll(warnings).toBe('')
})

test('bad credentials are a warning until they are mended', async () => {
  await net.stop(0)
  await net.cloud.inject({ kind: 'error', action: 'DescribeSubnets', code: 'AuthFailure', status: 401 })
  await net.start(0)
  await expect.poll(warnings).toContain("renew the node's AWS credentials")
  await net.cloud.clearFaults()
  await expect.poll(warnings).toBe('')
  await expect.poll(paused).toBeNull()
})

test('doctor names a stopped node, and a mistake in site.yaml', async () => {
  await net.stop(0)
  expect(await doctor()).toMatchObject({
    code: 1,
    failed: [{ name: 'node', message: expect.stringContaining('peerbatch start') }],
  })
  appendFileSync(folder.config, 'clod: {}\n')
  expect(await doctor()).toMatchObject({
    code: 1,
    failed: [{ name: 'config', message: expect.stringMatching(/site.yaml:\d+/) }],
  })
})
