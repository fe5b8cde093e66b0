import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { reportIsolation } from '../../../../node/execution/probe/report.ts'
import { filesOf } from '../../../../node/execution/task-files/result-files.ts'
import { jobFolder } from '../../../../node/runners/batch/job-folder.ts'
import { collect } from '../../../../node/runners/batch/job-results.ts'
import { jobSettings } from '../../../../node/runners/batch/job-settings.ts'
import { prepare } from '../../../../node/runners/batch/preparation.ts'
import { SiteConfig } from '../../../../protocols/site-config.ts'
import { PLAIN_LAUNCH, scratchFolder } from '../../runners/test-runner.ts'

const siteWith = (settings) =>
  SiteConfig.parse({
    name: 'hpc',
    listen: 'none',
    rpc: { listen: '127.0.0.1:1' },
    runners: [{ kind: 'slurm' }],
    guests: { sites: 'all' },
    ...settings,
  })

test.runIf(process.platform === 'linux')("a guest's outputs are out of its reach once they are collected", async () => {
  const dir = scratchFolder()
  const folder = jobFolder(join(dir, 'private'), join(dir, 'shared'))
  for (const path of [folder.root, folder.work]) mkdirSync(path, { recursive: true })
  writeFileSync(join(dir, 'secret'), 'secret')
  const inJob = (script) => execFileSync('sh', ['-ec', script], { cwd: folder.work })
  inJob(`printf own > out; ln ${dir}/secret hard; ln -s ${dir}/secret soft`)
  const contents = (outcome) => filesOf(folder, outcome).map(({ file }) => readFileSync(file, 'utf8'))

  const guests = await collect({ result: 'succeeded' }, { uid: process.getuid() + 1, staged: [] }, folder)
  inJob(`ln -sf ${dir}/secret out`)
  expect(contents(guests)).toEqual(['own'])
  // The owner's job may link what it likes.
  expect(contents(await collect({ result: 'succeeded' }, { staged: [] }, folder))).toEqual(['secret'])
})

test("a job's sandbox covers the site's folder, by whatever name it may be read", async () => {
  const dir = scratchFolder()
  execFileSync('sh', ['-ec', 'mkdir -p real/site/blobs; ln -s real alias; chmod -R o+rX .'], { cwd: dir })
  const config = siteWith({ isolation: { paths: [`${dir}/alias`, `${dir}/real/site/blobs`] } })
  const launch = { ...PLAIN_LAUNCH, origin: { site: 'lab', user: 'owner', isGuest: true } }
  const { host } = await jobSettings(launch, config.runners[0], { ...config, secrets: [`${dir}/real/site`] })
  expect(host.visible.paths).toEqual([`${dir}/alias`])
  expect(host.visible.hidden).toContainEqual({ path: `${dir}/alias/site`, isFolder: true })
})

test.each([
  [{}, 'failed', 'bubblewrap does not work on this machine'],
  [{ isolation: 'bubblewrap' }, 'ok', 'every compute host needs bubblewrap'],
  [{ isolation: 'account' }, 'failed', 'set guests.submitPrefix'],
  [{ isolation: 'account', guests: { sites: 'all', submitPrefix: ['sudo'] } }, 'ok', 'not from each other'],
])('a cluster whose node cannot isolate, with %j, is %s', (settings, status, words) => {
  const checks = reportIsolation(siteWith(settings), { terms: {}, trouble: 'it is not installed' })
  expect(checks).toMatchObject([{ status, message: expect.stringContaining(words) }])
})

const GUEST = { site: 'elsewhere', user: 'bob', isGuest: true }
const USER = { site: 'hpc', user: 'ada', isGuest: false, account: 'ada' }

test.each([
  ['the owner', {}, { cpus: false, disk: false }],
  ['a guest', { origin: GUEST }, { cpus: true, disk: true }],
  ['a user with an account', { origin: USER }, { cpus: false, disk: true }],
  ['a user with a workdir', { origin: USER, workdir: '/data' }, { cpus: false, disk: false }],
])('the limits that a wrapper enforces for %s', async (_, given, enforced) => {
  const dir = scratchFolder()
  const folder = jobFolder(join(dir, 'private'), join(dir, 'shared'))
  const config = siteWith({ isolation: 'none' })
  const launch = { ...PLAIN_LAUNCH, command: ['true'], resources: { ...PLAIN_LAUNCH.resources, diskMiB: 5 }, ...given }
  const settings = await jobSettings(launch, config.runners[0], { ...config, secrets: [] })
  const submitter = { account: async () => ({ uid: process.getuid(), gid: process.getgid() }), queue: {} }
  await prepare(launch, { folder, settings, submitter, site: { blobs: dir, software: dir }, stopped: () => false })
  const wrapper = readFileSync(folder.wrapper, 'utf8')
  expect({ cpus: wrapper.includes('taskset'), disk: wrapper.includes('--fsize') }).toEqual(enforced)
})

test.each([
  [{}, { origin: { ...USER, account: undefined }, workdir: '/data' }, 'need a Unix account'],
  [{ isolation: 'account' }, { origin: GUEST }, 'needs guests.submitPrefix'],
])('a site with %j submits no job for %j', async (settings, given, why) => {
  const config = siteWith(settings)
  const chosen = jobSettings({ ...PLAIN_LAUNCH, ...given }, config.runners[0], { ...config, secrets: [] })
  await expect(chosen).rejects.toThrow(why)
})
