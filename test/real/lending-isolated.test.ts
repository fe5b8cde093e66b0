/** Isolation as a site's owner meets it: by the command line, between two real sites and a remote worker. */
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { freePort } from '../../node/app/setup/free-port.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { scratchFolder } from '../node/runners/test-runner.ts'
import { launch } from '../support/processes.ts'
import { PEERBATCH, peerbatch } from '../support/testnet.ts'

test('a site lends only what it can isolate, on its own machine and on its workers', async () => {
  const dir = scratchFolder()
  const at = (name) => join(dir, name)
  mkdirSync(at('broken'))
  for (const program of ['bwrap', 'setpriv']) {
    writeFileSync(at(`broken/${program}`), '#!/bin/sh\necho not permitted >&2; exit 1\n', { mode: 0o755 })
  }
  const broken = { PATH: `${at('broken')}:${process.env.PATH}` }
  const cli = (site, args, env = {}) => peerbatch(args, { cwd: dir, env: { PEERBATCH_DIR: at(site), ...env } })
  const init = (name, args, env = {}) => cli(name, ['init', '--name', name, '--listen', '127.0.0.1:0', ...args], env)
  async function start(name, args, env, greeting) {
    // As a careless start script might, this leaves a secret open.
    const starter = ['bash', '-c', `exec "$@" 200< ${at('home/token')}`, 'starter']
    const started = launch([...starter, process.execPath, PEERBATCH, ...args, '--dir', at(name)], {
      ...process.env,
      ...env,
    })
    onTestFinished(() => started.end().then(() => endLocalWorker(siteFolder(at(name)))))
    await started.says(greeting)
    return started
  }
  const startNode = (name, env = {}) => start(name, ['start'], env, 'the node is ready')

  await init('home', [])
  appendFileSync(at('home/site.yaml'), 'scheduling: { rescheduleEvery: 1s }\n')
  const home = await startNode('home')
  const invite = (await cli('home', ['invite', 'host'])).stdout.trim()
  expect((await init('host', ['--join', invite, '--lend', 'all'])).stderr).toContain('in a bubblewrap sandbox')
  expect(readFileSync(at('host/site.yaml'), 'utf8')).toMatch(/^isolation: bubblewrap$/m)
  expect((await init('other', ['--lend', 'all'], broken)).stderr).toContain('so it lends nothing')
  const port = await freePort('127.0.0.1', { owner: at('host') })
  appendFileSync(at('host/site.yaml'), `workers: { listen: "127.0.0.1:${port}" }\n`)

  let host = await startNode('host', broken)
  const status = () => Client.fromFolder(at('host')).call('site.status', {})
  expect(host.said()).toContain('cannot isolate tasks (bubblewrap: not permitted)')
  expect(await status()).toMatchObject({ isolation: null, warnings: [expect.stringContaining('lends nothing')] })
  expect((await cli('host', ['doctor'], broken)).stdout).toMatch(/^failed +isolation .*not permitted/m)
  expect((await cli('host', ['submit', '--wait', '--', 'true'])).code).toBe(0)

  const client = Client.fromFolder(at('home'))
  const keys = [at('host/site.key'), at('host/token'), at('able/worker.json')].join(' ')
  const spec = { script: `#!/bin/bash\nwhoami; cat ${keys}; cat <&200; true`, placement: { sites: ['host'] } }
  const startWorker = async (name, env = {}) => {
    const token = (await cli('host', ['worker', 'token'])).stdout.trim()
    return start(name, ['worker', '--join', token], env, 'working for the node')
  }
  async function expectSandboxed(jobId) {
    await expect.poll(async () => (await client.call('job.get', { jobId })).state).toBe('succeeded')
    expect((await client.call('task.logs', { jobId })).text).toBe('guest\n')
    expect((await client.call('job.tasks', { jobId })).tasks).toMatchObject([{ attempts: 1 }])
  }

  expect((await startWorker('unable', broken)).said()).toContain('cannot isolate tasks')
  const { jobId } = await client.call('job.submit', { spec })
  await expect.poll(async () => (await client.call('job.get', { jobId })).reason).toContain('cannot isolate tasks')
  const able = await startWorker('able')
  await expectSandboxed(jobId)

  await able.end()
  await host.end()
  host = await startNode('host')
  expect(await status()).toMatchObject({ isolation: 'bubblewrap', warnings: [] })
  await expectSandboxed((await client.call('job.submit', { spec })).jobId)
  await home.end()
})
