import { describe, expect, test } from 'vitest'
import { addCloud, at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

function restart({ reconnect }, site) {
  site.crash()
  site.boot()
  reconnect(site)
}

describe('a guest', () => {
  test('whose job is stopped runs it elsewhere, and may send other jobs', () => {
    const grid = federation([1, 4])
    const { submit, runFor, sites, messages } = grid
    const job = submit(10 * MINUTE, { array: '1-8' })
    runFor(MINUTE)
    sites[1].dispatch({ type: 'bar', bar: { site: 'site-1', user: 'owner', job: job.id }, now: true })
    runFor(SECOND)
    restart(grid, sites[1])
    const other = submit(10 * MINUTE, at('site-2'))
    messages.length = 0
    runFor(2 * HOUR)
    expect([job.state(), other.state()]).toEqual(['succeeded', 'succeeded'])
    const away = job.runs().filter(({ site }) => site === 'site-2')
    expect(away.map(({ result }) => result)).toEqual(Array(4).fill('cancelled'))
    expect(messages.filter(({ message }) => message.type === 'assign').length).toBeLessThan(15)
  })

  test('whose stopped job may run nowhere else is told why it waits, until it is allowed again', () => {
    const { submit, runFor, sites } = federation([1, 1])
    const job = submit(HOUR, at('site-2'))
    runFor(MINUTE)
    sites[1].dispatch({ type: 'bar', bar: { site: 'site-1', user: 'owner', job: job.id }, now: true })
    runFor(5 * HOUR)
    expect([job.runs().length, job.progress().obstacle]).toEqual([
      1,
      expect.stringContaining('site-2 has stopped this job'),
    ])
    sites[1].dispatch({ type: 'allow', bar: { site: 'site-1' } })
    runFor(2 * HOUR)
    expect(job.state()).toBe('succeeded')
  })

  test.each([
    [{ site: 'site-1', user: 'ada' }, 'site-1/ada', 'succeeded'],
    [{ site: 'site-1' }, 'site-1', 'pending'],
  ])('under the bar %j finishes what runs, and starts nothing more across a restart', (bar, name, othersState) => {
    const grid = federation([1, 2])
    const { submit, runFor, sites } = grid
    const job = submit(MINUTE, { user: 'ada', array: '1-6', ...at('site-2') })
    runFor(10 * SECOND)
    sites[1].dispatch({ type: 'bar', bar, now: false })
    runFor(SECOND)
    restart(grid, sites[1])
    const others = submit(MINUTE, { user: 'bob', ...at('site-2') })
    runFor(HOUR)
    const obstacle = expect.stringContaining(`site-2 has barred ${name}`)
    expect([job.progress(), others.state()]).toMatchObject([{ counts: { succeeded: 2 }, obstacle }, othersState])
    sites[1].dispatch({ type: 'allow', bar })
    runFor(HOUR)
    expect([job.state(), job.runs().length]).toEqual(['succeeded', 6])
  })
})

test('a site that is drained of all sends its own tasks to peers, rents nothing, and starts the rest once resumed', () => {
  const grid = federation([1, 1])
  const { submit, runFor, sites } = grid
  const cloud = addCloud(sites[0])
  const here = submit(MINUTE, { array: '1-3', budgetUsd: 5, ...at('site-1') })
  runFor(10 * SECOND)
  sites[0].dispatch({ type: 'drain', now: false, all: true })
  runFor(SECOND)
  restart(grid, sites[0])
  const anywhere = submit(MINUTE)
  runFor(HOUR)
  expect(here.progress()).toMatchObject({ counts: { succeeded: 1, pending: 2 } })
  expect([sitesOf(anywhere), cloud.instances]).toEqual([['site-2'], []])
  sites[0].dispatch({ type: 'resume' })
  runFor(2 * MINUTE + 5 * SECOND)
  expect(here.state()).toBe('succeeded')
})

describe("a user's cap on CPUs", () => {
  function capped(plans, maxCpus) {
    const grid = federation(plans)
    const caps = { ada: maxCpus }
    grid.sites[0].settings.userMaxCpus = (user) => caps[user]
    return { ...grid, caps }
  }
  const mostAtOnce = (runs) =>
    Math.max(...runs.map(({ startMs }) => runs.filter((run) => run.startMs <= startMs && startMs < run.endMs).length))
  const step = { command: ['sleep', `${MINUTE}`] }

  test('holds over all their jobs and all sites, is used in full, and binds nobody else', () => {
    const grid = capped([4, 8], 3)
    const { submit, runFor } = grid
    const jobs = [
      submit(MINUTE, { user: 'ada', array: '1-12' }),
      submit(0, { user: 'ada', steps: Object.fromEntries([...'abcdef'].map((name) => [name, step])) }),
      ...Array.from({ length: 6 }, () => submit(MINUTE, { user: 'ada' })),
    ]
    const others = submit(MINUTE, { user: 'bob', array: '1-6' })
    runFor(30 * SECOND)
    expect(jobs.at(-1).progress().obstacle).toBe("waiting for room under ada's cap of 3 CPUs")
    restart(grid, grid.sites[0])
    runFor(8 * MINUTE)
    expect(new Set(jobs.map((job) => job.state()))).toEqual(new Set(['succeeded']))
    expect([mostAtOnce(jobs.flatMap((job) => job.runs())), mostAtOnce(others.runs())]).toEqual([3, 6])
  })

  test("holds among a workflow's single steps, and follows a change at once", () => {
    const { submit, runFor, caps, sites } = capped([8], 2)
    const job = submit(0, { user: 'ada', steps: Object.fromEntries([...'abcdef'].map((name) => [name, step])) })
    runFor(10 * SECOND)
    expect(job.runs()).toHaveLength(2)
    caps.ada = undefined
    sites[0].endTurn()
    runFor(SECOND)
    expect(job.runs()).toHaveLength(6)
  })

  test('rents no instances that it would leave idle', () => {
    const { submit, runFor, sites } = capped([1], 8)
    const cloud = addCloud(sites[0])
    const job = submit(10 * MINUTE, { user: 'ada', array: '1-10', resources: { cpus: 4 }, budgetUsd: 50 })
    runFor(2 * HOUR)
    expect([job.state(), mostAtOnce(job.runs()), cloud.instances.length]).toEqual(['succeeded', 2, 2])
  })
})

test.each([{ array: '1-12' }, { steps: { a: { command: ['sleep', String(MINUTE)], array: '1-12' } } }])(
  'a site that is excluded at a restart starts no more of the jobs that were waiting: %j',
  (spec) => {
    const net = federation([1, 2])
    const [home] = net.sites
    const job = net.submit(MINUTE, spec)
    net.runFor(2_000)
    const named = net.submit(MINUTE, at('site-2'))
    net.runFor(3_000)
    home.crash()
    home.settings.excludedSites = ['site-2']
    home.boot()
    net.reconnect(home)
    net.runFor(HOUR)
    expect(job.state()).toBe('succeeded')
    expect(net.runs.filter(({ site, startMs }) => site === 'site-2' && startMs > 5_000)).toEqual([])
    expect(named.progress().obstacle).toContain('site-2 is excluded')
  },
)
