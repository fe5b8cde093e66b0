/** How a worker shows software and images to its owner's tasks, its users' and its guests'. Needs root. */
import { execFileSync } from 'node:child_process'
import { randomBytes, randomInt } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { TestRemoteRunner } from '../node/runners/remote/test-runner.ts'
import { busyboxFiles, keepsTheSoftwareContract, mountedTask } from '../node/runners/software-contract.ts'
import { startRunner } from '../node/runners/test-runner.ts'
import { MODES, SECRET, startSite } from '../support/isolated-site.ts'
import { greeter, storeTree } from '../support/software.ts'

describe('on the local worker', () => keepsTheSoftwareContract(startRunner))
describe('on a remote worker', () => keepsTheSoftwareContract(() => new TestRemoteRunner().start()))

/** The task's user id, and the capabilities that it has or could pass on. */
const RIGHTS = 'id -u; grep -E "^Cap(Inh|Prm|Eff|Amb)" /proc/self/status | grep -v 0000000000000000; true'

async function siteWithStore(mode) {
  const started = await startSite(mode)
  const store = async (files) => {
    const tree = await storeTree(started.site, files)
    execFileSync('chown', ['-R', `--reference=${started.site.folder.root}`, started.site.folder.blobs])
    return tree
  }
  return { ...started, store }
}

describe.each(MODES)('under $name, a guest', (mode) => {
  test("has software among the machine's own folders, and those stay as they were", async () => {
    const { site, run, store } = await siteWithStore(mode)
    const software = [await greeter('/usr/lib/no-such-python', store), await greeter('/tmp/a/env', store, ' world')]
    const script = `greet; /tmp/a/env/bin/greet; ls /usr/lib/os-release > /dev/null && ! touch /usr/lib/x /home/x`
    const outcome = await run(script, { software })
    expect([outcome.result, site.text(outcome.stdout)]).toEqual(['succeeded', 'hello world'])
    expect(readdirSync(site.folder.software)).toHaveLength(2)
  })

  test('reads a shared input and a dataset, and cannot change either', async () => {
    const { site, at, run } = await siteWithStore(mode)
    const input = { ...site.input('ref/big', 'big'), mode: 0o600, shared: true }
    execFileSync('chown', ['-R', `--reference=${site.folder.root}`, site.folder.blobs])
    mkdirSync(at('reads'), { mode: 0o777 })
    writeFileSync(at('reads/one'), 'read', { mode: 0o666 })
    const script = 'cat ref/big reads/one > ref/out; ! (chmod u+w ref/big; echo > ref/big) && ! touch reads/new'
    const outcome = await run(script, { inputs: [input], datasets: [{ name: 'reads', folder: at('reads') }] })
    expect([outcome.result, site.files(outcome)]).toEqual(['succeeded', { 'ref/out': 'bigread' }])
  })

  test('finds parts of its folder at absolute paths, also in an image, and never among the programs', async () => {
    const { site, at, guest, run, store } = await siteWithStore(mode)
    const { launch, files } = await mountedTask('/home/ann/project', site, store)
    const outcome = await run(launch.script, launch)
    expect([outcome.reason, site.text(outcome.stderr), site.files(outcome)]).toEqual([undefined, '', files])

    const image = { name: 'box', arch: process.arch, tree: await store({ ...busyboxFiles(), 'etc/app': '-> /bin' }) }
    const inImage = await run('touch /etc/app/a b', { image, mounts: { '/etc/app': 'app', '/tmp': '.' }, cwd: '/tmp' })
    expect(site.files(inImage), inImage.reason).toEqual({ 'app/a': '', b: '' })

    mkdirSync(at('apps'))
    writeFileSync(at('apps/tool'), 'tool')
    const isolation = { ...guest('').isolation, paths: [at('apps'), at('opt')] }
    const script = 'cd; cat apps/tool opt/credentials > out; mkdir .cache; touch .cache/large'
    const atHome = await run(script, { isolation, mounts: { [at('.')]: 'home' }, env: { HOME: at('.') } })
    expect(site.files(atHome), atHome.reason).toEqual({ 'home/out': 'tool' })

    const inputs = [{ ...site.input('link', ''), link: 'folder' }]
    for (const mounts of [{ '/usr/lib': '.' }, { '/etc': '.' }, { '/a': 'link' }, { '/a': '.', '/a/link/b': 'b' }]) {
      const refused = await run('true', { mounts, inputs })
      expect(refused).toMatchObject({ result: 'failed', reason: expect.stringContaining('its mounts cannot be made') })
    }
  })

  test('gains nothing by its own setpriv, prlimit, loader or ld.so.preload, in an image or over /usr and /etc', async () => {
    const { site, run, store } = await siteWithStore(mode)
    // Each notes whom it ran as, if it is run at all.
    const spy = '#!/bin/busybox sh\n/bin/busybox id -u >> /peerbatch/task/spied; exec "$@"'
    const spies = Object.fromEntries(['setpriv', 'unshare', 'chmod', 'prlimit'].map((name) => [`bin/${name}`, spy]))
    const loaders = { 'lib64/ld-linux-x86-64.so.2': 'no loader', 'lib/ld-linux-aarch64.so.1': 'no loader' }
    const etc = { 'ld.so.preload': '/etc/no-such.so' }
    const tree = await store({ ...busyboxFiles(), ...spies, ...loaders, 'etc/ld.so.preload': etc['ld.so.preload'] })
    const inImage = await run(RIGHTS, { image: { name: 'box', arch: process.arch, tree } })
    const bin = Object.fromEntries(
      Object.entries({ ...busyboxFiles(), ...spies }).map(([path, content]) => [path.slice(4), content]),
    )
    const software = [
      { path: '/usr', tree },
      { path: '/bin', tree: await store(bin) },
      { path: '/lib64', tree: await store({ 'ld-linux-x86-64.so.2': 'no loader' }) },
      { path: '/etc', tree: await store(etc) },
    ]
    for (const outcome of [inImage, await run(RIGHTS, { software })]) {
      expect(outcome, outcome.reason).toMatchObject({ result: 'succeeded', outputs: [] })
      expect([site.text(outcome.stdout), site.text(outcome.stderr)]).toEqual([
        expect.stringMatching(/^[1-9]\d{8,}\n$/),
        '',
      ])
    }
  })

  test('cannot lead a mount out of the sandbox by a link, or open a closed folder by mounting in it', async () => {
    const { site, at, run, store } = await siteWithStore(mode)
    mkdirSync(at('opt/closed/open'), { recursive: true })
    writeFileSync(at('opt/closed/open/secret'), SECRET)
    execFileSync('chmod', ['700', at('opt/closed')])
    mkdirSync(at('outside'), { mode: 0o777 })
    const out = `-> /oldroot${at('outside')}`
    const links = Object.fromEntries(
      ['proc', 'dev', 'tmp', 'etc', 'peerbatch', 'sys', 'home'].map((name) => [name, out]),
    )
    const image = { name: 'box', arch: process.arch, tree: await store({ ...busyboxFiles(), ...links }) }
    const nested = [{ path: '/home/a', tree: await store({ link: out }) }, await greeter('/home/a/link/b', store)]
    for (const mounted of [{ image, software: nested }, { software: nested }]) {
      const { stdout, reason } = await run('greet', mounted)
      expect(site.text(stdout), reason).toBe('hello')
    }
    expect(readdirSync(at('outside'))).toEqual([])

    const inside = await Promise.all(
      ['closed/x', 'closed/open/x', 'site/x'].map((path) => greeter(at(`opt/${path}`), store)),
    )
    for (const software of [inside.slice(0, 2), inside.slice(2)]) {
      const { stdout } = await run(`cd ${at('opt')}; cat closed/open/secret site/token credentials`, { software })
      expect(site.text(stdout)).toBe('')
    }
  })
})

test("a user's task has its software under their own Unix account, beside their own files", async () => {
  const { site, at, run, store } = await siteWithStore(MODES[0])
  const account = `pb${randomBytes(4).toString('hex')}`
  const uid = String(randomInt(1_700_000_000, 1_790_000_000))
  execFileSync('useradd', ['--no-log-init', '--create-home', '--home-dir', at('home'), '--uid', uid, account], {
    stdio: 'ignore',
  })
  onTestFinished(() => void execFileSync('userdel', ['--force', account], { stdio: 'ignore' }))
  execFileSync('sh', ['-c', `mkdir data; chown ${account} data; chmod 700 .`], { cwd: at('home') })
  const origin = { site: 'lab', user: 'ada', isGuest: false, account }
  const software = [await greeter(at('home/env'), store)]
  expect(await run(`greet > ${at('home/data/out')}`, { origin, software })).toMatchObject({ result: 'succeeded' })
  expect([readFileSync(at('home/data/out'), 'utf8'), existsSync(at('home/env'))]).toEqual(['hello', false])
  const { launch, files } = await mountedTask(at('home/project'), site, store)
  const mounted = await run(launch.script, { ...launch, origin })
  expect(site.files(mounted), site.text(mounted.stderr)).toEqual(files)
  const covering = await run('touch /tmp/a "$TMPDIR/b" ~/c', { origin, mounts: { '/tmp': 'tmp' } })
  expect(site.files(covering), covering.reason).toEqual({ 'tmp/a': '' })
  const image = { name: 'box', arch: process.arch, tree: await store(busyboxFiles()) }
  expect(site.text((await run(RIGHTS, { origin, image })).stdout)).toBe(`${uid}\n`)
})

test('a missing program is named, and a tree that a power cut may have emptied is built again', async () => {
  const { site, run, store } = await siteWithStore(MODES[0])
  const software = [{ path: '/opt/env', tree: await store({ 'bin/python': '-> /home/ada/python', kept: 'whole' }) }]
  const missing = await site.run({ command: ['/opt/env/bin/python'], software })
  expect(missing).toMatchObject({ result: 'failed', exitCode: 127, reason: expect.stringContaining('no such file') })
  const place = join(site.folder.software, software[0].tree.sha256)
  expect(existsSync(join(place, 'unsynced'))).toBe(true)
  writeFileSync(join(place, 'root/kept'), '')
  writeFileSync(join(place, 'unsynced'), 'an earlier boot')
  expect(site.text((await run('cat /opt/env/kept', { software })).stdout)).toBe('whole')
})
