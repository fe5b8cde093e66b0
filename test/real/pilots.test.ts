import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { userInfo } from 'node:os'
import { dirname, join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { parse, stringify } from 'yaml'
import { Client } from '../../node/app/client/index.ts'
import { createSite } from '../../node/app/setup/create-site.ts'
import { moduleTree } from '../support/module-tree.ts'
import { launch } from '../support/processes.ts'
import { greeter, uploadTree } from '../support/software.ts'
import { PEERBATCH, peerbatch } from '../support/testnet.ts'
import { useCluster } from './batch-systems/cluster.ts'

const slurm = useCluster('slurm')
const SHORT = { time: '1m' }
const slurmJobs = async () => (await slurm.run('squeue', '--noheader', '--format=%i')).split('\n').filter(Boolean)

async function siteWith(name, pilots, settings = {}) {
  const dir = join(slurm.dir, name)
  await createSite({ dir, name, listen: 'none', rpc: '127.0.0.1:0', workers: '127.0.0.1:0' })
  const file = join(dir, 'site.yaml')
  writeFileSync(
    file,
    stringify({ ...parse(readFileSync(file, 'utf8')), runners: [{ ...slurm.runner, pilots }], ...settings }),
  )
  const start = async () => {
    site.node = launch([process.execPath, PEERBATCH, 'start', '--dir', dir])
    await site.node.says('the node is ready')
  }
  const site = { node: undefined, start }
  await start()
  onTestFinished(() => site.node.end('SIGTERM'))
  const client = Client.fromFolder(dir)
  const submit = async (spec) => (await client.call('job.submit', { spec })).jobId
  const ended = (jobId) => client.call('job.wait', { jobId, timeoutSeconds: 120 })
  return Object.assign(site, { file, client, submit, ended })
}

test('a sweep runs in pilots, which outlive a kill of their node and end once they are idle', async () => {
  const site = await siteWith('lab', {
    max: 2,
    cpus: 2,
    time: '10m',
    idleTime: '3s',
    setup: `echo $SLURM_JOB_ID >> ${join(slurm.dir, 'pilots')}`,
  })
  const [gate, ran] = ['gate', 'ran'].map((name) => join(slurm.dir, name))
  writeFileSync(ran, '')
  const lines = (file) => readFileSync(file, 'utf8').split('\n').filter(Boolean)
  const script = `echo $PEERBATCH_TASK_INDEX >> ${ran}; until [ -e ${gate} ]; do sleep 0.1; done`
  const jobId = await site.submit({ script, array: '1-40', resources: SHORT })
  await expect.poll(() => lines(ran).length).toBe(4)
  expect((await slurmJobs()).sort()).toEqual(lines(join(slurm.dir, 'pilots')).sort())
  expect(await slurmJobs()).toHaveLength(2)

  await site.node.end('SIGKILL')
  writeFileSync(gate, '')
  await site.start()
  expect(await site.ended(jobId)).toMatchObject({ state: 'succeeded' })
  expect([lines(ran).length, new Set(lines(ran)).size]).toEqual([40, 40])
  await expect.poll(slurmJobs).toEqual([])
})

test('a pilot says which modules it has, and they override what its setup exported', async () => {
  const { core } = moduleTree(mkdtempSync(join(slurm.shared, 'modules-')))
  vi.stubEnv('PEERBATCH_MODULES', undefined)
  onTestFinished(() => void vi.unstubAllEnvs())
  const pilots = { max: 1, idleTime: '3s', setup: 'export CC=setup IN_PILOT=yes' }
  const site = await siteWith('modular', undefined, {
    runners: [{ ...slurm.runner, setup: `export MODULEPATH=${core}`, pilots }],
  })
  const script = '[ "$(gcc) $CC $IN_PILOT" = "gcc-12 gcc-12 yes" ]'
  const jobId = await site.submit({ script, modules: ['gcc/12'], resources: SHORT })
  expect(await site.ended(jobId)).toMatchObject({ state: 'succeeded' })
  await expect.poll(slurmJobs).toEqual([])
})

test('where pilots cannot start, the node says why and submits the tasks directly', async () => {
  const site = await siteWith('dry', { max: 1, nodejs: '/no/such/node' })
  const jobId = await site.submit({ command: ['true'], resources: SHORT })
  expect(await site.ended(jobId)).toMatchObject({ state: 'succeeded' })
  const { warnings } = await site.client.call('site.status', {})
  expect(warnings).toContainEqual(expect.stringMatching(/submitted directly.*\/no\/such\/node/))
})

test('a pilot runs under a bound on its address space', async () => {
  const site = await siteWith('bounded', { max: 1, idleTime: '1s', setup: 'ulimit -v 4000000; export IN_PILOT=1' })
  const jobId = await site.submit({ script: 'test "$IN_PILOT"', resources: SHORT })
  expect(await site.ended(jobId)).toMatchObject({ state: 'succeeded' })
  await expect.poll(slurmJobs).toEqual([])
})

test("a task in a pilot has its account's home and what the setup exported, and ends when the pilot is killed", async () => {
  const site = await siteWith('killed', { max: 1, setup: 'export PILOT=$$' })
  // As Grid Engine ends a job: with no warning, and not what has left its process group.
  // The cluster has process ids of its own, so only its tasks can use them.
  const script = `if [ ! -e first ]; then
    echo "$HOME $SLURM_JOB_ID" > seen; echo $$ $PPID > first; kill -KILL $PILOT || exit; exec sleep 1000
  fi
  for pid in $(cat first); do while [ -e /proc/$pid/exe ]; do sleep 0.2; done; done`
  const jobId = await site.submit({ script, workdir: slurm.dir, resources: SHORT })
  expect(await site.ended(jobId)).toMatchObject({ state: 'succeeded', reason: null })
  expect(readFileSync(join(slurm.dir, 'seen'), 'utf8').trim()).toBe(userInfo().homedir)
})

test("a pilot's sandbox has the task's software, and hides the site's folder though it lies in what tasks may read", async () => {
  const site = await siteWith('open', { max: 1 }, { isolation: { kind: 'bubblewrap', paths: [slurm.dir] } })
  const { token } = await site.client.call('user.add', { name: 'ada' })
  const ada = new Client({ url: JSON.parse(readFileSync(join(slurm.dir, 'open', 'node.json'), 'utf8')).url, token })
  const script = `[ -e ${slurm.dir}/slurm.conf ] && [ -z "$SLURM_JOB_ID" ] && ls -A ${slurm.dir}/open > list && [ ! -s list ]`
  const software = [await greeter('/opt/env', (files) => uploadTree(ada, files))]
  const { jobId } = await ada.call('job.submit', { spec: { script: `greet && ${script}`, software, resources: SHORT } })
  expect(await site.ended(jobId)).toMatchObject({ state: 'succeeded' })
})

test('a node does not start without a runner that still has jobs', async () => {
  const site = await siteWith('renamed', [])
  const jobId = await site.submit({ script: `until [ -e ${slurm.dir}/renamed.gate ]; do sleep 0.1; done` })
  await expect.poll(async () => (await site.client.call('job.get', { jobId })).state).toBe('running')
  await site.node.end('SIGTERM')
  const before = readFileSync(site.file, 'utf8')
  writeFileSync(site.file, before.replace('kind: slurm', 'kind: slurm\n    name: other'))
  const { code, stderr } = await peerbatch(['start', '--dir', dirname(site.file)])
  expect([code, stderr]).toEqual([2, expect.stringContaining('the runner slurm is missing, and has 1 unfinished job')])
  writeFileSync(site.file, before)
  writeFileSync(join(slurm.dir, 'renamed.gate'), '')
  await site.start()
  expect(await site.ended(jobId)).toMatchObject({ state: 'succeeded' })
})
