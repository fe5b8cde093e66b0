/** A job's caps on CPU time at sites, on the production core in virtual time. */
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { addCloud, at, FAILS, federation, HOUR, MINUTE } from '../support/federation.ts'

const usedMs = (net, site) =>
  net.runs
    .filter((run) => run.site === site && !run.worker.startsWith('rented-'))
    .reduce((sum, run) => sum + run.launch.resources.cpus * ((run.endMs ?? net.world.nowMs) - run.startMs), 0)

test('no cap is passed, whatever the tasks take, through failures, moves, stages and a restart', () => {
  const jobs = fc.record({
    capsMinutes: fc.array(fc.integer({ min: 0, max: 60 }), { minLength: 2, maxLength: 2 }),
    minutes: fc.array(fc.constantFrom(0.1, 1, 1, 2, 15), { minLength: 2, maxLength: 20 }),
    cpus: fc.integer({ min: 1, max: 2 }),
    rounds: fc.integer({ min: 1, max: 2 }),
    crashMinutes: fc.integer({ min: 0, max: 10 }),
  })
  const holds = ({ capsMinutes, minutes, cpus, rounds, crashMinutes }) => {
    const behave = (_site, { env }) => {
      const index = Number(env.PEERBATCH_TASK_INDEX)
      return { ...(index % 5 === 1 && env.PEERBATCH_ATTEMPT === '1' ? FAILS : {}), runMs: minutes[index] * MINUTE }
    }
    const net = federation([2, 4, 2], { behave })
    const bag = { command: ['sleep', 0], array: `0-${minutes.length - 1}`, resources: { cpus }, retries: 1 }
    const work = rounds > 1 ? { command: undefined, steps: { bag }, repeat: { steps: ['bag'], rounds } } : bag
    const job = net.submit(0, { ...work, siteCaps: { 'site-1': `${capsMinutes[0]}m`, 'site-2': `${capsMinutes[1]}m` } })
    net.runFor(crashMinutes * MINUTE + 1)
    net.sites[0].crash()
    net.sites[0].boot()
    net.reconnect(net.sites[0])
    net.runFor(24 * HOUR)
    expect(job.state()).toBe('succeeded')
    expect(usedMs(net, 'site-1')).toBeLessThanOrEqual(capsMinutes[0] * MINUTE)
    expect(usedMs(net, 'site-2')).toBeLessThanOrEqual(capsMinutes[1] * MINUTE)
  }
  fc.assert(fc.property(jobs, holds), { seed: 1, numRuns: 12 })
})

test('a cap is nearly used up, the job then says why it waits, and goes on when the cap is raised', () => {
  const net = federation([4])
  const job = net.submit(MINUTE, { array: '1-50', siteCaps: { 'site-1': '30m' } })
  net.runFor(HOUR)
  expect(job.progress()).toMatchObject({
    counts: { succeeded: 29, pending: 21 },
    obstacle: expect.stringContaining('cap at site-1'),
  })
  job.update({ siteCaps: { 'site-1': null } })
  net.runFor(HOUR)
  expect(job.runs()).toHaveLength(50)
})

test('a task that a cap stops costs no retry, and runs elsewhere', () => {
  const net = federation([1, 1])
  const job = net.submit(20 * MINUTE, { siteCaps: { 'site-1': '5m', 'site-2': '0s' } })
  net.runFor(10 * MINUTE)
  job.update({ siteCaps: { 'site-2': '1h' } })
  net.runFor(HOUR)
  expect(job.runs().map(({ site, result }) => [site, result])).toEqual([
    ['site-1', 'failed'],
    ['site-2', 'succeeded'],
  ])
  expect(job.history()).toContainEqual(expect.stringContaining('to keep within the cap'))
})

test('a cap that is set in mid-run counts what was used before, and stops what runs in time', () => {
  const net = federation([1, 2])
  const job = net.submit(20 * MINUTE, { array: '1-8', ...at('site-2') })
  net.runFor(25 * MINUTE)
  job.update({ siteCaps: { 'site-2': '1h' } })
  net.runFor(2 * HOUR)
  expect(usedMs(net, 'site-2')).toBeGreaterThan(59 * MINUTE)
  expect(usedMs(net, 'site-2')).toBeLessThanOrEqual(HOUR)
})

test("instances are under no cap, and make up for the home's", () => {
  const net = federation([2])
  addCloud(net.sites[0])
  const job = net.submit(MINUTE, { array: '1-60', siteCaps: { 'site-1': '10m' }, budgetUsd: 5, deadlineInMs: HOUR })
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  expect(job.progress().sites).toMatchObject([
    { name: 'site-1', succeeded: 9 },
    { name: 'site-1 (rented)', succeeded: 51 },
  ])
})
