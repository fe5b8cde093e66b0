import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { type TestContext, test } from 'vitest'
import { parseDocument } from 'yaml'
import { identify } from '../../node/execution/processes/process-table.ts'
import { startTestnet } from '../support/testnet.ts'

const BUDGET_USD = 1
const PATIENT = { interval: 200 }

/** One site of one CPU, so that a task of two can only run on an instance. */
async function lonelySite({ expect, onTestFinished }: TestContext, settings: Record<string, unknown> = {}) {
  const testnet = await startTestnet({ cpus: [1], cloud: true })
  onTestFinished(() => testnet.down())
  const { client, dir } = testnet.sites[0] ?? expect.unreachable()
  if (Object.keys(settings).length > 0) {
    const config = parseDocument(readFileSync(join(dir, 'site.yaml'), 'utf8'))
    for (const [key, value] of Object.entries(settings)) config.setIn(['cloud', key], value)
    writeFileSync(join(dir, 'site.yaml'), config.toString())
    await testnet.stop(0)
    await testnet.start(0)
  }
  const { cloud } = testnet
  const [gate, starts] = [join(testnet.dir, 'gate'), join(testnet.dir, 'starts')]
  const instances = async () => (await cloud.state()).instances
  const pids = () => (existsSync(starts) ? readFileSync(starts, 'utf8').split('\n').slice(0, -1).map(Number) : [])
  const allEnded = () =>
    expect.poll(async () => (await instances()).filter(({ state }) => state !== 'terminated'), PATIENT).toEqual([])

  return {
    testnet,
    client,
    cloud,
    instances,
    pids,
    allEnded,
    open: () => writeFileSync(gate, ''),
    started: (count: number) => expect.poll(pids, PATIENT).toHaveLength(count),
    /** By default, one task that runs until `open`. */
    async submit(spec = {}) {
      const script = `echo $$ >> ${starts}; until [ -e ${gate} ]; do sleep 0.2; done`
      const whole = { script, resources: { cpus: 2 }, budgetUsd: BUDGET_USD, ...spec }
      return { jobId: (await client.call('job.submit', { spec: whole })).jobId }
    },
    /** The job ends, so do its instances, and what it was charged covers the bill. */
    async settles(job: { jobId: string }, state: string) {
      await expect.poll(() => client.call('job.get', job), PATIENT).toMatchObject({ state })
      await allEnded()
      await expect.poll(() => client.call('cloud.status', {}), PATIENT).toMatchObject({ committedUsd: 0 })
      const status = await client.call('job.get', job)
      expect(status.costUsd).toBeGreaterThanOrEqual((await cloud.state()).billUsd)
      expect(status.costUsd).toBeLessThanOrEqual(BUDGET_USD)
      return status
    },
  }
}

test.concurrent('a deadline that the site alone would miss is met', async (context) => {
  const site = await lonelySite(context, { burstAfter: '1h' })
  await site.submit({ resources: { cpus: 1, time: '10h' }, budgetUsd: undefined })
  await site.started(1)
  const job = await site.submit({ script: 'true', array: '1-4', resources: { time: '1m' }, deadline: '20m' })
  const { endedAt, deadlineAt } = await site.settles(job, 'succeeded')
  context.expect(Date.parse(`${endedAt}`)).toBeLessThanOrEqual(Date.parse(`${deadlineAt}`))
})

test.concurrent('a minimum is kept before and after a job, whose tasks keep to the cap on tasks', async (context) => {
  const { expect } = context
  const site = await lonelySite(context, { minInstances: 1, types: ['c7i.xlarge'], maxTasks: { 'c7i.xlarge': 1 } })
  const cloudStatus = () => site.client.call('cloud.status', {})
  await expect.poll(cloudStatus, PATIENT).toMatchObject({ instances: [{ state: 'running', jobId: null }] })
  const job = await site.submit({ array: '1-2' })
  await site.started(2)
  const { instances } = await cloudStatus()
  expect(instances.filter(({ jobId }) => jobId === job.jobId).length).toBeGreaterThanOrEqual(2)
  site.open()
  await expect.poll(() => site.client.call('job.get', job), PATIENT).toMatchObject({ state: 'succeeded' })
  await expect
    .poll(async () => (await cloudStatus()).instances.filter(({ endedAt }) => endedAt === null), PATIENT)
    .toMatchObject([{ jobId: null }])
})

test.concurrent('a node that is killed for good leaves no instance, and a bill within the budget', async (context) => {
  const site = await lonelySite(context)
  // This pays for the lease's margin and half a minute. The task's result, which nobody takes, holds it to the end.
  const budgetUsd = 0.0036
  await site.submit({ budgetUsd, resources: { cpus: 2, time: '10s' } })
  await context.expect.poll(site.instances, PATIENT).toHaveLength(1)
  // The node would give up an instance that joins too late for the task, so on a slow machine it dies during the boot.
  for (const untilMs = Date.now() + 12_000; site.pids().length === 0 && Date.now() < untilMs; ) await delay(100)
  await site.testnet.kill(0)
  await site.allEnded()
  context.expect(await site.instances()).toMatchObject([{ endedBy: 'shutdown' }])
  context.expect((await site.cloud.state()).billUsd).toBeLessThanOrEqual(budgetUsd)
})

test.concurrent('a task whose spot instance is taken runs again on another', async (context) => {
  const site = await lonelySite(context, { spot: true })
  const job = await site.submit()
  await site.started(1)
  const [first] = await site.instances()
  await site.cloud.interrupt(`${first?.id}`, 600_000)
  const log = join(`${first?.dir}`, 'var/lib/peerbatch/worker.log')
  await context.expect.poll(() => readFileSync(log, 'utf8'), PATIENT).toContain('about to take this instance back')
  // The node may have given it up by now.
  await site.cloud.interrupt(`${first?.id}`, 0).catch(() => {})
  await site.started(2)
  site.open()
  await site.settles(job, 'succeeded')
  context.expect(await site.instances()).toHaveLength(2)
})

test.concurrent('a launch whose reply is lost makes one instance', async (context) => {
  const site = await lonelySite(context)
  await site.cloud.inject({ kind: 'lost-reply', times: 1 })
  site.open()
  await site.settles(await site.submit(), 'succeeded')
  context.expect(await site.instances()).toHaveLength(1)
})

test.concurrent('a node that is killed before it hears of its launch adopts the instance', async (context) => {
  const site = await lonelySite(context)
  await site.cloud.inject({ kind: 'held-reply', times: 1 })
  site.open()
  const job = await site.submit()
  await context.expect.poll(site.instances, PATIENT).toHaveLength(1)
  await site.testnet.kill(0)
  await site.testnet.start(0)
  await site.settles(job, 'succeeded')
  context.expect(await site.instances()).toHaveLength(1)
  context.expect(site.pids()).toHaveLength(1)
})

test.concurrent('a job that is cancelled during its launch leaves no instance', async (context) => {
  const site = await lonelySite(context)
  await site.cloud.inject({ kind: 'held-reply' })
  const job = await site.submit()
  await context.expect.poll(site.instances, PATIENT).toHaveLength(1)
  await site.client.call('job.cancel', job)
  await site.cloud.clearFaults()
  await site.settles(job, 'cancelled')
  context.expect(await site.instances()).toHaveLength(1)
})

test.concurrent('`cloud stop` ends every instance until `cloud resume`, and `down` ends them too', async (context) => {
  const { expect } = context
  const site = await lonelySite(context)
  await site.submit()
  await site.started(1)
  expect(await site.testnet.cli(0, ['cloud', 'stop'])).toMatchObject({ code: 0 })
  await site.allEnded()
  expect(site.pids().filter(identify)).toEqual([])
  expect(await site.client.call('cloud.status', {})).toMatchObject({ paused: expect.any(String) })

  expect(await site.testnet.cli(0, ['cloud', 'resume'])).toMatchObject({ code: 0 })
  await site.started(2)
  // The first task's number may be another process's by now.
  const pids = site.pids().slice(1)
  // Even a stand-in that was killed, and so could not end its instances itself.
  process.kill(site.cloud.pid, 'SIGKILL')
  await site.testnet.down()
  expect(pids.filter(identify)).toEqual([])
})

test.concurrent('a frozen instance is terminated within the budget, though its task waits for it', async (context) => {
  const site = await lonelySite(context)
  // This pays for the lease's margin and most of a minute.
  const budgetUsd = 0.0041
  await site.submit({ budgetUsd, whenUnreachable: 'wait', resources: { cpus: 2 } })
  await site.started(1)
  await site.cloud.freeze(`${(await site.instances())[0]?.id}`)
  await site.allEnded()
  context.expect(await site.instances()).toMatchObject([{ endedBy: 'api' }])
  context.expect((await site.cloud.state()).billUsd).toBeLessThanOrEqual(budgetUsd)
})

test.concurrent('the first burst of a new account works, on the Free plan and with a quota of 5 vCPUs', async (context) => {
  const site = await lonelySite(context)
  await site.cloud.changeAccount({ freePlan: true, vcpuQuota: 5 })
  site.open()
  await site.settles(await site.submit({ array: '1-6' }), 'succeeded')
  context.expect(new Set((await site.instances()).map(({ type }) => type))).toEqual(new Set(['c7i-flex.large']))
})

test.concurrent('an instance that dies of a KMS key is the last until `cloud resume`, and all say why', async (context) => {
  const { expect } = context
  const site = await lonelySite(context)
  const reason = 'Client.InvalidKMSKey.InvalidState'
  await site.cloud.inject({ kind: 'dies-pending', reason })
  site.open()
  const job = await site.submit()
  await expect.poll(async () => JSON.stringify(await site.client.call('job.get', job)), PATIENT).toContain(reason)
  expect(await site.instances()).toHaveLength(1)
  expect((await site.testnet.cli(0, ['doctor'])).stdout).toMatch(new RegExp(`died at launch: ${reason}.*KMS keys`))
  await site.cloud.clearFaults()
  await site.client.call('cloud.resume', {})
  await site.settles(job, 'succeeded')
})

test.concurrent('a cancel ends a frozen instance, whose lease has hours to run', async (context) => {
  const site = await lonelySite(context)
  const job = await site.submit({ whenUnreachable: 'wait', resources: { cpus: 2, time: '5h' } })
  await site.started(1)
  await site.cloud.freeze(`${(await site.instances())[0]?.id}`)
  await site.client.call('job.cancel', job)
  await site.settles(job, 'cancelled')
  context.expect(site.pids().filter(identify)).toEqual([])
})
