/** Where tasks go and what users are told, between two sites as `init` makes them: the host's guests are sandboxed. */
import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { scratchFolder } from '../node/runners/test-runner.ts'
import { launch } from '../support/processes.ts'
import { PEERBATCH, peerbatch } from '../support/testnet.ts'

/** Only the home's node has the program `home-tool` on its PATH. */
async function twoSites(homeSettings = '') {
  const dir = scratchFolder()
  const at = (name) => join(dir, name)
  mkdirSync(at('bin'))
  writeFileSync(at('bin/home-tool'), '#!/bin/sh\nsleep 0.2\n', { mode: 0o755 })
  const run = (site, args) => peerbatch(args, { cwd: dir, env: { PEERBATCH_DIR: at(site) } })
  const init = (name, ...args) => run(name, ['init', '--name', name, '--listen', '127.0.0.1:0', ...args])
  async function start(name, env = {}) {
    const node = launch([process.execPath, PEERBATCH, 'start', '--dir', at(name)], { ...process.env, ...env })
    onTestFinished(() => node.end().then(() => endLocalWorker(siteFolder(at(name)))))
    await node.says('the node is ready')
    return node
  }

  await init('home')
  appendFileSync(at('home/site.yaml'), homeSettings)
  await start('home', { PATH: `${at('bin')}:${process.env.PATH}` })
  const cli = (...args) => run('home', args)
  const joined = await init('host', '--join', (await cli('invite', 'host')).stdout.trim(), '--lend', 'all')
  expect(joined.stderr).toContain('in a bubblewrap sandbox')
  const host = await start('host')
  const client = Client.fromFolder(at('home'))
  await expect.poll(async () => (await client.call('peer.list', {})).peers).toMatchObject([{ connected: true }])
  const submit = async (...args) => {
    const ran = await cli('submit', ...args)
    return { ...ran, jobId: ran.stdout.trim() }
  }
  const ends = (jobId) => client.call('job.wait', { jobId })
  return { at, cli, client, submit, ends, host, startHost: () => start('host') }
}

test("a job that names a file of its home's stays there, unless its user names sites", async () => {
  const { at, cli, submit, ends } = await twoSites()
  writeFileSync(at('data'), 'only here')
  const command = ['--array', '1-12', '--', 'sh', '-c', `sleep 0.2; cat ${at('data')}`]
  const kept = await submit(...command)
  expect(await ends(kept.jobId)).toMatchObject({ state: 'succeeded', sites: [{ name: 'home' }] })
  for (const text of [kept.stderr, (await cli('explain', kept.jobId)).stdout]) {
    expect(text).toContain(`stays at home, as it names ${at('data')}`)
    expect(text).toMatch(/To let it travel.*--inputs.*--site/)
  }

  const { jobId } = await submit('--site', 'host', ...command)
  expect(await ends(jobId)).toMatchObject({ state: 'failed', sites: [{ name: 'host', failed: 12 }] })
  expect((await cli('retry', jobId, '--exclude-site', 'host')).stderr).toContain('also excluded')
  expect(await cli('retry', jobId, '--site', 'any', '--exclude-site', 'host')).toMatchObject({ code: 0 })
  expect(await ends(jobId)).toMatchObject({ state: 'succeeded', sites: [{ name: 'home' }] })
})

test('a task whose program a site lacks runs elsewhere, and fails only where no site has it', async () => {
  const { client, submit, ends } = await twoSites()
  for (const spec of [{ command: ['home-tool'] }, { script: '#!/usr/bin/env home-tool\n' }]) {
    const { jobId } = await client.call('job.submit', { spec: { ...spec, array: '1-30' } })
    expect(await ends(jobId)).toMatchObject({ state: 'succeeded', sites: [{ name: 'home' }] })
    const { events } = await client.call('job.explain', { jobId })
    expect(events.map(({ text }) => text).join()).toMatch(/host is passed over, .*cannot start home-tool/)
  }
  const nowhere = await submit('--wait', '--array', '1-50', '--', 'no-such-program')
  expect(nowhere.code).toBe(1)
  expect(nowhere.stderr).toMatch(/cannot start no-such-program: .*tried at (home, host|host, home)/)
})

test("nobody lifts the home's exclusions", async () => {
  const { cli, submit, ends } = await twoSites('defaults: { placement: { excludeSites: [host] } }\n')
  const { jobId } = await submit('--exclude-site', 'other', '--array', '1-12', '--', 'sh', '-c', 'sleep 0.1; false')
  expect(await ends(jobId)).toMatchObject({ sites: [{ name: 'home', failed: 12 }] })
  const refused = await cli('retry', jobId, '--site', 'host')
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('by defaults.placement')])
})

test('tasks at a dead host are not said to be running, nor to have stopped', async () => {
  const { cli, client, submit, host, startHost } = await twoSites()
  const { jobId } = await submit('--site', 'host', '--when-unreachable', 'wait', '--', 'sleep', '600')
  const status = () => client.call('job.get', { jobId })
  await expect.poll(status).toMatchObject({ state: 'running', unconfirmed: [], warning: null })
  await host.end()
  await expect
    .poll(status)
    .toMatchObject({ unconfirmed: [{ site: 'host', tasks: 1, silentSince: expect.any(String) }] })
  expect((await cli('status', jobId)).stdout).toMatch(/running\?[\s\S]*host has been silent since 2/)
  expect((await cli('tasks', jobId)).stdout).toMatch(/running\? .*last known to be running: host has been silent/)

  expect((await cli('cancel', jobId)).stdout).toMatch(/cancel not confirmed for 1 task, which may still be running/)
  expect((await cli('tasks', jobId)).stdout).toMatch(/cancelled\? .*cancel not confirmed: host has been silent/)
  await startHost()
  await expect.poll(status).toMatchObject({ state: 'cancelled', unconfirmed: [], warning: null })
  expect((await client.call('job.tasks', { jobId })).tasks).toMatchObject([{ cancelUnconfirmed: false }])
})
