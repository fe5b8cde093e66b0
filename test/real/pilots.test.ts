import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { Client } from '../../node/client/index.ts'
import { createSite } from '../../node/config/create-site.ts'
import { launch } from '../support/processes.ts'
import { PEERBATCH } from '../support/testnet.ts'
import { useCluster } from './batch-systems/cluster.ts'

const slurm = useCluster('slurm')
const SHORT = { time: '1m' }
const slurmJobs = async () => (await slurm.run('squeue', '--noheader', '--format=%i')).split('\n').filter(Boolean)

async function siteWith(name, pilots) {
  const dir = join(slurm.dir, name)
  await createSite({ dir, name, listen: 'none', rpc: '127.0.0.1:0', workers: '127.0.0.1:0' })
  const file = join(dir, 'site.yaml')
  writeFileSync(file, stringify({ ...parse(readFileSync(file, 'utf8')), runners: [{ ...slurm.runner, pilots }] }))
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
  return Object.assign(site, { client, submit, ended })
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

test('where pilots cannot start, the node says why and submits the tasks directly', async () => {
  const site = await siteWith('dry', { max: 1, node: '/no/such/node' })
  const jobId = await site.submit({ command: ['true'], resources: SHORT })
  expect(await site.ended(jobId)).toMatchObject({ state: 'succeeded' })
  const { warnings } = await site.client.call('site.status', {})
  expect(warnings).toContainEqual(expect.stringMatching(/submitted directly.*\/no\/such\/node/))
})
