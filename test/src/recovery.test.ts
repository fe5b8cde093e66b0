import { describe, expect, test } from 'vitest'
import { at, cluster, FAILS, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

/** A task of site-1 runs at site-2, which is then cut off. Site-3 joins, and could take it. */
function cutOff(runMs, spec, options) {
  const net = federation([1, 2], options)
  const job = net.submit(runMs, { resources: { cpus: 2 }, ...spec })
  net.runFor(SECOND)
  net.isolate(net.sites[1])
  net.add(2)
  return { net, job, host: net.sites[1] }
}

describe('a silent host', () => {
  test('loses its task after lostAfter, and no sooner', () => {
    const { net, job } = cutOff(HOUR)
    net.runFor(10 * MINUTE)
    expect(sitesOf(job)).toEqual(['site-2'])
    net.runFor(2.1 * MINUTE)
    expect(sitesOf(job)).toEqual(['site-2', 'site-3'])
    net.runFor(2 * HOUR)
    expect(job.tasks()).toMatchObject([{ state: 'succeeded', site: 'site-3', started: 2, open: [] }])
  })

  test('can still win by succeeding, which ends the newer attempt', () => {
    const { net, job, host } = cutOff(HOUR)
    net.runFor(30 * MINUTE)
    net.reconnect(host)
    net.runFor(HOUR)
    expect(job.tasks()).toMatchObject([{ state: 'succeeded', site: 'site-2' }])
    expect(job.runs().map(({ result }) => result)).toEqual(['succeeded', 'cancelled'])
  })

  test('cannot fail a task that has gone elsewhere', () => {
    const { net, job, host } = cutOff(
      HOUR,
      {},
      { behave: (site) => (site === 'site-2' ? { outcome: FAILS.outcome } : {}) },
    )
    net.runFor(30 * MINUTE)
    net.reconnect(host)
    net.runFor(HOUR)
    expect(job.tasks()).toMatchObject([{ state: 'succeeded', site: 'site-3' }])
  })

  test('is waited for with whenUnreachable: wait, however long', () => {
    const { net, job, host } = cutOff(HOUR, { whenUnreachable: 'wait' })
    net.runFor(100 * HOUR)
    expect(job.tasks()).toMatchObject([{ state: 'running', reason: expect.stringContaining('site-2 is silent') }])
    net.reconnect(host)
    net.runFor(SECOND)
    expect(job.state()).toBe('succeeded')
    expect(sitesOf(job)).toEqual(['site-2'])
  })

  test('carries on with a task that nobody else could take, however often it sleeps', () => {
    const net = federation([1, 1])
    const job = net.submit(20 * HOUR, at('site-2'))
    for (let night = 0; night < 10; night++) {
      net.runFor(HOUR)
      net.isolate(net.sites[1])
      net.runFor(HOUR)
      net.reconnect(net.sites[1])
    }
    net.runFor(MINUTE)
    expect(job.tasks()).toMatchObject([{ state: 'succeeded', started: 1 }])
  })

  test('is not blamed for the time that the home slept', () => {
    const { net, job } = cutOff(24 * HOUR)
    net.runFor(9 * MINUTE)
    net.sites[0].freeze()
    net.runFor(HOUR)
    net.sites[0].thaw()
    net.runFor(10 * MINUTE)
    expect(sitesOf(job)).toEqual(['site-2'])
  })

  test('ends a task that was cancelled meanwhile, when it returns', () => {
    const { net, job, host } = cutOff(24 * HOUR, { whenUnreachable: 'wait' })
    job.cancel()
    net.runFor(HOUR)
    net.reconnect(host)
    net.runFor(SECOND)
    expect(job.runs()).toMatchObject([{ result: 'cancelled' }])
  })
})

describe('failures', () => {
  test('a retry goes to another site, and the first cause is kept', () => {
    const behave = (_site, { env }) => ({ outcome: { result: 'failed', reason: `exit code ${env.PEERBATCH_ATTEMPT}` } })
    const net = federation([1, 1], { behave })
    const job = net.submit(SECOND, { retries: 1 })
    net.runFor(MINUTE)
    expect(sitesOf(job).sort()).toEqual(['site-1', 'site-2'])
    expect(job.tasks()).toMatchObject([{ state: 'failed', started: 2, reason: 'exit code 2 (first: exit code 1)' }])
  })

  test('a failure whose files cannot be fetched keeps the log that came with it', () => {
    const stderr = { content: { base64: btoa('out of memory') } }
    const stdout = { content: { sha256: 'a'.repeat(64), bytes: 1e6 } }
    const net = federation([1, 1], { behave: () => ({ outcome: { ...FAILS.outcome, stdout, stderr } }) })
    net.sites[1].serves = () => false
    const job = net.submit(SECOND, { ...at('site-2'), retries: 0 })
    net.runFor(HOUR)
    const [{ outcome }] = net.sites[0].disk.results(job.id)
    expect([outcome.result, outcome.stdout, outcome.stderr]).toEqual(['failed', undefined, stderr])
  })

  test('a dead worker costs no retry, but only so often', () => {
    const net = federation([1])
    const job = net.submit(HOUR)
    for (let death = 0; death < 8; death++) {
      net.runFor(MINUTE)
      net.sites[0].worker.die()
      net.sites[0].worker.connect()
    }
    expect(job.tasks()).toMatchObject([
      { state: 'failed', started: 5, reason: 'site fault at site-1: its worker died' },
    ])
  })

  test('a retry that asked for too much is mended by another', () => {
    const net = federation([1], { behave: (_site, { env }) => (env.PEERBATCH_ATTEMPT === '1' ? FAILS : {}) })
    const job = net.submit(SECOND)
    const states = [{ cpus: 99 }, { cpus: 1 }].map((resources) => {
      net.runFor(MINUTE)
      job.retry(resources)
      net.runFor(MINUTE)
      return job.state()
    })
    expect(states).toEqual(['pending', 'succeeded'])
  })

  test("a user's retry runs only the failed tasks, with new resources, and keeps their results", () => {
    const net = federation([2], { behave: (_site, { env }) => ({ runMs: Number(env.PEERBATCH_TASK_INDEX) * MINUTE }) })
    const job = net.submit(0, { array: '1-3', resources: { time: '2m30s' } })
    net.runFor(HOUR)
    job.retry({ timeSeconds: 600 })
    net.runFor(HOUR)
    expect(job.state()).toBe('succeeded')
    expect(job.runs().map(({ index }) => index)).toEqual([1, 2, 3, 3])
    expect(net.sites[0].disk.results(job.id).map(({ outcome }) => outcome.result)).toContain('failed')
  })
})

describe('a restore from an old backup', () => {
  function restored(spec, { marked = false } = {}) {
    const net = federation([1, 2])
    const [home] = net.sites
    const job = net.submit(10 * MINUTE, { ...at('site-2'), array: '1-12', ...spec })
    net.runFor(MINUTE)
    const backup = home.disk.copy()
    backup.markedAsBackup = marked
    net.runFor(34 * MINUTE)
    home.crash()
    home.disk = backup
    home.boot()
    net.reconnect(home)
    net.runFor(10 * HOUR)
    const timesRun = (index) => job.runs().filter((run) => run.index === index).length
    return { net, job, timesRun }
  }

  test("is noticed from a peer's numbers, and attempts that it had forgotten are taken back on", () => {
    const { net, job, timesRun } = restored({})
    expect(net.warnings).toEqual([expect.stringContaining('restored from a backup')])
    expect(job.state()).toBe('succeeded')
    // 1 to 6 ended after the backup, 7 and 8 were running, and the rest had not started.
    expect([1, 6, 7, 8, 9, 12].map(timesRun)).toEqual([2, 2, 1, 1, 1, 1])
  })

  test.each([false, true])('never runs a task of a waiting job twice, until told to (marked copy: %s)', (marked) => {
    const { net, job, timesRun } = restored({ whenUnreachable: 'wait' }, { marked })
    expect(job.progress().held).toBe(true)
    expect(Math.max(...Array.from({ length: 12 }, (_, at) => timesRun(at + 1)))).toBe(1)
    job.retry()
    net.runFor(10 * HOUR)
    expect(job.state()).toBe('succeeded')
  })

  test('of a host runs nothing again that its home already has', () => {
    const net = federation([1, 1])
    const host = net.sites[1]
    const job = net.submit(10 * MINUTE, { ...at('site-2'), array: '1-6' })
    net.runFor(MINUTE)
    const backup = host.disk.copy()
    net.runFor(34 * MINUTE)
    host.crash()
    host.disk = backup
    host.boot()
    net.reconnect(host)
    net.runFor(10 * HOUR)
    expect(net.warnings).toHaveLength(1)
    expect(job.state()).toBe('succeeded')
    expect(job.runs().filter(({ result }) => result === 'succeeded')).toHaveLength(6)
    expect(job.runs().filter(({ index }) => index <= 3)).toHaveLength(3)
  })

  test.each([1, 2])('does not submit again what waited in a batch system that is heard at boot %i', (boots) => {
    const net = federation([1])
    const [site] = net.sites
    site.addWorker(cluster(8), 'second').bear({ running: [{ cpus: 8, memoryMiB: 0, gpus: 0 }], waiting: [] })
    const job = net.submit(MINUTE, { resources: { cpus: 2 }, whenUnreachable: 'wait' })
    net.runFor(MINUTE)
    const backup = Object.assign(site.disk.copy(), { markedAsBackup: true })
    site.workers.get('second').bear({ running: [], waiting: [] })
    net.runFor(HOUR)
    site.crash()
    site.disk = backup
    if (boots === 2) {
      const second = site.workers.get('second')
      site.workers.delete('second')
      site.boot()
      net.runFor(SECOND)
      site.crash()
      backup.markedAsBackup = false
      site.workers.set('second', second)
    }
    site.boot()
    net.runFor(HOUR)
    expect([job.progress().held, job.runs().length]).toEqual([true, 1])
  })
})

test.each([
  [4, ['queued']],
  [2, ['pending']],
])('a restarted site judges its queue once all runners are back (the last with %i CPUs)', (cpus, states) => {
  const net = federation([{ cpus: 1, settings: { runners: ['0', 'wide'] } }])
  const [site] = net.sites
  site.addWorker({ cpus: 4 }, 'wide')
  net.submit(HOUR, { resources: { cpus: 4 } })
  const job = net.submit(MINUTE, { resources: { cpus: 4 } })
  net.runFor(MINUTE)
  site.crash()
  const wide = site.workers.get('wide')
  site.workers.delete('wide')
  site.boot()
  net.runFor(SECOND)
  expect(job.tasks()).toMatchObject([{ state: 'queued' }])
  wide.machine.cpus = cpus
  site.workers.set('wide', wide)
  wide.connect()
  net.runFor(SECOND)
  expect(job.tasks().map(({ state }) => state)).toEqual(states)
})

test('an attempt is not taken for a pilot when the time in base 36 spells that word', () => {
  const net = federation([1])
  net.sites[0].clock.offsetMs = Number.parseInt('pilot000', 36) - net.world.nowMs
  const job = net.submit(SECOND)
  net.runFor(MINUTE)
  expect(job.state()).toBe('succeeded')
})
