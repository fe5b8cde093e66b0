import { describe, expect, test } from 'vitest'
import { JobSpec } from '../../protocols/job-spec.ts'
import { withDefaults } from '../../src/model/jobs/defaults.ts'
import { addCloud, at, FAILS, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'
import { step } from '../support/workflows.ts'

const reason = 'cannot start tool: no such program on PATH'
const MISSING = { runMs: 1, outcome: { result: 'failed', reason, exitCode: 127 } }
const succeededAt = (job) => [...new Set(job.runs().flatMap((run) => (run.result === 'succeeded' ? run.site : [])))]
const brokenAt = (sites, how) => (site) => (sites.includes(site) ? how : {})

describe('a task that cannot start', () => {
  test.each([
    ['alone', {}],
    ['in an array', { array: '1-200' }],
    ['that must never run twice', { array: '1-20', whenUnreachable: 'wait' }],
    ['in a workflow', { steps: { a: step(9), b: step(9), c: step(9, { array: '1-9', needs: ['a', 'b'] }) } }],
  ])('%s goes elsewhere, at no cost in retries', (_case, spec) => {
    const lacking = ['site-1', 'site-2', 'site-3', 'site-4', 'site-5', 'site-6', 'site-7']
    const net = federation([2, 2, 2, 2, 2, 2, 2, 4], { behave: brokenAt(lacking, MISSING) })
    const job = net.submit(100, spec)
    net.runFor(10 * SECOND)
    expect([job.state(), succeededAt(job)]).toEqual(['succeeded', ['site-8']])
    expect(job.runs().length - job.progress().counts.succeeded).toBeLessThan(60)
  })

  test.each([{}, { array: '1-2500' }, { array: '1-9%2' }, { steps: { a: step(1) } }])(
    'anywhere fails at once, and names the sites: %j',
    (spec) => {
      const net = federation([2, 2, { cpus: 2, settings: { lending: { sites: 'none' } } }], { behave: () => MISSING })
      const job = net.submit(1, { ...spec, retries: 3 })
      net.runFor(SECOND)
      expect(job.state()).toBe('failed')
      expect(job.progress().firstFailure).toMatch(/cannot start tool: .*\(tried at site-[12], site-[12], and no other/)
      expect(job.runs().length).toBeLessThanOrEqual(8)
    },
  )

  test('is judged by itself where tasks have programs of their own', () => {
    for (const seed of [1, 2, 3, 4, 5]) {
      const behave = (site, { command }) => (command[0] === site ? {} : MISSING)
      const net = federation([2, 2, 2], { behave, seed })
      const sweep = { tool: ['site-1', 'nowhere', 'site-3'], n: [1, 2, 3, 4, 5, 6, 7, 8] }
      const job = net.submit(0, { command: ['{tool}', 100], sweep })
      net.runFor(5 * SECOND)
      expect(job.progress().counts).toMatchObject({ succeeded: 16, failed: 8 })
      expect(new Set(job.runs().map(({ index, site }) => `${index} ${site}`)).size).toBe(job.runs().length)
    }
  })

  test('waits for an absent site that its user named, across a restart', () => {
    const net = federation([2, 2], { behave: brokenAt(['site-1'], MISSING) })
    net.isolate(net.sites[1])
    const job = net.submit(1, at('site-1', 'site-2'))
    net.runFor(MINUTE)
    net.sites[0].crash()
    net.sites[0].boot()
    net.runFor(MINUTE)
    expect(job.progress().obstacle).toMatch(/no site named site-2 is connected; site-1 cannot start tool/)
    net.reconnect(net.sites[1])
    net.runFor(SECOND)
    expect([job.state(), sitesOf(job)]).toEqual(['succeeded', ['site-1', 'site-2']])
  })

  test('waits for a site that has been running its job, while that is drained', () => {
    const net = federation([2, 2], { behave: brokenAt(['site-1'], MISSING) })
    const job = net.submit(SECOND, { array: '1-20' })
    net.runFor(3 * SECOND)
    net.sites[1].dispatch({ type: 'drain', now: false })
    net.runFor(MINUTE)
    net.sites[1].dispatch({ type: 'resume' })
    net.runFor(HOUR)
    expect(job.state()).toBe('succeeded')
  })

  test('on instances stops the renting, and the home carries on', () => {
    const net = federation([1])
    const { behave } = net.world.physics
    net.world.physics.behave = (site, launch, worker) =>
      worker.id.startsWith('rented-') ? MISSING : behave(site, launch)
    const cloud = addCloud(net.sites[0])
    const job = net.submit(MINUTE, { array: '1-100', budgetUsd: 20, deadlineInMs: 30 * MINUTE })
    net.runFor(2 * HOUR)
    expect(job.state()).toBe('succeeded')
    expect(job.history().join()).toContain('site-1 (rented) is passed over')
    expect(cloud.billUsd).toBeLessThan(0.3)
  })
})

describe('a retry', () => {
  test('gives a site that could not start the job another chance', () => {
    const lacking = ['site-1']
    const net = federation([2], { behave: brokenAt(lacking, MISSING) })
    const job = net.submit(1, { array: '1-9' })
    net.runFor(SECOND)
    lacking.pop()
    job.retry()
    net.runFor(SECOND)
    expect(job.state()).toBe('succeeded')
  })

  function failedAtSite3(spec = { array: '1-60' }) {
    const broken = ['site-3']
    // Some tasks fail at the sound sites too, and so have no reason of their own to keep off site-3.
    let isFlaky = true
    const behave = (site, { env }) =>
      broken.includes(site) || (isFlaky && env.PEERBATCH_TASK_INDEX % 10 === 0) ? FAILS : {}
    const net = federation([2, 2, 8], { behave })
    const job = net.submit(SECOND, spec)
    net.runFor(MINUTE)
    expect(job.state()).toBe('failed')
    net.runs.length = 0
    isFlaky = false
    return { net, job, broken }
  }

  test.each([{ array: '1-60' }, { steps: { a: step(SECOND, { array: '1-60' }) } }])(
    'keeps off a site that was set aside, across a restart: %j',
    (spec) => {
      const { net, job } = failedAtSite3(spec)
      net.sites[0].crash()
      net.sites[0].boot()
      net.reconnect(net.sites[0])
      job.retry()
      net.runFor(MINUTE)
      expect(job.state()).toBe('succeeded')
      expect(
        net.messages.filter(({ to, message }) => message.type === 'assign' && to === 'site-3').at(-1).atMs,
      ).toBeLessThan(MINUTE)
    },
  )

  test.each([{ sites: ['site-3'] }, { excludeSites: ['site-1', 'site-2'] }])('goes there at once with %j', (choice) => {
    const { net, job, broken } = failedAtSite3()
    broken.pop()
    job.retry(undefined, choice)
    net.runFor(10 * SECOND)
    expect([job.state(), succeededAt(job)]).toEqual(['succeeded', ['site-3']])
  })

  test('keeps the only site busy, though every task failed there', () => {
    let isBroken = true
    const net = federation([4], { behave: () => (isBroken ? FAILS : {}) })
    const job = net.submit(SECOND, { array: '1-40' })
    net.runFor(MINUTE)
    isBroken = false
    job.retry()
    net.runFor(11 * SECOND)
    expect(job.state()).toBe('succeeded')
  })

  test('adds to the exclusions, in a workflow for every step', () => {
    const net = federation([2, 2, 2, 2], { behave: brokenAt(['site-2'], FAILS) })
    const steps = {
      a: step(1, at('site-2')),
      b: step(SECOND, { array: '1-20', needs: ['a'] }),
      c: step(1, { needs: ['b'], ...at('site-3', 'site-4') }),
    }
    const job = net.submit(0, { steps, placement: { excludeSites: ['site-1'] } })
    net.runFor(SECOND)
    job.retry(undefined, { sites: 'any', excludeSites: ['site-2', 'site-3'] })
    net.runFor(MINUTE)
    expect([job.state(), succeededAt(job)]).toEqual(['succeeded', ['site-4']])
  })

  test.each([
    [[2, 2], 1],
    [[1, 4], 20],
  ])('does not wait for the objective of the site where its task failed: %j', (plan, failing) => {
    let fails = true
    const behave = (site, { env }) =>
      fails && env.PEERBATCH_TASK_INDEX === `${failing}` ? FAILS : { runMs: site === 'site-1' ? 100 : 900 }
    const net = federation(plan, { behave })
    const jobs = [0, 1].map((retries) => {
      const job = net.submit(retries, { array: '1-20', retries })
      net.runFor(9 * SECOND)
      expect(job.state()).toBe('failed')
      return job
    })
    fails = false
    for (const job of jobs) job.retry()
    net.runFor(3 * SECOND)
    expect(jobs.map((job) => job.progress().obstacle ?? job.state())).toEqual(['succeeded', 'succeeded'])
  })
})

test('a site is said to fail what others finish only once they have finished something', () => {
  const net = federation([2, 8], { behave: brokenAt(['site-2'], FAILS) })
  const job = net.submit(HOUR, { array: '1-40' })
  net.runFor(MINUTE)
  expect(job.history().filter((line) => line.includes('set aside'))).toEqual([
    'site-2 is set aside: its latest tasks failed or never started, while others are under way elsewhere',
  ])
})

test("a job's exclusions add to those of its home", () => {
  const defaults = { resources: {}, placement: { excludeSites: ['abroad'] } }
  const excludedWith = (excludeSites) =>
    withDefaults(JobSpec.parse({ script: 'true', placement: { excludeSites } }), defaults)
  expect(excludedWith(['slow']).spec.placement.excludeSites).toEqual(['abroad', 'slow'])
  expect(excludedWith([]).spec.placement.excludeSites).toEqual(['abroad'])
  expect(excludedWith(['slow']).applied).toContain('not abroad')
})
