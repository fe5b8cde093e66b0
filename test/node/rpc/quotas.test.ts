/** The limits that take too long to reach. The node runs in this process, so that they can be lowered. */
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { pino } from 'pino'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Client } from '../../../node/client/index.ts'
import { createSite } from '../../../node/config/create-site.ts'
import { endLocalWorker } from '../../../node/runners/local-runner.ts'
import { runNode } from '../../../node/site/node.ts'
import { scratchFolder } from '../runners/test-runner.ts'

vi.mock('../../../protocols/limits.ts', async (original) => {
  const { LIMITS } = await original<{ LIMITS: object }>()
  return { LIMITS: { ...LIMITS, usersPerSite: 2, unfinishedJobs: 2 } }
})

test('a site takes so many users, and each so many unfinished jobs, by submitting or by retrying', async () => {
  const dir = join(scratchFolder(), 'site')
  const { folder, config } = await createSite({
    dir,
    name: 'lab',
    listen: 'none',
    rpc: '127.0.0.1:0',
    isolation: 'none',
  })
  const stop = new AbortController()
  const running = runNode(folder, config, pino({ level: 'silent' }), stop.signal)
  onTestFinished(async () => {
    stop.abort()
    await running
    await endLocalWorker(folder)
  })
  await expect.poll(() => existsSync(folder.endpoint)).toBe(true)

  const owner = Client.fromFolder(dir)
  const url = `http://127.0.0.1:${config.rpc.listen.port}`
  const add = async (name) => new Client({ url, ...(await owner.call('user.add', { name })) })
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
