/** What an administrator grants to users and denies to guests, through the commands. */
import { readFileSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { Client, RPC_ERROR } from '../../node/app/client/index.ts'
import { identify } from '../../node/execution/processes/process-table.ts'
import { METHODS } from '../../protocols/rpc.ts'
import { EMPTY_SHA256 } from '../../protocols/tree.ts'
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

test('a read-only token may call the methods that read, and no other', async () => {
  const fay = await newUser('fay')
  const { jobId } = await fay.submit()
  const { endedAt } = await fay.client.call('job.wait', { jobId })
  await fay.update('--read-only')
  const spec = { command: ['true'] }
  const given = {
    jobId,
    endedAt,
    spec,
    sha256s: [],
    sha256: EMPTY_SHA256,
    field: 'script',
    name: 'a.sh',
    url: `${home.url}/nothing`,
  }
  const refused = []
  for (const [method, { access, params }] of Object.entries(METHODS)) {
    if (access === 'owner') continue
    const known = Object.entries(given).filter(([name]) => name in params.shape)
    await fay.client.call(method, Object.fromEntries(known)).catch((error) => {
      expect(error, method).toMatchObject(forbidden('only reads'))
      refused.push(method)
    })
  }
  expect(refused.sort()).toEqual([
    'blob.fetch',
    'blob.missing',
    'form.submit',
    'job.cancel',
    'job.delete',
    'job.retry',
    'job.submit',
    'job.update',
  ])
})

test('a plan is refused where the job would be', async () => {
  const gus = await newUser('gus', '--max-cpus', '1')
  const plan = (spec) => gus.client.call('job.plan', { spec: { command: ['true'], ...spec } })
  await expect(plan({ resources: { cpus: 2 } })).rejects.toMatchObject(forbidden('your cap'))
  await expect(plan({ project: 'astro' })).rejects.toMatchObject(forbidden('not been granted'))
  await expect(plan({ deadline: '2020-01-01T00:00:00Z' })).rejects.toThrow('not in the future')
})

test('each change of a job is audited once, and a query or a refusal is not', async () => {
  const ida = await newUser('ida')
  const { jobId } = await ida.submit({ resources: { cpus: 9_999 } })
  await ida.client.call('job.get', { jobId })
  await expect(ida.client.call('job.delete', { jobId })).rejects.toMatchObject({ code: RPC_ERROR.conflict })
  await ida.client.call('job.update', { jobId, goal: 'fastest' })
  for (const method of ['job.retry', 'job.cancel', 'job.delete']) await ida.client.call(method, { jobId })
  const { entries } = await home.client.call('audit.list', { user: 'ida' })
  expect(entries).toMatchObject(
    ['submit', 'update', 'retry', 'cancel', 'delete'].map((verb) => ({ action: `job.${verb}`, details: { jobId } })),
  )
})

test.each([
  ['job.update', { goal: 'fastest' }, { error: { message: expect.stringContaining('has ended (cancelled)') } }],
  ['job.retry', {}, { error: { message: expect.stringContaining('was cancelled') } }],
  ['job.delete', {}, { result: { unconfirmed: [] } }],
])('%s sees a cancel earlier in its batch, which has yet to be committed', async (method, more, answer) => {
  const { jobId } = await home.client.call('job.submit', { spec: { command: ['true'], resources: { cpus: 9_999 } } })
  const body = JSON.stringify([
    { jsonrpc: '2.0', method: 'job.cancel', params: { jobId } },
    { jsonrpc: '2.0', id: 1, method, params: { jobId, ...more } },
  ])
  const headers = { authorization: `Bearer ${readFileSync(home.folder.token, 'utf8').trim()}` }
  const response = await fetch(`${home.url}/rpc`, { method: 'POST', headers, body })
  expect(await response.json()).toMatchObject([answer])
})
