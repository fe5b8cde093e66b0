import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { siteFolder } from '../../node/base/site-folder.ts'
import { identify } from '../../node/execution/processes/process-table.ts'
import { runningWorker } from '../../node/runners/local/worker-process.ts'
import { scratchFolder } from '../node/runners/test-runner.ts'
import { PEERBATCH, peerbatch, startTestnet } from '../support/testnet.ts'

const listed = (dir: string) => JSON.parse(readFileSync(join(dir, 'testnet.json'), 'utf8')).sites
const living = (pids: (number | undefined)[]) => pids.filter((pid) => identify(pid ?? expect.unreachable()))

test('sites stop and come back, and down leaves no node, worker or task', async () => {
  const testnet = await startTestnet({ cpus: [1, 1] })
  onTestFinished(() => testnet.down())
  const { dir, sites } = testnet
  expect((await sites[1].client.call('peer.list', {})).peers).toMatchObject([{ name: 'site-1', connected: true }])
  expect(await peerbatch(['testnet', 'up', '--detach', '--dir', dir])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('testnet down'),
  })

  const pidFile = join(dir, 'task.pid')
  const spec = { script: `echo $$ > ${pidFile}; exec sleep 600`, placement: { sites: ['site-2'] } }
  await sites[1].client.call('job.submit', { spec })
  const readPid = () => Number(readFileSync(pidFile, 'utf8'))
  await expect.poll(readPid).toBeGreaterThan(0)
  const taskPid = readPid()

  const before = sites[1].pid
  await testnet.stop(1)
  expect(living([before, taskPid])).toEqual([taskPid])
  await testnet.start(1)
  expect(await sites[1].client.call('site.status', {})).toMatchObject({ name: 'site-2' })
  expect(listed(dir)).toEqual(sites.map(({ client, ...site }) => site))

  const workers = sites.map((site) => runningWorker(siteFolder(site.dir))?.pid)
  await testnet.kill(1)
  await testnet.down()
  expect(living([...sites.map((site) => site.pid), ...workers, taskPid])).toEqual([])
})

test('in the foreground it ends on Ctrl-C or on down, and can come up again', async () => {
  const dir = scratchFolder()
  onTestFinished(async () => void (await peerbatch(['testnet', 'down', '--dir', dir])))
  for (const ending of ['Ctrl-C', 'down']) {
    const up = spawn(process.execPath, [PEERBATCH, 'testnet', '--sites', '1', '--dir', dir, '--json'])
    const exit = once(up, 'exit')
    const [site] = JSON.parse(await once(up.stdout, 'data').then(String)).sites
    expect(living([site.pid])).toEqual([site.pid])
    if (ending === 'Ctrl-C') up.kill('SIGINT')
    else await peerbatch(['testnet', 'down', '--dir', dir])
    expect([await exit, living([site.pid])]).toEqual([[0, null], []])
  }
})

test('up carries on with the jobs of a stopped testnet, unless it is told to start afresh', async () => {
  const dir = scratchFolder()
  const testnet = (words) => peerbatch(['testnet', ...words.split(' '), '--dir', dir])
  const cli = (...args) => peerbatch(args, { cwd: dir, env: { PEERBATCH_DIR: join(dir, 'site-1') } })
  onTestFinished(async () => void (await testnet('down')))
  await testnet('up --cpus 1,3 --detach')
  const jobId = (await cli('submit', '--wait', '--', 'echo', '42')).stdout.trim()
  await testnet('down')
  expect(await testnet('up --sites 1 --detach')).toMatchObject({ code: 2, stderr: expect.stringContaining('--fresh') })
  expect((await testnet('up --detach')).stdout).toMatch(/site-1 +1 .*\nsite-2 +3 .*\n$/)
  await testnet('down')
  expect((await testnet('up --cpus 2,3,1 --detach')).stdout).toMatch(/site-1 +2 .*\nsite-2 +3 .*\nsite-3 +1 /)
  expect((await cli('logs', jobId)).stdout).toBe('42\n')
  await testnet('down')
  await testnet('up --sites 1 --fresh --detach')
  expect((await cli('logs', jobId)).stderr).toContain('has no job')
})

test('a mistake is refused with its fix, and a folder that is not ours is left alone', async () => {
  const dir = scratchFolder()
  mkdirSync(join(dir, 'site-2'))
  writeFileSync(join(dir, 'site-2', 'thesis'), '')
  const mistakes = [
    ['up --sites 2 --cpus 1,4,4', 'make them agree'],
    ['up --lost-after 10', 'give a unit'],
    ['up', 'move it away'],
    ['stop site-1', 'there is no testnet'],
  ]
  for (const [words, fix] of mistakes) {
    const ran = await peerbatch(['testnet', ...words.split(' '), '--dir', dir])
    expect(ran).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(fix) })
  }
  expect([existsSync(join(dir, 'site-2', 'thesis')), existsSync(join(dir, 'site-1'))]).toEqual([true, false])
})

test('the demo computes a tour and cleans up', async () => {
  const dir = scratchFolder()
  const demo = spawn(process.execPath, [fileURLToPath(new URL('../../dist/testnet/demo.js', import.meta.url))], {
    env: { ...process.env, TMPDIR: dir },
    stdio: ['ignore', 'pipe', 'ignore'],
  })
  onTestFinished(() => void demo.kill())
  const [chunks, [code]] = await Promise.all([demo.stdout.toArray(), once(demo, 'close')])
  expect([code, chunks.join('')]).toEqual([0, expect.stringMatching(/site-\d.*41 European capitals.* 19094 km/s)])
  expect(readdirSync(dir).filter((name) => name.startsWith('peerbatch-demo'))).toEqual([])
})
