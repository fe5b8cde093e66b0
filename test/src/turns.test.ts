import { describe, expect, test } from 'vitest'
import { at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const startOf = (job) => job.runs()[0].startMs
const running = (runs, atMs) => runs.filter(({ startMs, endMs = Infinity }) => startMs <= atMs && atMs < endMs)
const peak = (runs) => Math.max(0, ...runs.map(({ startMs }) => running(runs, startMs).length))
const uneven = (_site, { env, command }) => ({
  runMs: Number(command[1]) * (1 + ((Number(env.PEERBATCH_TASK_INDEX) * 37) % 100) / 100),
})

describe('taking turns', () => {
  test.each([1, 2, 3, 4, 5])('a small job gets the next free slot under a 100,000-task sweep (seed %i)', (seed) => {
    const { submit, runFor, world } = federation([4, 4, 4], { seed, behave: uneven })
    const sweep = submit(10 * MINUTE, { array: '1-100000', user: 'ada' })
    runFor(HOUR + seed * 7 * MINUTE)
    const submittedMs = world.nowMs
    const small = submit(SECOND, { user: 'bob' })
    runFor(HOUR)
    // A slot that was already free, or came free while the job was being made known, does not count.
    const freedMs = sweep.runs().flatMap(({ endMs }) => (endMs > submittedMs + 2 * SECOND ? [endMs] : []))
    expect(startOf(small)).toBeLessThan(Math.min(...freedMs) + SECOND)
  })

  test('two sweeps of one site come to hold equal parts', () => {
    const { submit, runFor, world } = federation([8], { behave: uneven })
    const first = submit(MINUTE, { array: '1-1000', user: 'ada' })
    runFor(5 * MINUTE)
    const second = submit(3 * MINUTE, { array: '1-1000', user: 'bob' })
    runFor(10 * MINUTE)
    expect([first, second].map((job) => running(job.runs(), world.nowMs).length)).toEqual([4, 4])
  })

  test('a site gets no more as a guest for having more users', () => {
    const { submit, runFor, sites, world } = federation([1, 1, 8], { behave: uneven })
    const sweep = (user, home) => submit(MINUTE, { array: '1-1000', user, ...at('site-3') }, home)
    const jobs = [sweep('ada', sites[0]), sweep('bob', sites[0]), sweep('cy', sites[1])]
    runFor(15 * MINUTE)
    expect(jobs.map((job) => running(job.runs(), world.nowMs).length)).toEqual([2, 2, 4])
  })

  test("a site's own users go before guests that came earlier", () => {
    const { submit, runFor, sites } = federation([1, 1])
    const guests = [1, 2].map(() => submit(MINUTE, at('site-2')))
    runFor(10 * SECOND)
    const own = [1, 2].map(() => submit(MINUTE, at('site-2'), sites[1]))
    runFor(HOUR)
    expect(Math.max(...own.map(startOf))).toBeLessThan(Math.max(...guests.map(startOf)))
  })
})

describe('lending', () => {
  const lends = (lending) => ({ settings: { lending: { sites: 'all', ...lending } } })

  test('maxCpus holds for the site, however many workers it has', () => {
    const { submit, runFor, sites } = federation([1, { cpus: 4, ...lends({ maxCpus: 3 }) }])
    sites[1].addWorker({ cpus: 4 }, 'spare')
    const job = submit(MINUTE, { array: '1-20', ...at('site-2') })
    runFor(HOUR)
    expect([job.state(), peak(job.runs())]).toEqual(['succeeded', 3])
  })

  test('maxGpus bounds the GPUs that guests hold, and refuses a task that needs more', () => {
    const { submit, runFor } = federation([1, { cpus: 8, gpuDevices: ['0', '1', '2'], ...lends({ maxGpus: 2 }) }])
    const narrow = submit(MINUTE, { array: '1-6', resources: { gpus: 1 } })
    const wide = submit(MINUTE, { resources: { gpus: 3 } })
    runFor(HOUR)
    expect([narrow.state(), peak(narrow.runs())]).toEqual(['succeeded', 2])
    expect(wide.progress().obstacle).toContain('site-2 lends at most 2 GPUs')
  })

  test('a guest that cannot start within maxWait is declined, and one that is overtaken goes home', () => {
    const { submit, runFor, sites } = federation([1, { cpus: 1, ...lends({ maxWaitMs: 5 * MINUTE }) }])
    submit(4 * MINUTE, { resources: { time: '4m' }, ...at('site-2') }, sites[1])
    runFor(SECOND)
    const guest = submit(MINUTE, at('site-2'))
    runFor(SECOND)
    submit(HOUR, { resources: { time: '1h' }, ...at('site-2') }, sites[1])
    runFor(10 * MINUTE)
    expect(guest.history().join('\n')).toContain("keeps a guest's task waiting for at most 5m")
    expect(guest.progress().obstacle).toContain('site-2 cannot start it within 5m')
    runFor(2 * HOUR)
    expect(guest.state()).toBe('succeeded')
  })

  test('a drained site finishes its guests, takes no more across a restart, and lends again once resumed', () => {
    const { submit, runFor, sites, reconnect } = federation([1, 2])
    const job = submit(MINUTE, { array: '1-6', ...at('site-2') })
    runFor(10 * SECOND)
    sites[1].dispatch({ type: 'drain', now: false })
    runFor(SECOND)
    sites[1].crash()
    sites[1].boot()
    reconnect(sites[1])
    runFor(HOUR)
    expect(job.progress()).toMatchObject({ counts: { succeeded: 2 }, obstacle: expect.stringContaining('is drained') })
    sites[1].dispatch({ type: 'resume' })
    runFor(HOUR)
    expect([job.state(), job.runs().length]).toEqual(['succeeded', 6])
  })

  test('draining now sends running guests home at no cost in retries, and leaves own tasks alone', () => {
    const { submit, runFor, sites } = federation([1, 2])
    submit(20 * SECOND, at('site-1'))
    const own = submit(HOUR, at('site-2'), sites[1])
    runFor(SECOND)
    const guest = submit(HOUR)
    runFor(MINUTE)
    sites[1].dispatch({ type: 'drain', now: true })
    runFor(2 * HOUR)
    expect([guest.state(), sitesOf(guest)]).toEqual(['succeeded', ['site-2', 'site-1']])
    expect([own.state(), sitesOf(own)]).toEqual(['succeeded', ['site-2']])
  })
})
