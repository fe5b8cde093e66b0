import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { siteFolder } from '../../node/base/site-folder.ts'
import { identify } from '../../node/execution/processes/process-table.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { launch } from '../support/processes.ts'
import { PEERBATCH, peerbatch, startTestnet } from '../support/testnet.ts'

test('with the founder gone, a second admin admits one site and revokes another', async () => {
  const testnet = await startTestnet({ cpus: [1, 1] })
  onTestFinished(() => testnet.down())
  const [founder, rogue] = testnet.sites.map((site) => site.dir)
  const cli = async (dir, ...args) => {
    const { code, stdout, stderr } = await peerbatch(['--dir', dir, ...args])
    expect(code, stderr).toBe(0)
    return stdout.trim()
  }
  async function admit(admin, name, ...flags) {
    const folder = siteFolder(join(testnet.dir, name))
    const invite = await cli(admin, 'invite', name, ...flags)
    await cli(folder.root, 'init', '--name', name, '--join', invite, '--listen', '127.0.0.1:0')
    const lending = { isolation: 'none', guests: { sites: 'all' } }
    writeFileSync(folder.config, stringify({ ...parse(readFileSync(folder.config, 'utf8')), ...lending }))
    const node = launch([process.execPath, PEERBATCH, 'start', '--dir', folder.root])
    onTestFinished(() => node.end().then(() => endLocalWorker(folder)))
    await node.says('the node is ready')
    return folder.root
  }
  /** Resolves with the process id of a task that runs for ever at `site`, and succeeds anywhere else. */
  async function occupy(home, site, ...flags) {
    const file = join(testnet.dir, `${site}.pid`)
    const script = `[ $PEERBATCH_SITE != ${site} ] || { echo $$ > ${file}.new; mv ${file}.new ${file}; exec sleep 600; }`
    const job = await cli(home, 'submit', ...flags, '--', 'sh', '-c', script)
    await expect.poll(() => existsSync(file)).toBe(true)
    return { job, pid: Number(readFileSync(file, 'utf8')) }
  }

  const hq = await admit(founder, 'hq', '--admin')
  await expect.poll(() => cli(hq, 'peers')).toMatch(/^site-2 +yes/m)
  await testnet.kill(0)
  const [ours, guest] = await Promise.all([
    occupy(hq, 'site-2', '--site', 'site-2', '--site', 'new'),
    occupy(rogue, 'hq', '--site', 'hq'),
  ])

  const newcomer = await admit(hq, 'new')
  expect(await peerbatch(['--dir', newcomer, 'revoke', 'site-2'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not an admin'),
  })
  expect(await cli(hq, 'revoke', 'site-2')).toBe('site-2 is revoked.')

  await cli(hq, 'wait', ours.job)
  expect(await cli(hq, 'tasks', ours.job)).toMatch(/succeeded +new/)
  await expect.poll(() => [identify(guest.pid), identify(ours.pid)]).toEqual([undefined, undefined])
  expect(await cli(newcomer, 'members')).toMatch(/^hq +admin +member.*^new +site +member +hq.*^site-2 +site +revoked/ms)

  await cli(newcomer, 'leave')
  expect(await cli(hq, 'members')).toMatch(/^new +site +left/m)
})
