import { afterAll, beforeAll, expect, test } from 'vitest'
import { RPC_ERROR } from '../../node/app/client/index.ts'
import { METHODS } from '../../protocols/rpc.ts'
import { peerbatch } from '../node/app/cli/in-process.ts'
import { startTestnet, type TestSite, type TestTestnet } from '../support/testnet.ts'

let testnet: TestTestnet
let site: TestSite
beforeAll(async () => {
  testnet = await startTestnet({ cpus: [1] })
  site = testnet.sites[0]
})
afterAll(() => testnet.down())

const cli = (line: string) => peerbatch('.', '--dir', site.dir, ...line.split(' '))

test('a plan needs no uploads, and leaves no job', async () => {
  const inputs = [{ path: 'a', sha256: 'a'.repeat(64) }]
  const spec = { command: ['fit'], inputs, array: '1-6', resources: { time: '10m' }, deadline: '30m' }
  expect(await site.client.call('job.plan', { spec })).toMatchObject({
    taskCount: 6,
    taskTimeFrom: 'limit',
    choices: [{ instances: null, costUsd: 0, meetsDeadline: false }],
  })
  const { stdout, stderr } = await cli('plan --time 10m --deadline 2h -- fit')
  expect(stdout).toMatch(/^nothing +\w+ +\$0\.00 +yes +yes$/m)
  expect(stderr).toContain('no cloud')
  expect((await site.client.call('job.list', {})).jobs).toEqual([])
})

test('a deadline at risk is told, until an update removes it', async () => {
  const submitted = await cli('submit --array 1-6 --time 10m --deadline 2s --budget 5,50 -- sleep 600')
  expect(submitted.stderr).toMatch(/the budget will not be used: site-1 has no cloud/)
  const jobId = submitted.stdout.trim()
  await expect.poll(async () => (await cli(`status ${jobId}`)).stdout).toMatch(/^warning +the deadline/m)
  expect(await cli('jobs')).toMatchObject({
    stdout: expect.stringContaining('$0.00/$5.50'),
    stderr: expect.stringContaining(`warning: job ${jobId}`),
  })

  const updated = JSON.parse((await cli(`update ${jobId} --deadline none --json`)).stdout)
  expect(updated).toMatchObject({ deadlineAt: null, budgetUsd: 5.5, warning: null })
  expect(await site.client.call('job.update', { jobId, budgetUsd: 0 })).toMatchObject({ budgetUsd: 0, remarks: [] })

  await site.client.call('job.cancel', { jobId })
  await expect(site.client.call('job.update', { jobId, budgetUsd: 1 })).rejects.toMatchObject({
    code: RPC_ERROR.conflict,
  })
})

test('a site to avoid that has yet to join is pointed out', async () => {
  const steps = { fit: { command: ['true'], placement: { excludeSites: ['physics'] } } }
  const { remarks } = await site.client.call('job.submit', { spec: { steps, placement: { excludeSites: ['campus'] } } })
  expect(remarks).toEqual(['campus', 'physics'].map((name) => expect.stringContaining(`no site named ${name} `)))
})

test("an answer about a job holds the fields of its method's schema, and no others", async () => {
  const { jobId } = await site.client.call('job.submit', { spec: { script: 'echo a > b', array: '1-2' } })
  for (const method of ['job.wait', 'job.tasks', 'job.outputs', 'job.explain', 'job.timeline', 'task.explain']) {
    const answer = await site.client.call(method, { jobId })
    expect(answer, method).toEqual(METHODS[method].result.parse(answer))
  }
})

test.each(['2020-01-01T00:00Z', '0s', '99999999999d'])('the deadline %s is refused', async (deadline) => {
  await expect(site.client.call('job.submit', { spec: { command: ['true'], deadline } })).rejects.toMatchObject({
    code: RPC_ERROR.invalidParams,
  })
})

test('a site with no cloud has an empty status', async () => {
  expect(JSON.parse((await cli('cloud status --json')).stdout)).toMatchObject({ instances: [], spentUsd: 0 })
  for (const verb of ['stop', 'resume']) {
    expect(await cli(`cloud ${verb}`)).toMatchObject({ status: 0, stdout: expect.stringContaining('no cloud') })
  }
})
