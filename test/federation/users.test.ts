import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'csv-parse/sync'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { Client, RPC_ERROR } from '../../node/app/client/index.ts'
import { METHODS } from '../../protocols/rpc.ts'
import { peerbatch } from '../node/app/cli/in-process.ts'
import { only, sha256, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [1, 2] })
const [home, host] = [federation.site(1), federation.site(2)]
const cli = (site, ...args) => peerbatch(site.folder.root, ...args, '--dir', site.folder.root)
const refused = (code: number) => ({ code })
const NOWHERE = { command: ['true'], resources: { cpus: 99 } }

async function newUser(name: string, site = home) {
  const { stdout, status, stderr } = await cli(site, 'user', 'add', name)
  expect(status, stderr).toBe(0)
  expect(stdout).toMatch(/^[0-9a-f]{64}\n$/)
  const token = stdout.trim()
  const client = new Client({ url: site.url, token })
  const submit = async (spec, idempotencyKey?) => (await client.call('job.submit', { spec, idempotencyKey })).jobId
  return {
    token,
    call: client.call.bind(client),
    submit,
    download: (hash: string) => client.download(hash, federation.scratch('download')),
    async upload(content: string) {
      const file = federation.scratch('upload')
      writeFileSync(file, content)
      return (await client.upload(file)).sha256
    },
    async run(spec) {
      const jobId = await submit({ placement: only(site), ...spec })
      expect(await client.call('job.wait', { jobId })).toMatchObject({ state: 'succeeded', user: name })
      return jobId
    },
  }
}

test("another user's job looks like one that does not exist, to every method", async () => {
  const [ada, bob] = [await newUser('ada'), await newUser('bob')]
  const jobId = await ada.submit(NOWHERE, 'key')
  const absent = await bob.call('job.get', { jobId: 'absent' }).catch((error) => error)
  const notFound = { code: RPC_ERROR.notFound, message: absent.message.replace('absent', jobId) }
  const ofJobs = Object.keys(METHODS).filter((method) => 'jobId' in METHODS[method].params.shape)
  expect(ofJobs).toEqual(expect.arrayContaining(['job.cancel', 'task.logs', 'job.outputs']))
  const more = { 'job.markFetched': { endedAt: new Date().toISOString() } }
  for (const method of ofJobs) {
    await expect(bob.call(method, { jobId, ...more[method] }), method).rejects.toMatchObject(notFound)
  }
  await expect(bob.submit({ ...NOWHERE, after: [jobId] })).rejects.toMatchObject(notFound)

  const own = await bob.submit(NOWHERE, 'key')
  const listed = async (client) => (await client.call('job.list', {})).jobs.map((job) => job.jobId)
  expect(await listed(ada)).toEqual([jobId])
  expect(await listed(bob)).toEqual([own])
  expect(await listed(home.client)).toEqual([own, jobId])
})

test("knowing a file's hash grants nothing, but having its bytes does", async () => {
  const [cy, dee] = [await newUser('cy'), await newUser('dee')]
  const input = await cy.upload('private input')
  await cy.run({ script: 'echo private output > out', inputs: [{ path: 'in', sha256: input }] })
  for (const hash of [input, sha256('private output\n')]) {
    await cy.download(hash)
    await expect(dee.download(hash)).rejects.toMatchObject(refused(RPC_ERROR.notFound))
    expect(await dee.call('blob.missing', { sha256s: [hash] })).toEqual({ missing: [hash] })
    for (const path of ['file', 'folder/']) {
      const task = { command: ['true'], inputs: [{ path, sha256: hash }] }
      for (const spec of [task, { steps: { first: task } }]) {
        await expect(dee.submit(spec)).rejects.toThrow('has not been uploaded')
      }
    }
  }
  await dee.run({ command: ['cat', 'in'], inputs: [{ path: 'in', sha256: await dee.upload('private input') }] })
})

test('only the owner administers the site', async () => {
  const eve = await newUser('eve')
  const calls = {
    'user.add': { name: 'x' },
    'user.update': { name: 'eve', budgetUsd: 9 },
    'member.invite': { name: 'x' },
  }
  const bare = ['user.list', 'audit.list', 'guest.list', 'worker.token', 'cloud.stop'].map((method) => [method, {}])
  for (const [method, params] of [...Object.entries(calls), ...bare]) {
    await expect(eve.call(method, params), method).rejects.toMatchObject(refused(RPC_ERROR.forbidden))
  }
  for (const args of [['Owner'], ['a b'], ['x', '--account', 'root'], ['x', '--account', '0']]) {
    expect((await cli(home, 'user', 'add', ...args)).status).toBe(2)
  }
  expect(await cli(home, 'user', 'add', 'eve')).toMatchObject({ status: 1, stdout: '' })
  await cli(home, 'user', 'update', 'eve', '--budget', '12.50', '--account', 'nobody')
  expect((await cli(home, 'user', 'list')).stdout).toMatch(/^eve +nobody +\$12\.50 /m)
})

test('a token is stored nowhere, outlasts a restart, and stops working when it is replaced', async () => {
  const fay = await newUser('fay')
  const jobId = await fay.submit(NOWHERE)
  await home.kill()
  const files = readdirSync(home.folder.root, { withFileTypes: true }).filter((entry) => entry.isFile())
  expect(files.filter(({ name }) => readFileSync(join(home.folder.root, name)).includes(fay.token))).toEqual([])
  await home.start()

  await fay.call('job.get', { jobId })
  const waiting = fay.call('job.wait', { jobId, timeoutSeconds: 3_600 }).catch(() => 'dropped')
  const token = (await cli(home, 'user', 'token', 'fay')).stdout
  expect(await waiting).toBe('dropped')
  await expect(fay.call('job.get', { jobId })).rejects.toMatchObject(refused(RPC_ERROR.unauthorized))
  expect(await new Client({ url: home.url, token }).call('job.get', { jobId })).toMatchObject({ state: 'pending' })
})

test("a removed user's jobs are cancelled, and a later user of that name inherits nothing", async () => {
  const first = await newUser('gil')
  const sha256 = await first.upload("gil's")
  const jobId = await first.submit({ ...NOWHERE, inputs: [{ path: 'in', sha256 }] }, 'key')
  expect((await cli(home, 'user', 'remove', 'gil')).stdout).toBe('Removed gil, and cancelled 1 unfinished job.\n')
  await expect(first.call('job.list', {})).rejects.toMatchObject(refused(RPC_ERROR.unauthorized))
  expect(await home.client.call('job.get', { jobId })).toMatchObject({ state: 'cancelled', user: 'gil (removed)' })

  const second = await newUser('gil')
  expect((await second.call('job.list', {})).jobs).toEqual([])
  await expect(second.download(sha256)).rejects.toMatchObject(refused(RPC_ERROR.notFound))
  expect(await second.submit(NOWHERE, 'key')).not.toBe(jobId)
})

test('both sites see a guest, account for it alike, and remember it after its job is deleted', async () => {
  const [hal, namesake] = [await newUser('hal'), await newUser('hal', host)]
  await home.meet(host)
  const gate = federation.gate()
  const spec = { command: ['sh', '-c', gate.wait], array: '1-2', resources: { cpus: 2 }, env: { KEY: 'secret' } }
  const jobId = await hal.submit({ ...spec, placement: only(host) })
  await expect
    .poll(() => host.client.call('guest.list', {}))
    .toMatchObject({ jobs: [{ site: home.name, user: 'hal', jobId, running: 1, queued: 1, cpus: 2 }] })
  expect((await cli(host, 'jobs', '--guests')).stdout).toMatch(new RegExp(`^${jobId} +site-1 +hal .* sh -c until`, 'm'))
  gate.open()
  await hal.call('job.wait', { jobId })
  await hal.call('job.delete', { jobId })
  await hal.run({ command: ['sleep', '0.01'] })

  const { usage } = await hal.call('site.usage', {})
  expect(usage).toMatchObject([
    { kind: 'borrowed', site: host.name, user: 'hal', attempts: 2 },
    { kind: 'home', site: home.name, user: 'hal', attempts: 1 },
  ])
  expect(usage[0].cpuHours).toBeGreaterThan(0)
  expect(parse((await cli(host, 'usage', '--csv', '--since', '1h')).stdout, { columns: true, cast: true })).toEqual([
    {
      ...{ kind: 'lent', site: home.name, user: 'hal', gpu_hours: 0, attempts: 2 },
      cpu_hours: expect.closeTo(usage[0].cpuHours, 5),
    },
  ])
  expect((await namesake.call('site.usage', {})).usage).toEqual([])
  expect((await cli(host, 'usage', '--until', '2020-01')).stdout).toBe('')

  const audit = async (site, ...flags) => JSON.parse((await cli(site, 'audit', '--json', ...flags)).stdout).entries
  const details = { jobId, command: spec.command, env: ['KEY'] }
  expect(await audit(host, '--site', home.name)).toMatchObject([{ action: 'guest.run', user: 'hal', details }])
  expect(await audit(home, '--user', 'hal')).toMatchObject([
    { action: 'job.submit', details },
    { action: 'job.delete', details: { jobId } },
    { action: 'job.submit' },
  ])
  expect(await audit(host, '--action', 'user.add')).toMatchObject([{ user: 'owner', details: { name: 'hal' } }])
  expect(JSON.stringify(await audit(host))).not.toMatch(new RegExp(`secret|${namesake.token}`))
})

test("a script waits by name only for its own user's jobs, and can be planned by any user", async () => {
  const kim = await newUser('kim')
  await kim.submit({ ...NOWHERE, name: 'align' })
  const own = await home.submit({ ...NOWHERE, name: 'align' })
  const script = federation.scratch('job.sh')
  writeFileSync(script, '#!/bin/sh\n#$ -hold_jid align\ntrue\n')
  expect((await cli(home, 'submit', '--site', 'any', script)).stderr).toContain(`those jobs are ${own.id}\n`)
  expect(await cli(home, 'plan', '--token', kim.token, '--site', 'any', script)).toMatchObject({ status: 0 })
})

test.each([
  { placement: { excludeSites: ['Site-2'] } },
  { siteCaps: { 'SITE-2': '1h' } },
  { placement: { excludeSites: ['site2'] } },
])('a limit on a site is refused if it is misspelt, and so would hold nothing back: %j', (limit) =>
  expect(home.submit({ ...NOWHERE, ...limit })).rejects.toThrow('write site-2'),
)

test("an invite that is made through the site's folder is in the audit log", async () => {
  await cli(home, 'invite', 'hq', '--admin')
  expect(await home.client.call('audit.list', { action: 'member.invite' })).toMatchObject({
    entries: [{ details: { name: 'hq', admin: true } }],
  })
})

describe('malformed bodies cause no crash, no hang and no change', () => {
  const spec = { command: ['true'], env: { A: '1' }, resources: { cpus: 1 }, sweep: { c: [1] }, placement: {} }
  const call = (method: string, params: unknown) => ({ jsonrpc: '2.0', id: 1, method, params })

  async function expectAllRefused(user: string, bodies: (jobId: string) => fc.Arbitrary<string | Uint8Array>) {
    const { token, submit } = await newUser(user)
    const jobId = await submit(NOWHERE)
    const state = async () => [
      (await home.client.call('job.list', {})).jobs.map(({ jobId, state, budgetUsd }) => [jobId, state, budgetUsd]),
      await home.client.call('user.list', {}),
      await home.client.call('audit.list', {}),
    ]
    const before = await state()
    await fc.assert(
      fc.asyncProperty(bodies(jobId), async (body) => {
        const headers = { authorization: `Bearer ${token}` }
        const response = await fetch(`${home.url}/rpc`, { method: 'POST', headers, body })
        for (const { error } of [await response.json()].flat()) {
          expect([-32700, -32600, -32601, -32602, -32002, -32005]).toContain(error?.code)
        }
      }),
      { seed: 7, numRuns: 150 },
    )
    expect(await state()).toEqual(before)
    expect(home.logRecords().filter(({ level }) => level >= 50)).toEqual([])
  }

  test('bytes, any JSON, and a call that is cut short', () => {
    const whole = JSON.stringify(call('job.submit', { spec }))
    const cut = fc.nat(whole.length - 1).map((length) => whole.slice(0, length))
    return expectAllRefused('ivy', () => fc.oneof(fc.uint8Array(), fc.json(), cut))
  })

  test('calls of every method that have one fault, alone and in batches', () =>
    expectAllRefused('jo', (jobId) => {
      // No field takes a list of lists, or an object of such.
      const fault = fc.jsonValue({ maxDepth: 2 }).chain((value) => fc.constantFrom([[value]], { x: [[value]] }))
      const specFields = Object.keys(METHODS['job.submit'].params.shape.spec.in.shape)
      const badSpec = fc.tuple(fc.constantFrom(...specFields), fault).map(([field, bad]) => ({ ...spec, [field]: bad }))
      const badCall = fc.constantFrom(...Object.keys(METHODS)).chain((method) => {
        const { shape } = METHODS[method].params
        const good = Object.entries({ jobId, spec, name: 'jo' }).filter(([field]) => field in shape)
        const field = fc.constantFrom('constructor', ...Object.keys(shape))
        return fc.tuple(field, fault).map((bad) => call(method, Object.fromEntries([...good, bad])))
      })
      const one = fc.oneof(
        badCall,
        badSpec.map((spec) => call('job.submit', { spec })),
      )
      return fc.oneof(one, fc.array(one, { minLength: 1 })).map((body) => JSON.stringify(body))
    }))
})
