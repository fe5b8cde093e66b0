import { describe, expect, test } from 'vitest'
import { addCloud, at, cluster, federation, HOUR, MINUTE, SECOND } from '../support/federation.ts'

/** Fits an instance, and no site. */
const LARGE = { resources: { cpus: 4 }, budgetUsd: 5 }

function rentingSite(options = {}, plans = [1]) {
  const grid = federation(plans)
  const [home] = grid.sites
  const cloud = addCloud(home, options)
  const spentUsd = (account) => home.disk.snapshot().accounts.find(({ name }) => name === account)?.spentUsd ?? 0
  return { ...grid, home, cloud, spentUsd }
}

describe('when to rent', () => {
  const BAG = { array: '1-4', resources: { timeSeconds: 1_900 }, budgetUsd: 5 }

  test('tasks wait burstAfter, run on an instance, and leave nothing behind', () => {
    const { submit, runFor, cloud, home, spentUsd } = rentingSite()
    const job = submit(30 * MINUTE, BAG)
    runFor(5 * MINUTE - SECOND)
    expect(cloud.instances).toEqual([])
    runFor(40 * MINUTE)
    expect(job.state()).toBe('succeeded')
    expect(cloud.instances).toMatchObject([{ endedMs: expect.any(Number) }])
    expect(spentUsd(`job ${job.id}`)).toBeGreaterThanOrEqual(cloud.billUsd)
    expect(spentUsd(`job ${job.id}`)).toBeCloseTo(cloud.billUsd, 1)
    expect(home.isIdle).toBe(true)
  })

  test('a task of unknown length is tried on a budget too small for the usual guess', () => {
    const { submit, runFor, cloud } = rentingSite()
    const [{ usdPerHour }] = cloud.catalog.types
    const job = submit(SECOND, { ...LARGE, budgetUsd: (usdPerHour * 6) / 60 })
    runFor(10 * MINUTE)
    expect(job.state()).toBe('succeeded')
  })

  test('slots that come free long after the deadline do not count, however short the task', () => {
    const { submit, runFor } = rentingSite()
    submit(10)
    runFor(MINUTE)
    submit(2 * HOUR, { resources: { time: '2h' } })
    runFor(MINUTE)
    const job = submit(10, { budgetUsd: 5, deadlineInMs: HOUR })
    runFor(HOUR - SECOND)
    expect(job.state()).toBe('succeeded')
  })

  test('a task that its instance is still preparing, as with a large input, is not rented for again', () => {
    const { submit, runFor, cloud, world } = rentingSite({ burstAfterMs: 10 * SECOND })
    world.physics.workerDelayMs = () => 20 * SECOND
    const job = submit(MINUTE, LARGE)
    runFor(10 * MINUTE)
    expect(job.state()).toBe('succeeded')
    expect(cloud.instances).toHaveLength(1)
  })

  test('peers come before money', () => {
    const { submit, runFor, cloud } = rentingSite({}, [1, 4])
    const job = submit(30 * MINUTE, BAG)
    runFor(HOUR)
    expect(job.state()).toBe('succeeded')
    expect(cloud.instances).toEqual([])
  })

  test.each([
    ['no budget', { budgetUsd: undefined, deadlineInMs: 10 * MINUTE }, {}],
    ['cloud: never', { placement: { cloud: 'never' } }, {}],
    ['cloud: private and no private network', { placement: { cloud: 'private' } }, {}],
    ['a placement that leaves out its home', at('site-2'), {}],
    ['no budget for its user', {}, { userBudgetUsd: () => 0 }],
    ['no budget for its site', {}, { monthlyBudgetUsd: 0 }],
  ])('nothing is launched for a job with %s', (_, spec, settings) => {
    const { submit, runFor, cloud } = rentingSite(settings)
    const job = submit(MINUTE, { ...LARGE, ...spec })
    runFor(15 * MINUTE)
    expect(job.state()).toBe('pending')
    expect(cloud.instances).toEqual([])
  })

  test('a deadline that the grid meets costs nothing', () => {
    const { submit, runFor, cloud } = rentingSite({}, [2, 2])
    const job = submit(5 * MINUTE, { array: '1-20', budgetUsd: 5, deadlineInMs: HOUR })
    runFor(HOUR)
    expect(job.state()).toBe('succeeded')
    expect(cloud.instances).toEqual([])
  })

  test('the warning names a budget that does meet the deadline', () => {
    const { submit, runFor, cloud, world } = rentingSite()
    const deadlineMs = world.nowMs + HOUR
    const job = submit(5 * MINUTE, { array: '1-100', budgetUsd: 0.01, deadlineInMs: HOUR })
    runFor(12 * MINUTE)
    const budgetUsd = Number(/--budget ([\d.]+)/.exec(job.progress().warning)?.[1])
    expect(budgetUsd).toBeLessThan(4)
    job.update({ budgetUsd })
    runFor(2 * HOUR)
    expect(job.state()).toBe('succeeded')
    expect(job.progress().endedMs).toBeLessThanOrEqual(deadlineMs)
    expect(cloud.billUsd).toBeLessThanOrEqual(budgetUsd)
  })
})

describe('a provider in trouble', () => {
  test('without capacity, the other zone is tried, and then on-demand', () => {
    const asked = []
    const refusal = ({ market, zone }) => {
      asked.push(`${market} ${zone}`)
      return market === 'spot' ? { result: 'no-capacity', message: 'none left' } : undefined
    }
    const { submit, runFor } = rentingSite({ spotUsdPerHour: 0.3, weather: { refusal } })
    const job = submit(MINUTE, LARGE)
    runFor(4 * MINUTE)
    expect(asked).toEqual(['spot a', 'spot b', 'on-demand a'])
    expect(job.state()).toBe('succeeded')
  })

  test('three instances that never join stop the launches until the owner resumes them', () => {
    let bootMs = Infinity
    const { submit, runFor, cloud, home } = rentingSite({ weather: { bootMs: () => bootMs } })
    const job = submit(MINUTE, LARGE)
    runFor(2 * HOUR)
    expect(cloud.instances).toHaveLength(3)
    expect(job.progress().warning).toContain('3 instances in a row never joined')
    bootMs = MINUTE
    home.dispatch({ type: 'cloud-resume' })
    runFor(5 * MINUTE)
    expect(job.state()).toBe('succeeded')
  })

  test('instances that found their node down do not trip the breaker', () => {
    const { submit, runFor, cloud, home } = rentingSite()
    const job = submit(MINUTE, { ...LARGE, array: '1-3' })
    runFor(40 * SECOND)
    expect(cloud.instances).toHaveLength(3)
    home.crash()
    runFor(HOUR)
    home.boot()
    runFor(10 * MINUTE)
    expect(job.state()).toBe('succeeded')
  })

  test('a launch that waited long for its turn still has its time to join', () => {
    const { submit, runFor, cloud, world } = rentingSite()
    const act = cloud.act.bind(cloud)
    cloud.act = (action, answer) => world.after(action.type === 'launch' ? 7 * MINUTE : 0, () => act(action, answer))
    const job = submit(MINUTE, LARGE)
    runFor(12 * MINUTE)
    expect(job.state()).toBe('succeeded')
    expect(cloud.instances).toHaveLength(1)
  })

  test('a restarted node keeps its booting instance', () => {
    const { submit, runFor, cloud, home } = rentingSite()
    const job = submit(MINUTE, LARGE)
    runFor(40 * SECOND)
    home.crash()
    home.boot()
    runFor(10 * MINUTE)
    expect(job.state()).toBe('succeeded')
    expect(cloud.instances).toHaveLength(1)
  })

  test('a refusal after a launch whose reply was lost releases no money', () => {
    const calls = { launches: 0, isReplyLost: true }
    const weather = {
      lagMs: () => 5 * MINUTE,
      bootMs: () => Infinity,
      callMs: () => (calls.isReplyLost && home.disk.instances().length > 0 ? 6 * SECOND : 100),
      refusal: () => {
        calls.isReplyLost = false
        return calls.launches++ > 0 ? { result: 'quota', message: 'too many' } : undefined
      },
    }
    const { submit, runFor, cloud, home, warnings, spentUsd } = rentingSite({ weather })
    const job = submit(MINUTE, LARGE)
    runFor(2 * MINUTE)
    expect(home.disk.instances()).toMatchObject([{ phase: 'doubtful' }])
    runFor(10 * MINUTE)
    expect(cloud.instances).toMatchObject([{ endedMs: expect.any(Number) }])
    expect(spentUsd(`job ${job.id}`)).toBeGreaterThanOrEqual(cloud.billUsd)
    expect(warnings).toEqual([])
  })

  test('a launch that was lost is not sent again for a job that is cancelled', () => {
    let callMs = 100
    const { submit, runFor, cloud, home, spentUsd } = rentingSite({ weather: { callMs: () => callMs } })
    const job = submit(MINUTE, LARGE)
    runFor(20 * SECOND)
    callMs = undefined
    runFor(15 * SECOND)
    expect(home.disk.instances()).toMatchObject([{ phase: 'launching' }])
    job.cancel()
    callMs = 100
    runFor(HOUR)
    expect(cloud.instances).toEqual([])
    expect(spentUsd('month always')).toBe(0)
    expect(home.isIdle).toBe(true)
  })

  function restoredAfterRenting() {
    const site = rentingSite()
    const { submit, runFor, home } = site
    const backup = home.disk.copy()
    submit(HOUR, LARGE)
    runFor(3 * MINUTE)
    home.crash()
    home.disk = backup
    home.boot()
    return site
  }

  test('an instance that a restored site has forgotten is ended, and booked to the month', () => {
    const { runFor, cloud, warnings, spentUsd } = restoredAfterRenting()
    runFor(2 * MINUTE)
    expect(warnings).toEqual([expect.stringContaining('instance i-0 has its tag')])
    expect(cloud.instances).toMatchObject([{ endedMs: expect.any(Number) }])
    expect(spentUsd('month always')).toBeGreaterThanOrEqual(cloud.billUsd)
  })

  test('such an instance holds all spending, until the owner says what the month has cost', () => {
    const { submit, runFor, cloud, home, spentUsd } = restoredAfterRenting()
    const job = submit(MINUTE, LARGE)
    runFor(HOUR)
    expect([cloud.instances.length, job.progress().warning]).toEqual([1, expect.stringContaining('on hold')])
    home.dispatch({ type: 'cloud-resume', spentUsd: 7 })
    runFor(HOUR)
    expect(job.state()).toBe('succeeded')
    expect(spentUsd('month always')).toBeCloseTo(7 + cloud.billOf(cloud.instances[1]), 1)
  })

  test('a restored task does not wait for an instance that is known to have ended since', () => {
    const { submit, runFor, home } = rentingSite()
    const job = submit(10 * MINUTE, { ...LARGE, whenUnreachable: 'wait' })
    runFor(3 * MINUTE)
    const backup = home.disk.copy()
    runFor(HOUR)
    home.crash()
    backup.commit(home.disk.instances().map((record) => ({ kind: 'instance', record })))
    home.disk = backup
    home.boot()
    runFor(HOUR)
    expect(job.state()).toBe('succeeded')
  })

  test("a copy with a live instance's tags is ended and booked to the month, and the original works on", () => {
    const { submit, runFor, cloud, world, warnings, spentUsd } = rentingSite()
    const job = submit(HOUR, { ...LARGE, whenUnreachable: 'wait' })
    runFor(20 * MINUTE)
    const { request } = cloud.instances[0]
    const copy = { id: 'i-copy', request, launchedMs: world.nowMs, listedFromMs: world.nowMs, lease: {} }
    cloud.instances.unshift(copy)
    runFor(2 * HOUR)
    expect(copy.endedMs - copy.launchedMs).toBeLessThan(5 * MINUTE)
    expect(warnings).toEqual([expect.stringContaining('i-copy was terminated')])
    expect([job.runs().map(({ result }) => result), cloud.instances.length]).toEqual([['succeeded'], 2])
    expect(spentUsd(`job ${job.id}`)).toBeCloseTo(cloud.billOf(cloud.instances[1]), 1)
    expect(spentUsd('month always')).toBeGreaterThanOrEqual(cloud.billUsd)
  })
})

describe('leases', () => {
  test.each([1, 3_600])('a long task has its lease renewed, in billing periods of %i s', (periodSeconds) => {
    const { submit, runFor, cloud } = rentingSite({ periodSeconds })
    const job = submit(2.5 * HOUR, { ...LARGE, budgetUsd: 3.1 })
    runFor(4 * HOUR)
    expect(job.runs()).toMatchObject([{ result: 'succeeded' }])
    expect(cloud.instances[0].request.leaseSeconds).toBeLessThan(3_600)
    expect(cloud.billUsd).toBeLessThanOrEqual(3.1)
  })

  test("what an instance cost last month is not held against this month's caps", () => {
    const monthStartMs = (atMs) => atMs - (atMs % (10 * HOUR))
    const months = { monthOf: (atMs) => String(Math.floor(atMs / (10 * HOUR))), monthStartMs }
    const { submit, runFor, cloud, spentUsd } = rentingSite({
      ...months,
      monthlyBudgetUsd: 11,
      userBudgetUsd: () => 11,
    })
    const job = submit(15 * HOUR, { ...LARGE, budgetUsd: 20 })
    runFor(16 * HOUR)
    expect(job.runs()).toMatchObject([{ result: 'succeeded' }])
    expect(spentUsd(`job ${job.id}`)).toBeCloseTo(cloud.billUsd, 1)
    const thisMonthUsd = (cloud.instances[0].endedMs - 10 * HOUR) / HOUR
    for (const account of ['month 1', 'month 1 owner']) {
      expect(spentUsd(account)).toBeGreaterThanOrEqual(thisMonthUsd)
      expect(spentUsd(account)).toBeCloseTo(thisMonthUsd, 1)
    }
  })

  test('an instance outlives its node only by its lease', () => {
    const { submit, runFor, cloud, home } = rentingSite()
    submit(100 * HOUR, { ...LARGE, budgetUsd: 0.5 })
    runFor(15 * MINUTE)
    home.crash()
    runFor(HOUR)
    expect(cloud.instances).toMatchObject([{ endedMs: expect.any(Number) }])
    expect(cloud.billUsd).toBeLessThanOrEqual(0.5)
  })

  test('jobs that share an instance share its cost', () => {
    const { submit, runFor, cloud, spentUsd } = rentingSite({ maxInstances: 1 })
    const half = { resources: { cpus: 2 }, budgetUsd: 5 }
    const first = submit(HOUR, half)
    runFor(3 * MINUTE)
    const second = submit(30 * MINUTE, half)
    runFor(2 * HOUR)
    const [firstUsd, secondUsd] = [first, second].map(({ id }) => spentUsd(`job ${id}`))
    expect(cloud.instances).toHaveLength(1)
    expect(firstUsd + secondUsd).toBeCloseTo(cloud.billUsd, 1)
    expect(secondUsd).toBeGreaterThanOrEqual(0.25)
    expect(secondUsd).toBeLessThan(firstUsd)
  })

  test('a job that is cancelled and deleted at once is no longer reviewed', () => {
    const { submit, runFor, home } = rentingSite()
    const job = submit(MINUTE, LARGE)
    runFor(SECOND)
    job.cancel()
    home.dispatch({ type: 'delete', job: job.id, sites: [] })
    runFor(HOUR)
    expect(home.isIdle).toBe(true)
  })
})

describe('packing', () => {
  const mostAtOnce = (runs) =>
    Math.max(...runs.map(({ startMs }) => runs.filter((run) => run.startMs <= startMs && startMs < run.endMs).length))
  const rentedRuns = (job) => job.runs().filter(({ worker }) => worker.startsWith('rented-'))

  test("tasks leave an instance's system its memory, though its worker offers all", () => {
    const { submit, runFor, cloud, home } = rentingSite({ maxInstances: 1 })
    const [{ memoryMiB }] = cloud.catalog.types
    const addWorker = home.addWorker.bind(home)
    home.addWorker = (machine, key) => addWorker({ ...machine, memoryMiB: 1.2 * memoryMiB }, key)
    const job = submit(10 * MINUTE, { array: '1-4', resources: { cpus: 2, memoryMiB: 9_000 }, budgetUsd: 5 })
    runFor(HOUR)
    expect([job.state(), mostAtOnce(rentedRuns(job))]).toEqual(['succeeded', 1])
  })

  test("a type's cap on tasks is planned for, and holds for all jobs and through a restart", () => {
    const { submit, runFor, cloud, home } = rentingSite({ maxInstances: 2 })
    cloud.catalog.types[0].tasks = 2
    submit(10 * HOUR, { resources: { time: '10h' } })
    const first = submit(20 * MINUTE, { array: '1-4', budgetUsd: 5 })
    runFor(10 * MINUTE)
    expect([cloud.instances.length, mostAtOnce(rentedRuns(first).map((run) => ({ ...run, endMs: Infinity })))]).toEqual(
      [2, 4],
    )
    home.crash()
    home.boot()
    const second = submit(10 * MINUTE, { array: '1-8', budgetUsd: 5 })
    runFor(2 * HOUR)
    expect([first.state(), second.state()]).toEqual(['succeeded', 'succeeded'])
    const runs = [first, second].flatMap(rentedRuns)
    for (const { request } of cloud.instances)
      expect(mostAtOnce(runs.filter(({ worker }) => worker === request.key))).toBe(2)
  })
})

describe('a minimum of instances', () => {
  const living = ({ instances }) => instances.filter(({ endedMs }) => endedMs === undefined)

  test('spares a job the boot. The job pays from then on, and another instance takes the place of its own', () => {
    const { submit, runFor, cloud, world, spentUsd } = rentingSite({ minInstances: 1, burstAfterMs: 0 })
    runFor(HOUR)
    const submittedMs = world.nowMs
    const job = submit(30 * MINUTE, LARGE)
    runFor(20 * MINUTE)
    expect(job.runs()[0].startMs - submittedMs).toBeLessThan(5 * SECOND)
    expect(cloud.instances).toHaveLength(1)
    runFor(20 * MINUTE)
    expect([job.state(), cloud.instances.length, living(cloud).length]).toEqual(['succeeded', 2, 1])
    expect(spentUsd(`job ${job.id}`)).toBeCloseTo(0.5, 1)
    expect(spentUsd('month always owner')).toBeCloseTo(0.5, 1)
    expect(spentUsd('month always')).toBeGreaterThanOrEqual(cloud.billOf(cloud.instances[0]))
  })

  test('is the start of a larger fleet', () => {
    const { submit, runFor, cloud } = rentingSite({ minInstances: 2 })
    runFor(10 * MINUTE)
    const job = submit(10 * MINUTE, { ...LARGE, array: '1-5' })
    runFor(5 * MINUTE)
    expect([job.runs().length, cloud.instances.length]).toEqual([5, 5])
  })

  test.each([
    ['no budget', { budgetUsd: undefined }, {}],
    ['cloud: never', { placement: { cloud: 'never' } }, {}],
    ['cloud: private', { placement: { cloud: 'private' } }, {}],
    ['no budget for its user', {}, { userBudgetUsd: () => 0 }],
  ])('is not for a job with %s', (_, spec, settings) => {
    const { submit, runFor, cloud } = rentingSite({ minInstances: 1, ...settings })
    const job = submit(MINUTE, { ...LARGE, ...spec })
    runFor(15 * MINUTE)
    expect([job.state(), living(cloud).length]).toEqual(['pending', 1])
  })

  test("ends with the month's budget, and comes back with the next", () => {
    let month = 'first'
    const { runFor, cloud } = rentingSite({ minInstances: 2, monthlyBudgetUsd: 3, monthOf: () => month })
    runFor(3 * HOUR)
    expect([cloud.instances.length, living(cloud).length]).toEqual([2, 0])
    expect(cloud.billUsd).toBeGreaterThan(2.8)
    expect(cloud.billUsd).toBeLessThanOrEqual(3)
    month = 'second'
    runFor(5 * MINUTE)
    expect(living(cloud)).toHaveLength(2)
  })

  test('outlasts a restart, and yields to `cloud stop` and to a lower setting', () => {
    const { runFor, cloud, home } = rentingSite({ minInstances: 2 })
    const after = (act) => {
      act()
      runFor(20 * MINUTE)
      return [cloud.instances.length, living(cloud).length]
    }
    const restart = (minInstances) => () => {
      home.crash()
      home.settings.cloud.minInstances = minInstances
      home.boot()
    }
    runFor(10 * MINUTE)
    expect(after(restart(2))).toEqual([2, 2])
    expect(after(() => home.dispatch({ type: 'cloud-stop' }))).toEqual([2, 0])
    expect(after(() => home.dispatch({ type: 'cloud-resume' }))).toEqual([4, 2])
    expect(after(restart(0))).toEqual([4, 0])
    expect(home.isIdle).toBe(true)
  })

  test('is given up when its instances never join', () => {
    const { runFor, cloud } = rentingSite({ minInstances: 1, weather: { bootMs: () => Infinity } })
    runFor(2 * HOUR)
    expect([cloud.instances.length, living(cloud).length]).toEqual([3, 0])
  })
})

test("a batch runner whose name begins like an instance's key is no instance", () => {
  const { submit, runFor, home } = rentingSite()
  home.addWorker(cluster(8), 'rented-cluster')
  const job = submit(MINUTE, { resources: { cpus: 8 } })
  runFor(10 * MINUTE)
  expect(job.state()).toBe('succeeded')
})

describe('a silent remote worker', () => {
  function cutOff(spec) {
    const grid = federation([1])
    const [home] = grid.sites
    const worker = home.addWorker({ cpus: 2, remote: true }, 'spare')
    const job = grid.submit(HOUR, { resources: { cpus: 2 }, ...spec })
    grid.runFor(MINUTE)
    worker.disconnect()
    home.addWorker({ cpus: 2, remote: true }, 'other')
    return { ...grid, home, worker, job }
  }

  test('loses its task after lostAfter, and not before', () => {
    const { job, runFor } = cutOff()
    runFor(10 * MINUTE - SECOND)
    expect(job.runs()).toHaveLength(1)
    runFor(MINUTE)
    expect(job.runs().map(({ worker }) => worker)).toEqual(['spare', 'other'])
  })

  test('keeps a task that must never run twice', () => {
    const { job, runFor, worker } = cutOff({ whenUnreachable: 'wait' })
    runFor(2 * HOUR)
    worker.connect()
    runFor(SECOND)
    expect(job.runs()).toHaveLength(1)
    expect(job.state()).toBe('succeeded')
  })

  test('is not blamed for the time that its node slept', () => {
    const { job, runFor, home, worker } = cutOff()
    home.freeze()
    runFor(30 * MINUTE)
    home.thaw()
    runFor(MINUTE)
    worker.connect()
    runFor(HOUR)
    expect(job.runs()).toMatchObject([{ result: 'succeeded' }])
  })
})

test('a job with no budget that fits nowhere is told first that no site can run it in time', () => {
  const { submit, runFor } = rentingSite()
  const job = submit(MINUTE, { resources: { cpus: 64, time: '2m' }, deadlineInMs: HOUR })
  runFor(30 * MINUTE)
  expect(job.progress().warning).toContain('no site can end it in time, and a budget would not help')
})
