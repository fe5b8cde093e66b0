import { expect, test } from 'vitest'
import { Random } from '../../../src/model/random.ts'
import { replay } from '../../../testnet/simulator/trace/replay.ts'

const CPUS = 16

function workload(seed, count, sites) {
  const random = new Random(seed)
  let submitSeconds = 0
  return Array.from({ length: count }, (_, id) => {
    submitSeconds += 1 + random.below(1_200 / sites)
    const runSeconds = 1 + random.below(2_000)
    const cpus = 2 ** random.below(5)
    const limitSeconds = runSeconds * (1 + random.below(4))
    return {
      id,
      home: random.below(sites),
      cpus,
      submitSeconds,
      runSeconds,
      limitSeconds,
      user: random.below(5),
      program: -1,
    }
  })
}

const play = (jobs, sites, options) =>
  replay(jobs, {
    sites: Array(sites).fill(CPUS),
    policy: 'default',
    seed: 1,
    backfill: true,
    staleSeconds: 0,
    ...options,
  })

const meanWait = (jobs, { schedule }) =>
  jobs.reduce((sum, job, at) => sum + schedule.startSeconds[at] - job.submitSeconds, 0) / jobs.length

/** EASY as Mu'alem and Feitelson describe it, written with no regard for speed. */
function textbookStarts(jobs, backfill) {
  const starts = new Map()
  const times = new Set(jobs.map((job) => job.submitSeconds))
  while (times.size > 0) {
    const now = Math.min(...times)
    times.delete(now)
    const running = () => jobs.filter((job) => starts.get(job) + job.runSeconds > now)
    const freeAt = (time) =>
      running().reduce((free, job) => free - (starts.get(job) + job.limitSeconds > time ? job.cpus : 0), CPUS)
    let shadow = null
    for (const job of jobs.filter((job) => job.submitSeconds <= now && !starts.has(job))) {
      const harmless = !shadow || now + job.limitSeconds <= shadow.time || job.cpus <= freeAt(shadow.time) - shadow.cpus
      if (job.cpus <= freeAt(now) && harmless) {
        starts.set(job, now)
        times.add(now + job.runSeconds)
      } else if (!backfill) break
      else {
        const ends = running().map((other) => starts.get(other) + other.limitSeconds)
        shadow ??= { cpus: job.cpus, time: Math.min(...ends.filter((time) => freeAt(time) >= job.cpus)) }
      }
    }
  }
  return jobs.map((job) => starts.get(job))
}

test.each([true, false])('a site alone starts every job when the textbook does (backfill: %s)', (backfill) => {
  for (let seed = 1; seed <= 8; seed++) {
    const jobs = workload(seed, 120, 1)
    const starts = textbookStarts(jobs, backfill)
    for (const scenario of ['ind', 'central-home']) {
      expect([...play(jobs, 1, { scenario, backfill }).schedule.startSeconds], scenario).toEqual(starts)
    }
  }
})

test.each(['default', 'paper'])('under %s no site is overfull and no job starts early', (policy) => {
  const jobs = workload(1, 600, 8)
  for (const scenario of ['cen', 'dec-g', 'dec-p', 'central-home', 'central-queue']) {
    const { site, startSeconds } = play(jobs, 8, { scenario, policy }).schedule
    for (const [at, job] of jobs.entries()) {
      const now = startSeconds[at] + 1e-6
      const beside = jobs.filter(
        (other, i) => site[i] === site[at] && startSeconds[i] <= now && now < startSeconds[i] + other.runSeconds,
      )
      expect(beside.reduce((sum, other) => sum + other.cpus, 0)).toBeLessThanOrEqual(CPUS)
      expect(now).toBeGreaterThan(job.submitSeconds)
    }
  }
})

test('the default policy comes near the yardstick, and beats the published one and going alone', () => {
  const jobs = workload(2, 3_000, 8)
  const wait = (scenario, policy = 'default') => meanWait(jobs, play(jobs, 8, { scenario, policy }))
  expect(wait('dec-p')).toBeLessThan(1.3 * wait('central-home'))
  expect(wait('dec-p')).toBeLessThan(wait('dec-p', 'paper') / 2)
  expect(wait('dec-p')).toBeLessThan(wait('ind') / 4)
})

test('the scheduler cannot see a run time before the job ends', () => {
  const jobs = workload(3, 500, 8)
  const first = play(jobs, 8, { scenario: 'dec-p' }).schedule
  const fork = jobs[250].submitSeconds
  const endsLater = (job, at) => first.startSeconds[at] + job.runSeconds > fork
  const stretched = jobs.map((job, at) => (endsLater(job, at) ? { ...job, runSeconds: job.limitSeconds } : job))
  const second = play(stretched, 8, { scenario: 'dec-p' }).schedule
  const before = ({ site, startSeconds }) =>
    jobs.map((_, at) => startSeconds[at] < fork && [site[at], startSeconds[at]])
  expect(before(second)).toEqual(before(first))
})
