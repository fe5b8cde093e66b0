/** What an administrator grants to users and denies to guests, through the commands. */
import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { Client, RPC_ERROR } from '../../node/app/client/index.ts'
import { identify } from '../../node/execution/processes/process-table.ts'
import { peerbatch } from '../node/app/cli/in-process.ts'
import { linesOf, only, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [2, 1] })
const [home, host] = [federation.site(1), federation.site(2)]
const cli = (site, ...args) => peerbatch(site.folder.root, ...args, '--dir', site.folder.root)
const forbidden = (text: string) => ({ code: RPC_ERROR.forbidden, message: expect.stringContaining(text) })

async function newUser(name: string, ...flags: string[]) {
  const { stdout, status, stderr } = await cli(home, 'user', 'add', name, ...flags)
  expect(status, stderr).toBe(0)
  const client = new Client({ url: home.url, token: stdout.trim() })
  const submit = (spec = {}) =>
    client.call('job.submit', { spec: { command: ['true'], placement: only(home), ...spec } })
  return { client, submit, update: (...changes: string[]) => cli(home, 'user', 'update', name, ...changes) }
}

test('a user names only the projects that they were granted, also in a retry', async () => {
  const ada = await newUser('ada', '--project', 'astro', '--project', 'bio')
  await expect(ada.submit({ project: 'climate' })).rejects.toMatchObject(forbidden('--project bio --project climate'))
  const { jobId } = await ada.submit({ project: 'astro', command: ['false'] })
  expect(await ada.client.call('job.wait', { jobId })).toMatchObject({ state: 'failed' })
  await ada.update('--project', 'none')
  await expect(ada.client.call('job.retry', { jobId })).rejects.toMatchObject(forbidden('not been granted astro'))
  await home.run({ command: ['true'], project: 'climate' })
})

test('a cap on CPUs refuses a task that could never start, and holds the others back until it is lifted', async () => {
  const bob = await newUser('bob', '--max-cpus', '1')
  await expect(bob.submit({ resources: { cpus: 2 } })).rejects.toMatchObject(forbidden('your cap at site-1 is 1'))
  const gate = federation.gate()
  const first = await bob.submit({ command: ['sh', '-c', gate.wait] })
  const { jobId } = await bob.submit()
  await expect.poll(async () => (await bob.client.call('job.get', { jobId })).reason).toContain("bob's cap of 1 CPU")
  await bob.update('--max-cpus', 'none')
  expect(await bob.client.call('job.wait', { jobId })).toMatchObject({ state: 'succeeded' })
  await bob.client.call('job.cancel', { jobId: first.jobId })
})

test('a read-only token reads its jobs, and changes nothing', async () => {
  const eve = await newUser('eve')
  const { jobId } = await eve.submit()
  expect((await eve.update('--read-only')).stdout).toContain('read-only')
  await eve.update('--budget', '1')
  expect(await eve.client.call('job.wait', { jobId })).toMatchObject({ state: 'succeeded' })
  const file = federation.scratch('input')
  writeFileSync(file, 'text')
  const changes = ['job.cancel', 'job.retry', 'job.delete'].map((method) => () => eve.client.call(method, { jobId }))
  for (const change of [eve.submit, () => eve.client.upload(file), ...changes])
    await expect(change()).rejects.toMatchObject(forbidden('only reads'))
  await eve.update('--no-read-only')
  await eve.client.call('job.delete', { jobId })
})

test('a token stops working when it expires, and works again if that is put off', async () => {
  const { client, update } = await newUser('tim', '--expires', '1s')
  const answer = () => client.call('job.list', {}).catch(({ message }) => message)
  await expect.poll(answer).toContain('expired')
  await update('--expires', '90d')
  expect(await answer()).toMatchObject({ jobs: [] })
})

test("`guests stop` ends a guest's processes, and `guests bar` keeps a user out until `guests allow`", async () => {
  const pid = federation.scratch('pid')
  const stopped = await home.submit({ script: `echo $$ >> ${pid}; exec sleep 600`, placement: only(host) })
  await expect.poll(() => linesOf(pid)).toHaveLength(1)
  expect((await cli(host, 'guests', 'stop', stopped.id)).stdout).toContain('sending home 1 guest task')
  await expect.poll(async () => (await stopped.status()).reason).toContain('site-2 has stopped this job')
  expect(linesOf(pid).map(Number).filter(identify)).toEqual([])
  await stopped.cancel()

  await cli(host, 'guests', 'bar', 'SITE-1/owner')
  expect((await cli(host, 'jobs', '--guests')).stderr).toContain('barred: site-1/owner')
  const barred = await home.submit({ command: ['true'], placement: only(host) })
  await expect.poll(async () => (await barred.status()).reason).toContain('site-2 has barred site-1/owner')
  await cli(host, 'guests', 'allow', 'site-1/owner')
  await barred.ends()
})

test('a guest that does not exist is named as such', async () => {
  for (const [args, text] of [
    [['stop', 'nothing'], 'no guest job nothing'],
    [['bar', 'site-9'], 'no site named site-9'],
    [['bar', 'site-2'], 'is this site'],
    [['bar', 'site-1/'], 'SITE/USER'],
  ]) {
    const { status, stderr } = await cli(host, 'guests', ...args)
    expect([status > 0, stderr]).toEqual([true, expect.stringContaining(text)])
  }
})

test("`drain --all` holds the site's own tasks until `resume`", async () => {
  await cli(home, 'drain', '--all')
  const job = await home.submit({ command: ['true'], placement: only(home) })
  await expect.poll(async () => (await job.status()).reason).toContain('site-1 is drained')
  await cli(home, 'resume')
  await job.ends()
})
