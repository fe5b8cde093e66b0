import { expect, test } from 'vitest'
import { addCloud, federation, HOUR, MINUTE } from '../support/federation.ts'

/** Types of 2, 4 and 32 CPUs, of which the larger are the better buy, and a quota of 5. */
function newAccount() {
  const grid = federation([1])
  const refused = []
  const cpusOf = (name) => cloud.catalog.types.find((type) => type.name === name).cpus
  const refusal = ({ type }) => {
    const living = cloud.instances.filter(({ endedMs }) => endedMs === undefined)
    if (living.reduce((cpus, { request }) => cpus + cpusOf(request.type), cpusOf(type)) <= 5) return undefined
    refused.push(type)
    return { result: 'quota', message: 'VcpuLimitExceeded' }
  }
  const cloud = addCloud(grid.sites[0], { maxInstances: 100, weather: { refusal } })
  const [like] = cloud.catalog.types
  cloud.catalog.types = [2, 4, 32].map((cpus) => ({ ...like, name: `c${cpus}`, cpus, usdPerHour: 0.1 * cpus ** 0.9 }))
  return { ...grid, cloud, refused }
}

const TWO_CPUS = { resources: { cpus: 2, time: '1m' }, budgetUsd: 50 }

test('a job that follows one that met the quota gets its instance at once', () => {
  const { submit, runFor, refused } = newAccount()
  const first = submit(1_000, { ...TWO_CPUS, array: '1-40', deadlineInMs: 3 * MINUTE })
  runFor(2 * MINUTE + 30_000)
  expect([first.state(), refused.length > 0]).toEqual(['succeeded', true])
  const second = submit(1_000, { ...TWO_CPUS, deadlineInMs: 3 * MINUTE })
  runFor(90_000)
  expect(second.state()).toBe('succeeded')
})

test('a job that the quota makes late uses all of it, is told so, and is refused only a few times', () => {
  const { submit, runFor, refused } = newAccount()
  const job = submit(50_000, { ...TWO_CPUS, array: '1-200', deadlineInMs: 20 * MINUTE })
  runFor(4 * MINUTE)
  expect(job.progress()).toMatchObject({
    counts: { running: 2 },
    warning: expect.stringContaining('VcpuLimitExceeded'),
  })
  expect(refused.length).toBeLessThan(20)
  runFor(3 * HOUR)
  expect(job.state()).toBe('succeeded')
})

test('a launch that is throttled, and then refused, holds no money', () => {
  const { submit, runFor, sites } = federation([1])
  const answers = ['throttled', 'quota']
  addCloud(sites[0], { weather: { refusal: () => ({ result: answers.shift(), message: 'no' }) } })
  submit(MINUTE, TWO_CPUS)
  runFor(MINUTE)
  expect(sites[0].disk.instances()).toMatchObject([{ phase: 'ended', costUsd: 0 }])
})

test('nor does one that is throttled until its job is cancelled', () => {
  const { submit, runFor, sites } = federation([1])
  addCloud(sites[0], { weather: { refusal: () => ({ result: 'throttled', message: 'no' }) } })
  const job = submit(MINUTE, TWO_CPUS)
  runFor(MINUTE)
  job.cancel()
  runFor(MINUTE)
  expect(sites[0].disk.instances()).toMatchObject([{ phase: 'ended', costUsd: 0 }])
})

test('a task that is too large for the quota says so', () => {
  const { submit, runFor } = newAccount()
  const job = submit(MINUTE, { resources: { cpus: 8 }, budgetUsd: 50 })
  runFor(3 * MINUTE)
  expect(job.progress().warning).toContain('VcpuLimitExceeded')
})

test.each([
  ['account', 1, 'instances die at launch (the reason)'],
  ['provider', 3, 'instances die at launch (the reason)'],
])("instances that die at launch through the %s's fault stop after %i, across a restart", (cause, count, warning) => {
  const { submit, runFor, sites } = federation([1])
  const cloud = addCloud(sites[0])
  const act = cloud.act.bind(cloud)
  cloud.act = (action, answer) => {
    for (const instance of cloud.instances) cloud.end(instance)
    const failure = { cause, message: 'the reason' }
    act(action, (event) => answer({ ...event, instances: event.instances?.map((seen) => ({ ...seen, failure })) }))
  }
  const job = submit(MINUTE, TWO_CPUS)
  runFor(HOUR)
  sites[0].crash()
  sites[0].boot()
  runFor(HOUR)
  expect([cloud.instances.length, job.progress().warning]).toEqual([count, expect.stringContaining(warning)])
})
