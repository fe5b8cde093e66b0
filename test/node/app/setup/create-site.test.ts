import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { run as init } from '../../../../node/app/cli/actions/init.ts'
import { run as invite } from '../../../../node/app/cli/actions/invite.ts'
import { freePort } from '../../../../node/app/setup/free-port.ts'
import { advertisedAddresses, listenAddresses } from '../../../../node/base/addresses.ts'
import { InputError } from '../../../../node/base/errors.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { readRunnableConfig, readSiteConfig } from '../../../../node/documents/site-file.ts'
import { SiteConfig } from '../../../../protocols/site-config.ts'
import { makeSite, scratch } from '../../net/overlay/sites.ts'

const listen = '127.0.0.1:0'

async function printed(command: () => Promise<void>) {
  const spies = [process.stdout, process.stderr].map((stream) => vi.spyOn(stream, 'write').mockReturnValue(true))
  try {
    await command()
    const [stdout = '', stderr = ''] = spies.map((spy) => spy.mock.calls.map(([text]) => text).join(''))
    return { stdout, stderr }
  } finally {
    vi.restoreAllMocks()
  }
}

test('a new site is private, lends nothing, and keeps a name that looks like a number', async () => {
  const { folder, config } = await makeSite('007')
  const modes = readdirSync(folder.root).map((name) => [name, statSync(join(folder.root, name)).mode & 0o777])
  expect(modes).toEqual(['membership.json', 'site.key', 'site.yaml', 'token'].map((name) => [name, 0o600]))
  expect(statSync(folder.root).mode & 0o777).toBe(0o700)
  expect(readFileSync(folder.token, 'utf8')).toMatch(/^[0-9a-f]{64}\n$/)
  expect(readSiteConfig(folder)).toEqual(config)
  expect(config).toMatchObject({ name: '007', guests: { sites: 'none' } })
  expect(config.isolation.kind).toBeUndefined()
})

test('the choices reach site.yaml', async () => {
  const { folder } = await makeSite('lab', { lend: 3, isolation: 'none', cpus: 4, scheduling: { lostAfter: '10s' } })
  expect(readSiteConfig(folder)).toMatchObject({
    guests: { sites: 'all', maxCpus: 3 },
    isolation: { kind: 'none' },
    runners: [{ kind: 'local', cpus: 4 }],
    scheduling: { lostAfter: 10, rescheduleEvery: 15 },
  })
})

test('site.yaml shows every key, and each example is valid once uncommented', async () => {
  const { folder } = await makeSite('lab')
  const text = readFileSync(folder.config, 'utf8').replace(/^( *)# ( *[a-z]\w*:)/gm, '$1$2')
  writeFileSync(folder.config, text)
  expect(readSiteConfig(folder).storage.quota).toBe(100 * 2 ** 30)
  for (const key of Object.keys(SiteConfig.shape)) expect(text).toMatch(new RegExp(`^${key}:`, 'm'))
})

test('a missing site and port 0 in site.yaml are explained', async () => {
  expect(() => readSiteConfig(siteFolder(scratch()))).toThrow(/peerbatch init/)
  const { folder } = await makeSite('lab')
  writeFileSync(folder.config, 'name: lab\nlisten: 127.0.0.1:0\nrpc: { listen: "127.0.0.1:4711" }')
  expect(() => readSiteConfig(folder)).toThrow(/site.yaml:2.*cannot be 0/s)
})

test.each([
  ['cloud: { region: us-east-1 }', /site.yaml:4:1: cloud: instances need a port/],
  ['runners:\n- kind: slurm\n  pilots: { max: 1 }', /site.yaml:6:3: runners\[0\].pilots: pilots need a port/],
  ['workers:\n  listen: 0.0.0.0:4711', /site.yaml:5:3: workers.listen: .* has this port/],
])('a node does not start with %j, and names the line', (more, message) => {
  const folder = siteFolder(scratch())
  writeFileSync(folder.config, `name: lab\nlisten: 0.0.0.0:4710\nrpc: { listen: "127.0.0.1:4711" }\n${more}`)
  expect(() => readRunnableConfig(folder)).toThrow(message)
})

test('a port is given to one site, and not while it is in use', async () => {
  const [preferred, busy, owner] = [await freePort(), await freePort(), scratch()]
  expect(await freePort('127.0.0.1', { preferred, owner })).toBe(preferred)
  expect(await freePort('127.0.0.1', { preferred, owner: scratch() })).not.toBe(preferred)

  const holder = createServer()
  onTestFinished(() => void holder.close())
  await new Promise<void>((resolve) => holder.listen(busy, '127.0.0.1', resolve))
  expect(await freePort('127.0.0.1', { preferred: busy })).not.toBe(busy)
  expect((await makeSite('lab')).config.rpc.listen.port).not.toBe(4711)
})

test('peers are told addresses that they can dial', () => {
  const config = (extra: object) => SiteConfig.parse({ name: 'lab', rpc: { listen }, listen: '[::]:4710', ...extra })
  expect(listenAddresses(config({}))).toEqual(['/ip6/::/tcp/4710', '/ip4/0.0.0.0/tcp/4710'])
  expect(advertisedAddresses(config({})).at(-1)).toBe('/ip4/127.0.0.1/tcp/4710')
  expect(advertisedAddresses(config({ announce: ['lab.example.org:1', '[2001:db8::1]:2'] }))).toEqual([
    '/dns/lab.example.org/tcp/1',
    '/ip6/2001:db8::1/tcp/2',
  ])
})

test("a site, or someone's files, are never overwritten", async () => {
  const { folder } = await makeSite('lab')
  const key = readFileSync(folder.key, 'utf8')
  await expect(makeSite('other', { dir: folder.root })).rejects.toThrow(/already holds a site/)
  expect(readFileSync(folder.key, 'utf8')).toBe(key)

  const dir = scratch()
  chmodSync(dir, 0o755)
  writeFileSync(join(dir, 'notes'), '')
  await expect(makeSite('lab', { dir })).rejects.toThrow(/a folder of its own/)
  await expect(makeSite('lab', { dir: join(dir, 'notes') })).rejects.toThrow(/cannot make a site/)
  writeFileSync(join(dir, 'token'), '')
  await expect(makeSite('lab', { dir })).rejects.toThrow(/already holds token/)
  expect([readdirSync(dir), statSync(dir).mode & 0o777]).toEqual([['notes', 'token'], 0o755])
})

test.for([
  [{ name: 'my lab' }, /letters, digits/],
  [{ name: 'any' }, /cannot name a site/],
  [{ runner: 'pbs' }, /expected local, slurm, gridengine, htcondor or auto/],
  [{ lend: 'half' }, /--lend/],
  [{ lend: '0' }, /--lend/],
  [{ listen: '4710' }, /--listen.*HOST:PORT/],
  [{ listen: '127.0.0.1:5000', rpc: '127.0.0.1:5000' }, /different ports/],
  [{ join: '' }, /not an invite/],
  [{ join: 'pb2.abc' }, /upgrade/],
] as const)('init refuses %j and leaves nothing', async ([options, message]) => {
  const parent = scratch()
  const failure = init({ dir: join(parent, 'lab'), name: 'lab', listen, ...options })
  await expect(failure).rejects.toThrow(message)
  await expect(failure).rejects.toThrow(InputError)
  expect(readdirSync(parent)).toEqual([])
})

test('init and invite print results on standard output, and warnings apart', async () => {
  const dir = join(scratch(), 'lab')
  const founded = await printed(() => init({ dir, name: 'lab', listen, lend: 'all', isolation: 'none' }))
  expect(founded.stderr).toMatch(/run under this account/)

  const invited = await printed(() => invite('hpc', { dir }))
  expect(invited.stdout).toMatch(/^pb1\S+\n$/)
  expect(invited.stderr).toMatch(/must be on this machine/)

  const joined = await printed(() =>
    init({ dir: join(scratch(), 'hpc'), name: 'hpc', join: invited.stdout, outboundOnly: true, json: true }),
  )
  expect(JSON.parse(joined.stdout)).toMatchObject({ name: 'hpc', standing: 'pending', listen: 'none' })
  expect(joined.stderr).toMatch(/cannot be reached.*invite is kept/s)
})
