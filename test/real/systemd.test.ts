/** No test runs a service manager: systemd checks the units, and the test does what they tell it to. */
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { peerbatch } from '../support/testnet.ts'

const dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
const folder = siteFolder(join(dir, '100% $my "lab"'))

beforeAll(() => peerbatch(['init', '--dir', folder.root, '--name', 'lab', '--listen', '127.0.0.1:0']))
afterAll(async () => {
  await endLocalWorker(folder)
  await removeTree(dir)
})

const unitFor = async (...flags: string[]) => (await peerbatch(['systemd', '--dir', folder.root, ...flags])).stdout

test.each([
  ['the shipped unit', async () => readFileSync(new URL('../../systemd/peerbatch.service', import.meta.url), 'utf8')],
  ["a site's unit", () => unitFor()],
  ["a user's unit", () => unitFor('--user')],
])('systemd finds no fault in %s', async (_, unit) => {
  const file = join(dir, 'peerbatch.service')
  writeFileSync(file, await unit())
  const { status, stderr, error } = spawnSync('systemd-analyze', ['verify', '--man=no', file], { encoding: 'utf8' })
  // It also speaks of the machine's own units.
  const faults = stderr?.split('\n').filter((line) => line.includes('peerbatch'))
  expect({ status, faults, error }).toEqual({ status: 0, faults: [] })
})

test('a task survives a restart as the unit describes it', async () => {
  const unit = await unitFor()
  const setting = (key: string) => new RegExp(`^${key}=(.*)`, 'm').exec(unit)[1]
  const wordsOf = (key: string) =>
    setting(key)
      .match(/"(\\.|[^"])*"|\S+/g)
      .map((word) => (word.startsWith('"') ? JSON.parse(word) : word).replace(/([%$])\1/g, '$1'))
  expect(setting('KillMode')).toBe('process')

  const start = async () => {
    const [program, ...args] = wordsOf('ExecStart')
    const env = Object.fromEntries(wordsOf('Environment').map((word) => word.split(/=(.*)/)))
    const node = spawn(program, args, { cwd: '/', env, stdio: 'ignore' })
    const exited = once(node, 'exit')
    const stop = () => {
      node.kill('SIGTERM')
      return exited
    }
    onTestFinished(async () => void (await stop()))
    await expect.poll(() => existsSync(folder.endpoint)).toBe(true)
    return { stop, client: Client.fromFolder(folder.root) }
  }

  const first = await start()
  const script = `echo started >> '${dir}/starts'; until [ -e '${dir}/gate' ]; do sleep 0.05; done`
  const { jobId } = await first.client.call('job.submit', { spec: { script } })
  await expect.poll(() => existsSync(join(dir, 'starts'))).toBe(true)
  expect(await first.stop()).toEqual([0, null])

  const second = await start()
  writeFileSync(join(dir, 'gate'), '')
  expect(await second.client.call('job.wait', { jobId })).toMatchObject({ state: 'succeeded' })
  expect(readFileSync(join(dir, 'starts'), 'utf8')).toBe('started\n')
})
