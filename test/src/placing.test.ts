import { describe, expect, test } from 'vitest'
import { PAPER_CASA } from '../../src/policy/casa/paper-policy.ts'
import { at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

describe('matching', () => {
  const special = {
    cpus: 8,
    memoryMiB: 2 ** 22,
    gpuDevices: ['0'],
    gpuType: 'a100',
    os: 'darwin',
    arch: 'arm64',
    labels: { python: '3.12' },
  }

  test.each([
    [{ resources: { cpus: 8 } }, 'has no machine with 8 CPUs'],
    [{ resources: { memory: '2T' } }, 'has no machine with 2 TiB of memory'],
    [{ resources: { gpus: 1 } }, 'has no machine with 1 GPU'],
    [{ resources: { gpuType: 'a100' } }, 'has no machine with 1 GPU'],
    [{ requires: { os: 'darwin' } }, 'does not run darwin'],
    [{ requires: { arch: 'arm64' } }, 'is not arm64'],
    [{ requires: { labels: { python: '3.12' } } }, 'lacks the label python=3.12'],
  ])('%j waits, saying why, until a site that fits appears', (spec, lack) => {
    const net = federation([2, 2])
    const job = net.submit(SECOND, spec)
    net.runFor(HOUR)
    expect(job.state()).toBe('pending')
    expect(job.progress().obstacle).toBe(`no known site can run it: site-1 ${lack}; site-2 ${lack}`)

    net.add(special)
    net.runFor(2 * SECOND)
    expect(job.state()).toBe('succeeded')
    expect(job.progress().obstacle).toBeUndefined()
    expect(sitesOf(job)).toEqual(['site-3'])
  })

  test('a job that only one of thirty sites can run finds it at once', () => {
    const net = federation([...Array(29).fill(1), special])
    const job = net.submit(SECOND, { resources: { gpus: 1 } })
    net.runFor(2 * SECOND)
    expect(sitesOf(job)).toEqual(['site-30'])
  })

  test('a site lends only to whom, as much and as long as it says', () => {
    const lending = { sites: ['site-1'], maxCpus: 2, maxTimeMs: MINUTE }
    const net = federation([1, 1, { cpus: 8, settings: { lending } }])
    const stranger = net.submit(SECOND, at('site-3'), net.sites[1])
    const wide = net.submit(SECOND, { ...at('site-3'), resources: { cpus: 3 } })
    const long = net.submit(SECOND, { ...at('site-3'), resources: { time: '2m' } })
    const unlimited = net.submit(HOUR, { ...at('site-3'), array: '1-3' })
    net.runFor(10 * MINUTE)

    expect(stranger.progress().obstacle).toContain('site-3 does not lend to site-2')
    expect(wide.progress().obstacle).toContain('lends at most 2 CPUs')
    expect(long.progress().obstacle).toContain('at most 1m')
    expect(unlimited.runs().map(({ startMs }) => Math.floor(startMs / MINUTE))).toEqual([0, 0, 1])
    expect(unlimited.tasks().map(({ reason }) => reason)).toEqual(
      Array(3).fill(expect.stringMatching(/^time limit reached .*site-3/)),
    )
  })
})

describe('choosing among offers', () => {
  const AWAY = { placement: { excludeSites: ['site-1'] } }

  test('a request shows the shape of the work and nothing else', () => {
    const net = federation([1, 1])
    net.submit(SECOND, { name: 'secret', env: { KEY: 'secret' }, command: ['secret', 1], ...AWAY })
    net.runFor(5)
    expect(net.messages.map(({ message }) => message.type)).toEqual(['request'])
    expect(JSON.stringify(net.messages)).not.toContain('secret')
  })

  test('a round asks six neighbours', () => {
    const net = federation(Array(20).fill(1))
    net.submit(SECOND, AWAY)
    net.runFor(MINUTE)
    expect(net.messages.filter(({ message }) => message.type === 'request')).toHaveLength(6)
  })

  test.each([
    ['in batches while every site is full', 1, true],
    ['one by one while there are free slots', 100, false],
  ])('jobs that pour in ask %s, and a later one asks at once', (_, cpus, isBatched) => {
    const net = federation([1, 2 * cpus])
    const askedAt = () => net.messages.filter(({ message }) => message.type === 'request').map(({ atMs }) => atMs)
    const jobs = Array.from({ length: 120 }, () => {
      net.runFor(3)
      return net.submit(HOUR)
    })
    net.runFor(SECOND)
    expect(jobs.filter((job) => job.state() === 'pending')).toEqual([])
    expect(new Set(askedAt()).size < jobs.length / 2).toBe(isBatched)

    const { nowMs } = net.world
    net.submit(HOUR)
    net.runFor(1)
    expect(askedAt().at(-1)).toBe(nowMs)
  })

  test('equal offers are drawn by lot', () => {
    const winners = Array.from({ length: 30 }, (_, seed) => {
      const net = federation([2, 2, 2, 2], { seed })
      const job = net.submit(SECOND, AWAY)
      net.runFor(MINUTE)
      return sitesOf(job)[0]
    })
    expect(new Set(winners)).toEqual(new Set(['site-2', 'site-3', 'site-4']))
  })

  test('the published draw favours a site in proportion to 1 / (time to finish)', () => {
    const settings = { casa: { ...PAPER_CASA, informs: 'never' } }
    let atIdle = 0
    for (let seed = 0; seed < 400; seed++) {
      const net = federation(
        [
          { cpus: 1, settings },
          { cpus: 1, settings },
        ],
        { seed },
      )
      // One runs, which the published bid does not see, and two wait: three hours against one.
      for (let busy = 0; busy < 3; busy++) net.submit(HOUR, { ...at('site-1'), resources: { time: '1h' } })
      net.runFor(MINUTE)
      const job = net.submit(SECOND, { resources: { time: '1h' } })
      net.runFor(MINUTE)
      atIdle += job.runs().length
    }
    expect(atIdle / 400).toBeCloseTo(0.75, 1)
  })

  test('the tightest free site wins, which leaves the wide one for wide work', () => {
    const net = federation([1, 16, 2, 8])
    const narrow = net.submit(HOUR, { resources: { cpus: 2 } })
    net.runFor(SECOND)
    expect(sitesOf(narrow)).toEqual(['site-3'])
  })

  test('a long task joins long work rather than hold up a site that is about to empty', () => {
    const net = federation([1, 8, 8])
    net.submit(MINUTE, { ...at('site-3'), resources: { cpus: 7, time: '2m' } })
    net.submit(9 * HOUR, { ...at('site-2'), resources: { cpus: 5, time: '10h' } })
    net.runFor(5 * SECOND)
    const long = net.submit(9 * HOUR, { ...AWAY, resources: { time: '10h' } })
    net.runFor(SECOND)
    expect(sitesOf(long)).toEqual(['site-2'])
  })

  test('offers not yet taken up weigh on later ones', () => {
    const net = federation([1, 1])
    for (let job = 0; job < 2; job++) net.submit(HOUR, { ...at('site-2'), resources: { time: '1h' } })
    net.runFor(15)
    const offers = net.messages.filter(({ message }) => message.type === 'accept')
    expect(offers.map(({ message }) => message.offer.waves[0].startMs)).toEqual([0, HOUR])
  })

  test('homes that race for one slot all start at once, as the losers are refused and ask again', () => {
    const net = federation([1, 1, 1, 2, 8])
    const jobs = net.sites.slice(0, 3).map((home) => net.submit(HOUR, { resources: { cpus: 2 } }, home))
    net.runFor(SECOND / 2)
    expect(jobs.map((job) => job.state())).toEqual(['running', 'running', 'running'])
    expect(jobs.flatMap((job) => job.history()).join()).toContain('site-4 refused 1 task')
  })

  test("estimates go by a user's earlier runs, not by the limit", () => {
    const net = federation([1, 1])
    const spec = { ...at('site-2'), resources: { time: '24h' } }
    for (const pauseMs of [HOUR, 5 * SECOND]) {
      net.submit(10 * MINUTE, spec)
      net.runFor(pauseMs)
    }
    const third = net.submit(10 * MINUTE, spec)
    net.runFor(SECOND)
    expect(third.history().at(-1)).toMatch(/expected to start in about 9m5\ds/)
  })
})

describe('backfilling', () => {
  test('a task passes a wide one only if it cannot delay it', () => {
    const net = federation([4])
    const submit = (cpus, minutes, time = `${minutes}m`) => {
      const job = net.submit(minutes * MINUTE, { resources: { cpus, time: time || undefined } })
      net.runFor(1)
      return job
    }
    const jobs = [submit(2, 60), submit(3, 10), submit(2, 120), submit(2, 1, ''), submit(1, 120), submit(1, 30)]
    net.runFor(24 * HOUR)
    expect(jobs.map((job) => Math.round(job.runs()[0].startMs / MINUTE))).toEqual([0, 60, 70, 120, 0, 0])
  })

  test('tasks get GPUs of their own, and memory is never oversubscribed', () => {
    const net = federation([{ cpus: 8, memoryMiB: 4096, gpuDevices: ['2', '5', '7'] }])
    const job = net.submit(MINUTE, { array: '1-3', resources: { gpus: 1, memory: '2G' } })
    net.runFor(SECOND)
    expect(job.runs().map(({ launch }) => launch.gpuDevices)).toEqual([['2'], ['5']])
  })
})

describe('moving queued work', () => {
  function queuedBehindLongWork(spec = {}) {
    const net = federation([1, 1, 1])
    net.submit(10 * HOUR, { ...at('site-1'), resources: { time: '20h' } })
    net.submit(5 * HOUR, { ...at('site-2'), resources: { time: '6h' } })
    const early = net.submit(20 * HOUR, { ...at('site-3'), resources: { time: '30h' } })
    net.runFor(SECOND)
    const job = net.submit(MINUTE, spec)
    net.runFor(2 * HOUR)
    expect(job.tasks()).toMatchObject([{ state: 'queued', site: 'site-2' }])
    early.cancel()
    net.runFor(SECOND)
    return { net, job }
  }

  test('a task moves within a second to a site that comes free early', () => {
    const { job } = queuedBehindLongWork()
    expect(sitesOf(job)).toEqual(['site-3'])
    expect(job.history()).toContain('moved 1 task from site-2 to site-3, expected to start now')
  })

  test('a move names the site that had the offer, so that the new host stops counting on that offer', () => {
    const { net } = queuedBehindLongWork()
    const { message } = net.messages.findLast(({ message }) => message.type === 'assign')
    expect(message.offer.asker).toBe(net.sites[1].member.id)
  })

  test('waiting costs few messages', () => {
    const { net } = queuedBehindLongWork()
    expect(net.messages.filter(({ message }) => message.type === 'inform').length).toBeLessThan(30)
  })

  test('it never moves to a site that the job excludes', () => {
    const { job } = queuedBehindLongWork({ placement: { excludeSites: ['site-3'] } })
    expect(job.tasks()).toMatchObject([{ state: 'queued', site: 'site-2' }])
  })

  test('a small gain is no reason to move', () => {
    const net = federation([1])
    net.submit(HOUR, { resources: { time: '1h' } })
    const job = net.submit(MINUTE)
    net.runFor(SECOND)
    net.submit(45 * MINUTE, { ...at('site-2'), resources: { time: '45m' } }, net.add(1))
    net.runFor(20 * MINUTE)
    expect(job.tasks()).toMatchObject([{ site: 'site-1', moves: 0 }])
  })
})
