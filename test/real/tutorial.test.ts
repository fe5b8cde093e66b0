/**
 * Types the commands of the tutorial and the README into one shell in an empty folder, as a reader would.
 * package.test.ts runs those that install peerbatch, so here the command is the checkout's.
 */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { Client, RPC_ERROR } from '../../node/app/client/index.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { readSiteConfig } from '../../node/documents/site-file.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import type { Address } from '../../protocols/site-config.ts'
import { readPage } from '../docs/manual.ts'
import { meteredLink } from '../support/metered-link.ts'
import { PEERBATCH } from '../support/testnet.ts'

const README = readPage('README.md')
const TUTORIAL = readPage('docs/tutorial.md')

const home = mkdtempSync(join(tmpdir(), 'peerbatch-'))
const dir = join(home, 'empty')
const folderOf = (name: string) => siteFolder(join(dir, name))
const clientOf = (name: string) => Client.fromFolder(join(dir, name))

mkdirSync(dir)
mkdirSync(join(home, 'bin'))
symlinkSync(PEERBATCH, join(home, 'bin/peerbatch'))
const shell = spawn('bash', ['-e'], { cwd: dir, env: { HOME: home, PATH: `${join(home, 'bin')}:${process.env.PATH}` } })
const closed = once(shell, 'close')
const said = { stdout: '', stderr: '' }
for (const stream of ['stdout', 'stderr'] as const) {
  shell[stream].on('data', (bytes) => {
    said[stream] += bytes
  })
}
shell.stdin.on('error', () => {}).write(`trap 'kill $(jobs -p); wait' EXIT\n`)

afterAll(async () => {
  shell.stdin.end()
  await closed
  for (const name of ['lab', 'hpc', 'stranger']) await endLocalWorker(folderOf(name))
  await removeTree(home)
})

/** Returns what the commands printed. */
async function type(commands: string) {
  said.stdout = said.stderr = ''
  shell.stdin.write(`${commands}\necho DONE\n`)
  await expect.poll(() => said.stdout.endsWith('DONE\n') || shell.exitCode !== null).toBe(true)
  expect(shell.exitCode, said.stderr).toBeNull()
  return said.stdout.slice(0, -'DONE\n'.length)
}

function stepsUnder(page, heading: string) {
  return page.blocks.find((block) => block.heading === heading)?.code ?? expect.unreachable(heading)
}

async function neighboursOf(name: string) {
  const { peers } = await clientOf(name).call('peer.list', {})
  return peers.filter((peer) => peer.connected).map((peer) => peer.name)
}

test('the tutorial works as written, and prints what it shows', async () => {
  let printed = ''
  for (const { heading, language, code, place } of TUTORIAL.blocks) {
    if (heading === 'Install' || heading === 'Stop') continue
    if (language === 'sh') printed = await type(code)
    else expect(printed, place).toContain(code.trimEnd())
    // The reader is told to give the nodes time to find each other.
    if (code.includes('--join')) await expect.poll(() => neighboursOf('lab')).toEqual(['hpc'])
  }

  const { jobs } = await clientOf('lab').call('job.list', {})
  expect(jobs.map(({ state }) => state)).toEqual(['failed', 'succeeded', 'succeeded'])
  const { tasks } = await clientOf('lab').call('job.tasks', { jobId: jobs[1].jobId })
  expect(tasks.filter(({ reusedFrom }) => !reusedFrom).map(({ site }) => site)).toEqual(['hpc', 'hpc'])
})

test('the README joins the same sites, and runs a job there by the command and by curl', async () => {
  expect(stepsUnder(README, 'Join two sites')).toBe(stepsUnder(TUTORIAL, 'Join two sites'))
  expect(await type(stepsUnder(README, 'Run a job'))).toMatch(/^hpc +yes .*\n112\n111\n111\n$/ms)

  const { jobId } = JSON.parse(await type(stepsUnder(README, 'Submit with curl'))).result
  expect(await clientOf('lab').call('job.wait', { jobId })).toMatchObject({ state: 'succeeded' })
  expect(await clientOf('lab').call('task.logs', { jobId })).toMatchObject({ text: 'hello\n' })
})

test("the guide's curl commands upload a file and submit a job", async () => {
  const [{ code }] = readPage('docs/api.md').blocks
  const printed = await type(`export PEERBATCH_DIR=$PWD/lab; seq 3 > data.csv\n${code}`)
  const [, jobId] = /"jobId":"(\w+)"/.exec(printed) ?? expect.unreachable(printed)
  await clientOf('lab').call('job.wait', { jobId })
  expect(await clientOf('lab').call('task.logs', { jobId })).toMatchObject({ text: '3 data.csv\n' })
})

test("a node of another federation that knows a member's address gets nothing", async () => {
  await type('peerbatch init --dir stranger --name stranger --listen 127.0.0.1:0')
  const { id } = await clientOf('hpc').call('site.status', {})
  const link = await meteredLink((readSiteConfig(folderOf('hpc')).listen as Address).port)
  const { membership, token } = folderOf('stranger')
  const inviter = { id, addresses: [`/ip4/127.0.0.1/tcp/${link.port}`] }
  writeFileSync(membership, JSON.stringify({ ...JSON.parse(readFileSync(membership, 'utf8')), inviter }))
  await type('peerbatch start --dir stranger 2> stranger.log &')

  await expect.poll(() => neighboursOf('stranger')).toEqual([])
  const spec = { command: ['true'], placement: { sites: ['hpc'] } }
  const { jobId } = await clientOf('stranger').call('job.submit', { spec })
  await expect.poll(() => link.closedConnections).toBeGreaterThan(0)
  expect(await clientOf('stranger').call('job.get', { jobId })).toMatchObject({ state: 'pending' })
  expect([await neighboursOf('stranger'), await neighboursOf('hpc')]).toEqual([[], ['lab']])

  const { url } = JSON.parse(readFileSync(folderOf('hpc').endpoint, 'utf8'))
  const borrowed = new Client({ url, token: readFileSync(token, 'utf8').trim() })
  await expect(borrowed.call('job.list', {})).rejects.toMatchObject({ code: RPC_ERROR.unauthorized })
})

test("the tutorial's last step stops both nodes", async () => {
  await type(stepsUnder(TUTORIAL, 'Stop'))
  await expect.poll(() => ['lab', 'hpc'].filter((name) => existsSync(folderOf(name).endpoint))).toEqual([])
})
