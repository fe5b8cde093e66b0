import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, expect, test } from 'vitest'
import { identify } from '../../../node/execution/processes/process-table.ts'
import { linesOf, only, sharedFederation } from '../../support/shared-testnet.ts'
import { useCluster } from './cluster.ts'
import { prefixThat } from './contract.ts'

const CPUS = 2
const clusters = (['slurm', 'gridengine', 'htcondor'] as const).map((kind) => useCluster(kind, CPUS))
const federation = sharedFederation({ cpus: [CPUS, CPUS, CPUS, CPUS] })
const [hpc, cell, pool, workstation] = [1, 2, 3, 4].map((number) => federation.site(number))
const [slurm] = clusters

beforeAll(async () => {
  for (const [at, site] of [hpc, cell, pool].entries()) await site.reconfigure({ runners: [clusters[at].runner] })
  await workstation.meet(hpc, cell, pool)
})

/** Every site's jobs can see one of these. */
const everywhere = (name: string) => clusters.map(({ shared }) => join(shared, name))

test('one sweep runs on Slurm, Grid Engine, HTCondor and a workstation, with files staged both ways', async () => {
  const values = Array.from({ length: 16 }, (_, value) => `v${value}`)
  const gates = everywhere('gate')
  const job = await workstation.submit({
    script: `until ${gates.map((gate) => `[ -e '${gate}' ]`).join(' || ')}; do sleep 0.2; done
      echo $(cat data/in) $PEERBATCH_SITE \${SLURM_JOB_ID:+slurm} \${SGE_JOB_SPOOL_DIR:+gridengine} \${_CONDOR_SLOT:+htcondor} > result`,
    sweep: { value: values },
    inputs: [await workstation.upload('data/in', 'staged')],
  })
  await job.reaches({ running: 4 * CPUS })
  for (const gate of gates) writeFileSync(gate, '')
  await job.ends()

  const to = federation.scratch('results')
  expect(await workstation.cli('fetch', job.id, '--to', to)).toMatchObject({ code: 0 })
  const results = values.map((_, index) => readFileSync(join(to, `${index}`, 'result'), 'utf8'))
  expect([...new Set(results)].sort()).toEqual(
    ['site-1 slurm', 'site-2 gridengine', 'site-3 htcondor', 'site-4'].map((where) => `staged ${where}\n`),
  )
  expect((await job.tasks()).map(({ attempts }) => attempts)).toEqual(values.map(() => 1))

  const { entries } = await hpc.client.call('audit.list', { action: 'batch.submit', site: workstation.name })
  const known = await slurm.run('squeue', '--noheader', '--states=all', '--format=%i %j')
  expect(entries[0]).toMatchObject({
    user: 'owner',
    details: { runner: 'slurm', jobId: job.id, task: expect.any(Number) },
  })
  expect(entries.map(({ details }) => `${details.batchJobId} ${details.batchJobName}`).sort()).toEqual(
    known.trim().split('\n').sort(),
  )
})

test('a task whose interpreter is missing is tried under each batch system, at no cost in retries', async () => {
  const job = await workstation.run(
    { script: '#!/usr/bin/env no-such-shell\n', placement: only(hpc, cell, pool) },
    'failed',
  )
  const [{ reason, exitCode }] = await job.tasks()
  expect([exitCode, reason.match(/site-\d/g).sort()]).toEqual([127, [hpc.name, cell.name, pool.name]])
  expect(reason).toMatch(/^cannot start no-such-shell: no such program/)
})

test('a job queued in a busy Slurm is moved to a peer that falls idle, and runs once', async () => {
  const [runs, busy, gate] = [federation.scratch('runs'), federation.gate(), federation.gate()]
  const queued = () => slurm.run('squeue', '--noheader', '--format=%T %j')
  await slurm.run('sbatch', '--exclusive', '--time=600', '--output=/dev/null', `--wrap=${busy.wait}`)
  await expect.poll(queued).toContain('RUNNING')
  const blocker = await workstation.submit({
    script: gate.wait,
    resources: { cpus: CPUS, time: '100h' },
    placement: only(workstation),
  })
  await blocker.reaches({ running: 1 })

  const job = await hpc.submit({ script: `echo $PEERBATCH_SITE >> '${runs}'`, placement: only(hpc, workstation) })
  await expect.poll(queued).toContain('PENDING peerbatch-')
  gate.open()
  await job.ends()
  await expect.poll(queued).not.toContain('peerbatch-')
  busy.open()
  await expect.poll(queued).toBe('')
  expect([linesOf(runs), await job.tasks()]).toMatchObject([[workstation.name], [{ attempts: 1 }]])
})

test('an idle site leaves its controller alone, and looks at the queue again before it makes an offer', async () => {
  const [idle, busy] = ['idle', 'busy'].map((name) => federation.scratch(name))
  const logging = (file) => `echo $1 >> '${file}'`
  const listings = (file, command) => linesOf(file).filter((call) => call === command).length
  await hpc.reconfigure({ runners: [{ ...slurm.runner, ...prefixThat(slurm, logging(idle)), pollEvery: '0.1s' }] })
  await workstation.meet(hpc)
  // Another site's polls, at the same pace, show that time passes.
  await cell.reconfigure({
    runners: [{ ...clusters[1].runner, ...prefixThat(clusters[1], logging(busy)), pollEvery: '0.1s' }],
  })
  const elsewhere = await cell.submit({ command: ['sleep', '1000'], placement: only(cell) })
  await expect.poll(() => listings(busy, 'qstat')).toBeGreaterThan(15)
  await cell.cli('cancel', elsewhere.id)
  // It lists the queue as it starts, and again for whatever was asked of it or left to it around then.
  const whileIdle = listings(idle, 'squeue')
  expect(whileIdle).toBeLessThanOrEqual(3)

  const job = await workstation.submit({ command: ['true'], placement: only(hpc) })
  await job.ends()
  const calls = linesOf(idle)
  expect(calls.slice(0, calls.indexOf('sbatch')).filter((call) => call === 'squeue').length).toBeGreaterThan(whileIdle)
})

test('a node that is killed after sbatch, before it has heard the id, neither loses nor repeats the job', async () => {
  const [runs, submits] = ['runs', 'submits'].map((name) => federation.scratch(name))
  const fatal = `if [ $1 = sbatch ]; then real "$@" >> '${submits}'; kill -KILL $PPID; exit; fi`
  await hpc.reconfigure({ runners: [{ ...slurm.runner, ...prefixThat(slurm, fatal) }] })
  const gate = federation.gate()
  const job = await hpc.submit({ script: `echo >> '${runs}'; ${gate.wait}; touch out`, placement: only(hpc) })
  await expect.poll(() => identify(hpc.pid)).toBeUndefined()
  await hpc.start()
  await job.reaches({ running: 1 })
  gate.open()
  await job.ends()
  expect([linesOf(submits).length, linesOf(runs).length]).toEqual([1, 1])
  expect([await job.tasks(), await job.outputs()]).toMatchObject([[{ attempts: 1 }], [{ path: 'out' }]])
  const { entries } = await hpc.client.call('audit.list', { action: 'batch.submit' })
  const ids = entries.filter(({ details }) => details.jobId === job.id).map(({ details }) => details.batchJobId)
  expect(ids).toEqual(linesOf(submits))
})
