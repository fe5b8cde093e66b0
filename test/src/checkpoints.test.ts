import { expect, test } from 'vitest'
import { OWN_CAPABILITIES } from '../../protocols/capabilities.ts'
import type { Launch } from '../../protocols/worker.ts'
import { checkpointAt, partDoneBefore } from '../../testnet/simulator/scenario/checkpoints.ts'
import { addCloud, at, cluster, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const SAVES = { checkpoint: { paths: ['state'] } }

/** The task goes on from its checkpoint, and can save at any moment. */
function behave(_site: string, launch: Launch) {
  const [wholeMs, done] = [Number(launch.command?.[1]), partDoneBefore(launch)]
  return { runMs: wholeMs * (1 - done), saved: (ranMs: number) => checkpointAt(done + ranMs / wholeMs) }
}

const lends = (lending: object, cpus = 1) => ({ cpus, settings: { lending: { sites: 'all', ...lending } } })
const workedMs = (job: { runs(): { startMs: number; endMs: number }[] }) =>
  job.runs().reduce((sum, { startMs, endMs }) => sum + endMs - startMs, 0)

test.each([
  ["a site's maxTime", lends({ maxTimeMs: HOUR })],
  ["a batch system's limit", cluster(1, { maxTimeSeconds: 3_600 })],
])('a task that is longer than %s runs in slices, whose grace lies within that, at no cost in retries', (_, site) => {
  const { submit, runFor } = federation([1, site], { behave })
  const job = submit(10 * HOUR, { ...SAVES, ...at('site-2'), resources: { time: '11h' } })
  runFor(11 * HOUR)
  expect([job.state(), job.runs().length]).toEqual(['succeeded', 11])
  expect(workedMs(job)).toBeCloseTo(10 * HOUR, -1)
  for (const { launch } of job.runs()) expect(1000 * launch.timeSeconds + launch.graceMs).toBeLessThanOrEqual(HOUR)
  expect(job.tasks()[0].checkpoint).toBeUndefined()
})

test('what a task has used covers all of its slices, so that it tells how much to ask for', () => {
  const usageOf = (launch: Launch) => ({ cpuSeconds: 100, peakMemoryMiB: partDoneBefore(launch) > 0 ? 10 : 900 })
  const { submit, runFor } = federation([1, lends({ maxTimeMs: HOUR })], {
    behave: (site, launch) => ({ ...behave(site, launch), usage: usageOf(launch) }),
  })
  const job = submit(150 * MINUTE, { ...SAVES, ...at('site-2') })
  runFor(3 * HOUR)
  const [usage, wholeMs] = [{ cpuSeconds: 300, peakMemoryMiB: 900 }, expect.closeTo(150 * MINUTE, -1)]
  expect(job.tasks()).toMatchObject([{ state: 'succeeded', ranMs: wholeMs, usage }])
  expect(job.progress().usage).toMatchObject({ ...usage, ranMs: wholeMs, longestMs: wholeMs })
})

test('its own time limit counts all of its slices, and a retry goes on from where it stopped', () => {
  const { submit, runFor } = federation([1, lends({ maxTimeMs: HOUR })], { behave })
  const job = submit(4 * HOUR, { ...SAVES, ...at('site-2'), resources: { time: '150m' } })
  runFor(5 * HOUR)
  expect([job.state(), job.tasks()[0].reason]).toEqual(['failed', expect.stringMatching(/^time limit/)])
  expect(workedMs(job)).toBeCloseTo(150 * MINUTE, -1)
  job.retry()
  runFor(5 * HOUR)
  expect(job.state()).toBe('succeeded')
  expect(workedMs(job)).toBeCloseTo(4 * HOUR, -1)
})

test.each([
  ['saves nothing', () => undefined, 3],
  ['saves the same again', () => checkpointAt(0.1), 4],
])('a task that %s fails, and says so', (_, saved, slices) => {
  const { submit, runFor } = federation([1, lends({ maxTimeMs: HOUR })], { behave: () => ({ saved }) })
  const job = submit(10 * HOUR, { ...SAVES, ...at('site-2'), retries: 5 })
  runFor(10 * HOUR)
  expect([job.state(), job.runs().length]).toEqual(['failed', slices])
  expect(job.tasks()[0].reason).toMatch(/^no progress: 3 slices in a row left no new checkpoint, the last at site-2/)
})

test('a drain moves it, and a site that is too old for checkpoints never gets it', () => {
  const old = { cpus: 8, capabilities: OWN_CAPABILITIES.filter((name) => name !== 'checkpoints') }
  const { submit, runFor, sites, add } = federation([1, 1, old], { behave })
  const job = submit(HOUR, { ...SAVES, placement: { excludeSites: ['site-1'] } })
  runFor(25 * MINUTE)
  add(1)
  sites[1].dispatch({ type: 'drain', now: false })
  runFor(HOUR)
  expect([job.state(), sitesOf(job)]).toEqual(['succeeded', ['site-2', 'site-4']])
  expect(workedMs(job)).toBeCloseTo(HOUR, -1)
})

test("a stale attempt that comes back does not replace its successor's checkpoint", () => {
  const { submit, runFor, sites, add, isolate, reconnect } = federation([1, 1], { behave })
  const job = submit(10 * HOUR, { ...SAVES, placement: { excludeSites: ['site-1'] } })
  runFor(25 * MINUTE)
  isolate(sites[1])
  add(1)
  runFor(HOUR)
  reconnect(sites[1])
  for (let minutes = 0; minutes < 30; minutes++) {
    runFor(MINUTE)
    expect(job.tasks()[0].checkpoint.site).toBe('site-3')
  }
  expect(partDoneBefore(job.runs()[1].launch)).toBeCloseTo((20 * MINUTE) / (10 * HOUR))
})

test('after reclaimAfter, as many checkpointing guests are moved as make room for the owner, and no other guest', () => {
  const { submit, runFor, sites, world } = federation([1, lends({ reclaimAfterMs: 5 * MINUTE }, 3)], { behave })
  const plain = submit(2 * HOUR, at('site-2'))
  const saving = submit(2 * HOUR, { ...SAVES, ...at('site-2'), array: '1-2' })
  runFor(MINUTE)
  const submittedMs = world.nowMs
  const own = submit(10 * MINUTE, at('site-2'), sites[1])
  runFor(HOUR)
  expect(own.runs()[0].startMs - submittedMs).toBeCloseTo(5 * MINUTE, -3)
  const wide = submit(MINUTE, { ...at('site-2'), resources: { cpus: 3 } }, sites[1])
  runFor(30 * MINUTE)
  expect([plain.runs().length, saving.runs().length, wide.runs().length]).toEqual([1, 3, 0])
  runFor(2 * HOUR)
  expect([plain, saving, wide].map((job) => job.state())).toEqual(['succeeded', 'succeeded', 'succeeded'])
  expect(workedMs(saving)).toBeCloseTo(4 * HOUR, -1)
})

const RENTED = { resources: { cpus: 4, time: '30h' }, budgetUsd: 100 }

test('a long task is put on a spot instance only if it takes checkpoints', () => {
  const markets = [{}, SAVES].map((spec) => {
    const { submit, runFor, sites } = federation([1], { behave })
    const cloud = addCloud(sites[0], { spotUsdPerHour: 0.3 })
    submit(25 * HOUR, { ...RENTED, ...spec })
    runFor(10 * MINUTE)
    return cloud.instances.map(({ request }) => request.market)
  })
  expect(markets).toEqual([['on-demand'], ['spot']])
})

test('a task is warned before its lease ends, within the budget, and loses nothing when more money comes', () => {
  const { submit, runFor, sites } = federation([1], { behave })
  const cloud = addCloud(sites[0])
  const job = submit(3 * HOUR, { ...SAVES, resources: { cpus: 4, time: '4h' }, budgetUsd: 2 })
  runFor(4 * HOUR)
  expect(job.history().join('\n')).toContain("with a new checkpoint: its instance's lease is about to end")
  expect(cloud.billUsd).toBeLessThanOrEqual(2)
  expect([job.state(), workedMs(job) > 100 * MINUTE]).toEqual(['pending', true])
  job.update({ budgetUsd: 3.5 })
  runFor(4 * HOUR)
  expect(job.state()).toBe('succeeded')
  expect(workedMs(job)).toBeLessThan(3 * HOUR + SECOND)
  expect(cloud.billUsd).toBeLessThanOrEqual(3.5)
})
