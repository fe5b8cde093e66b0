/** The node runs in this process, so that its limits can be lowered and its disk slowed down. */
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { pino } from 'pino'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Client } from '../../../../node/app/client/index.ts'
import { runNode } from '../../../../node/app/node.ts'
import { createSite } from '../../../../node/app/setup/create-site.ts'
import { endLocalWorker } from '../../../../node/runners/local/worker-process.ts'
import { startWebServer } from '../../../support/sources.ts'
import { scratchFolder } from '../../runners/test-runner.ts'

vi.mock('../../../../protocols/limits.ts', async (original) => {
  const { LIMITS } = await original<{ LIMITS: object }>()
  return { LIMITS: { ...LIMITS, usersPerSite: 2, unfinishedJobs: 2 } }
})

const slowDisk = vi.hoisted(() => ({ answers: [] as (() => void)[] }))
vi.mock('node:fs/promises', async (original) => {
  const real = await original<typeof import('node:fs/promises')>()
  const stat = async (path, ...options) => {
    if (path !== '/slow') return real.stat(path, ...options)
    await new Promise<void>((answer) => slowDisk.answers.push(answer))
    return { isDirectory: () => true }
  }
  return { ...real, stat }
})

async function startNode(settings = {}) {
  const dir = join(scratchFolder(), 'site')
  const { folder, config } = await createSite({
    dir,
    name: 'lab',
    listen: 'none',
    rpc: '127.0.0.1:0',
    isolation: 'none',
  })
  const stop = new AbortController()
  const running = runNode(folder, { ...config, ...settings }, pino({ level: 'silent' }), stop.signal)
  onTestFinished(async () => {
    stop.abort()
    await running
    await endLocalWorker(folder)
  })
  await expect.poll(() => existsSync(folder.endpoint)).toBe(true)

  const owner = Client.fromFolder(dir)
  const url = `http://127.0.0.1:${config.rpc.listen.port}`
  return { owner, url, add: async (name) => new Client({ url, ...(await owner.call('user.add', { name })) }) }
}

test('a user who is removed while their workdir is looked up gets no job', async () => {
  const { owner, add } = await startNode()
  const ada = await add('ada')
  const spec = { command: ['true'], resources: { cpus: 9_999 } }
  const cut = ada.call('job.submit', { spec: { ...spec, workdir: '/slow' } }).catch((error) => error)
  await expect.poll(() => slowDisk.answers).toHaveLength(1)
  await owner.call('user.remove', { name: 'ada' })
  slowDisk.answers[0]()
  expect(await cut).toBeInstanceOf(Error)
  await owner.call('job.submit', { spec })
  expect(await owner.call('job.list', {})).toMatchObject({ jobs: [{ user: 'owner' }] })
})

test('a site takes so many users, and each so many unfinished jobs, by submitting or by retrying', async () => {
  const { owner, add } = await startNode()
  const [ada, bob] = [await add('ada'), await add('bob')]
  await expect(add('cy')).rejects.toThrow('at most 2 users')

  const { jobId } = await ada.call('job.submit', { spec: { command: ['false'] } })
  await ada.call('job.wait', { jobId })
  const submit = (client) => client.call('job.submit', { spec: { command: ['true'], resources: { cpus: 9_999 } } })
  await submit(ada)
  // The job that has ended is noticed only by a recount.
  await expect.poll(() => submit(ada)).toHaveProperty('jobId')
  await expect(submit(ada)).rejects.toThrow('2 unfinished jobs')
  await expect(ada.call('job.retry', { jobId })).rejects.toThrow('2 unfinished jobs')
  for (const client of [bob, owner, owner, owner]) await submit(client)
})

test('a TES task is an unfinished job while its image is pulled, also once the jobs are counted anew', async () => {
  const registry = await startWebServer()
  onTestFinished(() => registry.stop())
  registry.serve('/v2/silent/manifests/1', () => {})
  const { owner, url } = await startNode({ data: { urls: [`${registry.origin}/`] } })
  const { token } = await owner.call('user.add', { name: 'ada' })
  const body = JSON.stringify({
    executors: [{ image: `${new URL(registry.origin).host}/silent:1`, command: ['true'] }],
  })
  const create = () => fetch(`${url}/v1/tasks`, { method: 'POST', body, headers: { authorization: `Bearer ${token}` } })
  const submit = () =>
    new Client({ url, token }).call('job.submit', { spec: { command: ['true'], resources: { cpus: 9_999 } } })
  expect((await create()).status).toBe(200)
  await submit()
  vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000)
  onTestFinished(() => void vi.restoreAllMocks())
  await expect(submit()).rejects.toThrow('2 unfinished jobs')
  expect(await (await create()).text()).toContain('2 unfinished jobs')
})
