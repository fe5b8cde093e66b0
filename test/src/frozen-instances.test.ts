import { expect, test } from 'vitest'
import { addCloud, federation, HOUR, MINUTE } from '../support/federation.ts'

const DAY = 24 * HOUR

/** A task that must never run twice at once, on an instance that costs $1 an hour. */
function rented(spec = {}, options = {}) {
  const grid = federation([1])
  const [home] = grid.sites
  const cloud = addCloud(home, options)
  const job = grid.submit(2 * HOUR, { resources: { cpus: 4 }, budgetUsd: 5, whenUnreachable: 'wait', ...spec })
  grid.runFor(5 * MINUTE)
  const spentUsd = (account) => home.disk.snapshot().accounts.find(({ name }) => name === account)?.spentUsd
  return { ...grid, home, cloud, job, instance: cloud.instances[0], spentUsd }
}

test.each([1, 3_600])('a frozen instance ends with its lease, in billing periods of %i s', (periodSeconds) => {
  const { cloud, instance, job, runFor, spentUsd } = rented({}, { periodSeconds })
  cloud.freeze(instance)
  runFor(3 * DAY)
  expect(job.runs().map(({ result }) => result)).toEqual(['fault', 'succeeded'])
  expect(job.runs()[1].startMs).toBeGreaterThan(instance.endedMs)
  expect(cloud.billUsd).toBeLessThanOrEqual(spentUsd(`job ${job.id}`))
  expect(spentUsd(`job ${job.id}`)).toBeLessThanOrEqual(5)
})

test('it ends in time although every listing fails, and the first call to terminate it is lost', () => {
  const { cloud, instance, runFor } = rented({ budgetUsd: 0.2 })
  const act = cloud.act.bind(cloud)
  let terminations = 0
  cloud.act = (action, answer) => {
    if (action.type === 'list') answer({ type: 'listed' })
    else if (action.type !== 'terminate' || ++terminations > 1) act(action, answer)
  }
  cloud.freeze(instance)
  runFor(DAY)
  expect(cloud.billUsd).toBeLessThanOrEqual(0.2)
})

test('a cancel ends it long before its lease does', () => {
  const { cloud, instance, job, runFor, home } = rented({ resources: { cpus: 4, time: '4h' } })
  cloud.freeze(instance)
  runFor(HOUR)
  expect(instance.endedMs).toBeUndefined()
  job.cancel()
  runFor(MINUTE)
  expect(instance.endedMs).toBeDefined()
  runFor(5 * MINUTE)
  expect([job.state(), home.isIdle]).toEqual(['cancelled', true])
})

test("a node that was away ends it on its return, and books all that it cost to the site's month", () => {
  const { cloud, instance, job, runFor, home, spentUsd } = rented({ budgetUsd: 0.2 })
  cloud.freeze(instance)
  home.crash()
  runFor(DAY)
  home.boot()
  runFor(10_000)
  expect(instance.endedMs).toBeDefined()
  runFor(HOUR)
  expect(spentUsd('month always')).toBeGreaterThanOrEqual(cloud.billUsd)
  expect(spentUsd('month always')).toBeCloseTo(cloud.billUsd, 1)
  expect(spentUsd(`job ${job.id}`)).toBeLessThanOrEqual(0.2)
})

test("a jump of the node's clock ends no lease", () => {
  const { job, runFor, home } = rented()
  home.clock.offsetMs += DAY
  home.endTurn()
  runFor(4 * HOUR)
  expect(job.runs()).toMatchObject([{ result: 'succeeded' }])
})
