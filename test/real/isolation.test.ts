/** What a task of anyone but the owner can reach, and what it may use, under each kind of isolation. Needs root. */
import { execFileSync } from 'node:child_process'
import { randomBytes, randomInt } from 'node:crypto'
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { siteFolder } from '../../node/base/site-folder.ts'
import { probeIsolation } from '../../node/execution/probe/probe.ts'
import { readJournal } from '../../node/execution/worker/journal.ts'
import { attemptFolder } from '../../node/execution/worker/layout.ts'
import { IsolationConfig } from '../../protocols/isolation.ts'
import { scratchFolder } from '../node/runners/test-runner.ts'
import { MODES, SECRET, sleepers, startSite } from '../support/isolated-site.ts'

describe.each(MODES)('under $name, a guest', (mode) => {
  test('has its inputs, variables and logs, and its outputs come home', async () => {
    const { site, at, run } = await startSite(mode)
    const inputs = [site.input('data/in', 'input'), site.input('a=b', '#!/bin/sh\necho "$1"', true)]
    const env = { ODD: `"$(exit 1)'\n`, LD_PRELOAD: '' }
    const outcome = await run(
      `set -e; cat data/in ${at('opt/public')} > data/out; printf %s "$ODD" > odd
      touch "$HOME/h" "$TMPDIR/t"; id -u > /dev/stdout; echo complaint > /dev/stderr`,
      { inputs, env },
    )
    expect(outcome.result).toBe('succeeded')
    expect(site.files(outcome)).toEqual({ 'data/out': 'inputpublic', odd: env.ODD })
    expect(Number(site.text(outcome.stdout))).toBeGreaterThan(0)
    expect(site.text(outcome.stderr)).toBe('complaint\n')

    expect(site.text((await run(undefined, { command: ['./a=b', 'x'], inputs })).stdout)).toBe('x\n')
    const names = site.text((await run(undefined, { command: ['env'] })).stdout).match(/^\w+/gm)
    expect(names.sort()).toEqual(['CUDA_VISIBLE_DEVICES', 'HOME', 'OUT', 'PATH', 'TMPDIR', 'USER'])
    expect(await run(undefined, { command: ['./absent'] })).toMatchObject({ result: 'failed', exitCode: 127 })
    expect((await run('kill -SEGV $$')).reason).toContain('signal SIGSEGV')
    expect((await run('pwd', { workdir: site.folder.root })).reason).toContain('it is isolated here')
    expect(readdirSync(at('scratch'))).toEqual([])
  })

  test("cannot read the site's secrets or another attempt, nor change a cached input", async () => {
    const { site, at, run, neighbour } = await startSite(mode)
    const input = site.input('in', 'cached')
    const other = await neighbour('echo "$MINE" > mine; chmod -R a+rwx . ..', { env: { MINE: SECRET } })
    const { isolated: area } = attemptFolder(site.folder, other.attempt)
    const areas = [area, ...readdirSync(at('scratch')).map((name) => at(`scratch/${name}`))]
    const { pid } = sleepers(other.seconds)[0]
    const blob = join(
      site.folder.blobs,
      execFileSync('find', ['.', '-type', 'f'], { cwd: site.folder.blobs }).toString().trim(),
    )
    const files = [site.folder.key, site.folder.token, at('opt/credentials'), blob, `/proc/${pid}/environ`]
    files.push(`/proc/${pid}/cwd/mine`, ...areas.map((dir) => `${dir}/task/mine`))

    const outcome = await run(
      `for file in ${files.join(' ')}; do cat $file; done
      [ ! -e ${site.folder.root}/worker ] || echo socket
      kill -0 ${pid} && echo signalled
      chmod u+w ${blob}; echo changed > ${blob}; echo changed > in`,
      { inputs: [input] },
    )
    expect(site.text(outcome.stdout)).toBe('')
    expect(site.files(outcome)).toEqual({ in: 'changed\n' })
    expect(String(site.blob(input.sha256))).toBe('cached')
    expect(site.files(await other.finish())).toEqual({ mine: `${SECRET}\n`, result: 'done\n' })
  })

  test('brings no outside file home through a link', async () => {
    const { site, at, run } = await startSite(mode)
    // Anyone may make a hard link to a file that they can write.
    writeFileSync(at('opt/open'), SECRET)
    chmodSync(at('opt/open'), 0o666)
    const linked = await run(`ln -s ${site.folder.key} soft; ln -s ${site.folder.root} folder
      ln ${site.folder.key} hard; ln ${at('opt/open')} open; echo own > own`)
    expect(site.files(linked)).toEqual({ own: 'own\n' })
    const swapped = await run(`here=$PWD; cd ..; mv "$here" moved && ln -s ${site.folder.root} "$here"; true`)
    expect(site.files(swapped)).toEqual({})
    expect(readFileSync(site.folder.key, 'utf8')).toBe(SECRET)
  })

  test('ends with the limit that it broke, and its neighbour carries on', async () => {
    const { site, run, neighbour } = await startSite(mode, { maxProcesses: 30, memoryPerCpu: '64M' })
    const other = await neighbour()
    const hog = (mebibytes) => `head -c ${mebibytes}M /dev/zero | tail -c ${mebibytes}M | sleep 600`
    const outcomes = await Promise.all([
      run(hog(100), { resources: { memoryMiB: 32 } }),
      run(`${hog(40)} & ${hog(40)}`),
      run('bash -c "for n in {1..100}; do sleep 600 & done; wait"'),
      run('head -c 50M /dev/zero > big', { resources: { diskMiB: 4 } }),
      run('for n in 1 2 3; do head -c 2M /dev/zero > "$TMPDIR/$n"; done; chmod 0 "$TMPDIR"; sleep 600', {
        resources: { diskMiB: 4 },
      }),
      run('exec 5> a 6> b; rm a b; head -c 3M /dev/zero >&5; head -c 3M /dev/zero >&6; sleep 600', {
        resources: { diskMiB: 4 },
      }),
    ])
    expect(outcomes.map(({ result, reason }) => `${result}: ${reason}`)).toEqual([
      'failed: memory limit of 32 MiB reached',
      'failed: memory limit of 64 MiB reached',
      'failed: process limit of 30 reached',
      ...Array(3).fill('failed: disk limit of 4 MiB reached'),
    ])
    // What it has read or written is the kernel's to drop, and no part of its memory.
    expect((await run('head -c 100M /dev/zero > big; cat big > /dev/null; sleep 0.5; rm big')).result).toBe('succeeded')
    expect(site.files(await other.finish())).toEqual({ result: 'done\n' })
  })

  test('is warned before it is ended, and what it then saves comes home', async () => {
    const { site, neighbour } = await startSite(mode)
    const { attempt } = await neighbour(`trap 'echo saved > checkpoint; exit' TERM`)
    site.runner.send([{ type: 'kill', attempt }])
    const outcome = await site.ended(attempt)
    expect([outcome.result, site.files(outcome)]).toEqual(['cancelled', { checkpoint: 'saved\n' }])
  })

  test('leaves nothing behind, though it hides a process and its worker is killed', async () => {
    const { site, at, neighbour } = await startSite(mode)
    const hidden = `601.${randomInt(1e9)}`
    const { attempt, seconds } = await neighbour(`(setsid prlimit --locks=5 sleep ${hidden} &)`)
    await expect.poll(() => sleepers(hidden)).toHaveLength(1)
    const folder = attemptFolder(site.folder, attempt)
    const { cgroup = {} } = readJournal(folder)
    site.signalWorker('SIGKILL')
    expect((await site.ended(attempt)).reason).toBe('the worker died while the task ran')
    expect([...sleepers(hidden), ...sleepers(seconds)]).toEqual([])
    expect([folder.isolated, ...Object.values(cgroup)].filter(existsSync)).toEqual([])
    expect(readdirSync(at('scratch'))).toEqual([])
  })
})

test.each(MODES.slice(0, 2))('under $name, a guest has the network only where the site says so', async (mode) => {
  const server = createServer((socket) => socket.end('reached\n')).listen(0, '127.0.0.1')
  onTestFinished(() => void server.close())
  const { site, guest } = await startSite(mode)
  const launch = guest(`#!/bin/bash\nwhoami; cat < /dev/tcp/127.0.0.1/${server.address().port}`)
  expect(site.text((await site.run(launch)).stdout)).toBe('guest\n')
  const connected = { ...launch, isolation: { ...launch.isolation, network: true } }
  expect(site.text((await site.run(connected)).stdout)).toBe('guest\nreached\n')
})

test('credentials that every account can read rule out isolation by account, but not a sandbox', async () => {
  const dir = scratchFolder()
  chmodSync(dir, 0o755)
  const [folder, credentials] = [siteFolder(join(dir, 'site')), join(dir, 'credentials')]
  mkdirSync(folder.root, { mode: 0o700 })
  writeFileSync(credentials, SECRET, { mode: 0o644 })
  vi.stubEnv('AWS_SHARED_CREDENTIALS_FILE', credentials)
  onTestFinished(() => void vi.unstubAllEnvs())
  const trouble = async (kind) => (await probeIsolation(IsolationConfig.parse({ kind, paths: [dir] }), folder)).trouble
  expect(await trouble('bubblewrap')).toBeUndefined()
  expect(await trouble('account')).toBe(`account: others can read ${credentials}: chmod 600 it`)
  chmodSync(credentials, 0o600)
  expect(await trouble('account')).toBeUndefined()
})

test("a user's task runs as their Unix account, in a workdir that the account can enter", async () => {
  const account = `pb${randomBytes(4).toString('hex')}`
  const { site, at, run } = await startSite(MODES[0])
  const uid = String(randomInt(1_700_000_000, 1_800_000_000))
  execFileSync('useradd', ['--no-log-init', '--create-home', '--home-dir', at('home'), '--uid', uid, account], {
    stdio: 'pipe',
  })
  onTestFinished(() => void execFileSync('userdel', ['--force', account], { stdio: 'ignore' }))
  const origin = { site: 'lab', user: 'ada', isGuest: false, account }

  const staged = await run(`whoami > who; cat ${site.folder.key} >> who; true`, { origin })
  expect(site.files(staged)).toEqual({ who: `${account}\n` })
  await run('echo "$USER $HOME" > who', { origin, workdir: at('home') })
  expect(readFileSync(at('home/who'), 'utf8')).toBe(`${account} ${at('home')}\n`)

  mkdirSync(join(site.folder.root, 'open'), { mode: 0o755 })
  expect(await run('true', { origin, workdir: join(site.folder.root, 'open') })).toMatchObject({ exitCode: 126 })
  expect((await run('true', { origin: { ...origin, account: 'root' } })).reason).toContain('is root')
  expect(site.text((await run('whoami', { origin: { ...origin, isGuest: true } })).stdout)).toBe('guest\n')
})
