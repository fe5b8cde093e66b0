/** A restore takes jobs back to the day of the backup, and none of the administrator's decisions. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import { Client, RPC_ERROR } from '../../node/app/client/index.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { sharedFederation } from '../support/shared-testnet.ts'
import { PEERBATCH, peerbatch } from '../support/testnet.ts'

const federation = sharedFederation({ cpus: [1, 1], cloud: true })
const [home, revoked] = [federation.site(1), federation.site(2)]
const past = { backup: '', tokens: { ada: '', bob: '', bobAgain: '' }, jobs: { kept: '', ada: '' }, spentUsd: 0 }

beforeAll(async () => {
  const { client } = home
  for (const name of ['ada', 'bob']) past.tokens[name] = (await client.call('user.add', { name })).token
  const ada = new Client({ url: home.url, token: past.tokens.ada })
  past.jobs.ada = (await ada.call('job.submit', { spec: { command: ['true'], resources: { cpus: 64 } } })).jobId
  past.jobs.kept = (await home.run({ script: 'echo kept' })).id
  past.backup = federation.scratch('backup')
  await home.cli('backup', '--to', past.backup)

  await home.run({ command: ['true'], resources: { cpus: 2 }, budgetUsd: 1 })
  await client.call('user.remove', { name: 'ada' })
  past.tokens.bobAgain = (await client.call('user.token', { name: 'bob' })).token
  await revoked.stop()
  await client.call('guest.bar', { site: revoked.name, user: 'eve' })
  await client.call('user.update', { name: 'bob', maxCpus: 3 })
  await client.call('member.revoke', { name: revoked.name })
  await client.call('site.drain', { all: true })
  // The instance is still on its way out when the node stops.
  await client.call('cloud.stop', {})
  past.spentUsd = (await client.call('cloud.status', {})).spentUsd
  await home.stop()
})

function copyOfBackup() {
  const dir = federation.scratch('copy')
  cpSync(past.backup, dir, { recursive: true })
  return dir
}

async function startOn(dir: string) {
  const folder = siteFolder(dir)
  const node = spawn(process.execPath, [PEERBATCH, 'start', '--dir', dir], { stdio: 'ignore' })
  const exited = once(node, 'exit')
  const stop = async () => {
    node.kill()
    await exited
    await endLocalWorker(folder)
  }
  onTestFinished(stop)
  await expect.poll(() => existsSync(folder.endpoint)).toBe(true)
  const { url } = JSON.parse(readFileSync(folder.endpoint, 'utf8'))
  const as = (token: string) => new Client({ url, token })
  return { as, owner: as(readFileSync(folder.token, 'utf8').trim()), stop }
}

async function expectDecisionsKept(dir: string) {
  const { as, owner } = await startOn(dir)
  const { jobs } = await owner.call('job.list', {})
  expect(Object.fromEntries(jobs.map(({ jobId, state, user }) => [jobId, `${state} ${user}`]))).toEqual({
    [past.jobs.kept]: 'succeeded owner',
    [past.jobs.ada]: 'cancelled ada (removed)',
  })
  expect(await owner.call('task.logs', { jobId: past.jobs.kept })).toMatchObject({ text: 'kept\n' })
  for (const token of [past.tokens.ada, past.tokens.bob])
    await expect(as(token).call('job.list', {})).rejects.toMatchObject({ code: RPC_ERROR.unauthorized })
  expect(await as(past.tokens.bobAgain).call('job.list', {})).toMatchObject({ jobs: [] })
  const cloud = await owner.call('cloud.status', {})
  expect(cloud.paused).toContain('the cloud was stopped')
  expect(past.spentUsd).toBeGreaterThan(0)
  expect(cloud.spentUsd).toBeGreaterThanOrEqual(past.spentUsd)
  expect((await owner.call('site.status', {})).warnings.join()).toContain('drained, and starts nothing')
  expect(await owner.call('guest.list', {})).toMatchObject({ barred: [{ site: revoked.name, user: 'eve' }] })
  expect(await owner.call('user.list', {})).toMatchObject({ users: [{ name: 'bob', maxCpus: 3 }] })
  const { members } = await owner.call('member.list', {})
  expect(members.find(({ name }) => name === revoked.name)).toMatchObject({ state: 'revoked' })
}

const restore = (dir: string, from = past.backup) => peerbatch(['restore', '--dir', dir, '--from', from, '--json'])

test('`restore` keeps them, also over a damaged database', async () => {
  writeFileSync(home.folder.database, 'rubbish'.repeat(1000))
  const { stdout } = await restore(home.folder.root)
  expect(JSON.parse(stdout)).toMatchObject({ jobs: 2, decisionsKept: true })
  await expectDecisionsKept(home.folder.root)
  expect(await restore(home.folder.root)).toMatchObject({ code: 1, stderr: expect.stringContaining('already running') })
})

test("copying the backup's data into the site's folder keeps them", async () => {
  const { database, blobs, root } = home.folder
  for (const path of [database, `${database}-wal`, `${database}-shm`, blobs])
    rmSync(path, { recursive: true, force: true })
  for (const name of ['site.db', 'blobs']) cpSync(join(past.backup, name), join(root, name), { recursive: true })
  await expectDecisionsKept(root)
})

test("`restore` refuses what is no backup, is damaged or is another site's, and changes nothing", async () => {
  const before = readFileSync(home.folder.database)
  const damaged = copyOfBackup()
  writeFileSync(join(damaged, 'site.db'), readFileSync(join(damaged, 'site.db')).subarray(0, 20_000))
  for (const [from, code, text] of [
    [federation.scratch('nothing'), 2, 'does not exist'],
    [damaged, 1, 'use another backup'],
    [revoked.folder.root, 2, 'another site'],
  ]) {
    expect(await restore(home.folder.root, from)).toMatchObject({ code, stderr: expect.stringContaining(text) })
  }
  expect(readFileSync(home.folder.database).equals(before)).toBe(true)
})

test("with the site's folder lost, spending is held until the owner confirms it, across restarts", async () => {
  const [aside, dir] = [federation.scratch('aside'), federation.scratch('new')]
  renameSync(home.folder.root, aside)
  onTestFinished(() => renameSync(aside, home.folder.root))
  expect(JSON.parse((await restore(dir)).stdout)).toMatchObject({ jobs: 2, decisionsKept: false })
  await (await startOn(dir)).stop()

  const { owner } = await startOn(dir)
  const spec = { command: ['true'], resources: { cpus: 2 }, budgetUsd: 1 }
  const { jobId } = await owner.call('job.submit', { spec })
  await expect.poll(async () => JSON.stringify(await owner.call('job.get', { jobId }))).toContain('spending is on hold')
  await owner.call('job.cancel', { jobId })
  await peerbatch(['cloud', 'resume', '--dir', dir, '--spent', '31.5'])
  // Launches are also paused until the node, which has just started, has heard from the provider.
  await expect.poll(() => owner.call('cloud.status', {})).toMatchObject({ paused: null, spentUsd: 31.5, instances: [] })
})

test("a node on the backup's own folder keeps them, and passes later ones on to the next such node", async () => {
  const first = await startOn(copyOfBackup())
  past.tokens.bobAgain = (await first.owner.call('user.token', { name: 'bob' })).token
  await first.stop()
  await expectDecisionsKept(copyOfBackup())
})
