import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Random } from '../../src/model/random.ts'
import { costUsd } from '../../src/policy/burst/billing.ts'
import { capacityBy, finishMs } from '../../src/policy/burst/capacity.ts'
import { DEFAULT_BURST } from '../../src/policy/burst/default-planner.ts'
import { PAPER_BURST } from '../../src/policy/burst/paper-planner.ts'
import { commitmentUsd } from '../../src/policy/burst/purchases.ts'
import { estimateRun, NO_RESULTS, withResult } from '../../src/policy/burst/run-estimate.ts'
import { NO_LATER_WORK } from '../../src/policy/burst/situation.ts'

const MINUTE = 60_000
const BY_SECOND = { periodSeconds: 1, minimumSeconds: 60 }
const BY_HOUR = { periodSeconds: 3_600, minimumSeconds: 60 }

const slots = (count, runMs, atMs = 0) => ({
  runMs,
  deviationMs: 0,
  untilMs: Infinity,
  free: [{ count, atMs, deviationMs: 0 }],
})
const option = (name, cpus, usdPerHour, memoryMiB = 4_096 * cpus) => ({
  type: { name, cpus, memoryMiB, diskMiB: 0, speed: 1 },
  usdPerHour,
  slots: cpus,
  runMs: 10 * MINUTE,
  deviationMs: 0,
})
const situation = (changes) => ({
  shape: { cpus: 1, memoryMiB: 0, gpus: 0 },
  waiting: 40,
  doubt: 0,
  largestSize: 1,
  lastSize: 1,
  later: NO_LATER_WORK,
  evidence: 'settled',
  isOverdue: true,
  grid: [slots(4, 10 * MINUTE)],
  rented: [],
  options: [option('small', 2, 0.34), option('large', 4, 0.68)],
  bootMs: MINUTE,
  billing: BY_SECOND,
  availableUsd: 100,
  availableInstances: 100,
  nextReviewMs: MINUTE,
  ...changes,
})
const bought = (policy, changes) =>
  policy.planner(situation(changes)).buy.map(({ option, count }) => [option.type.name, count])

test('a bill is rounded up to its period and its minimum', () => {
  expect([10_000, 90_001].map((ms) => costUsd(BY_SECOND, 3_600, ms))).toEqual([60, 91])
  expect(costUsd(BY_HOUR, 0.34, 61 * MINUTE)).toBeCloseTo(0.68)
})

test('slots get through whole tasks only', () => {
  expect(capacityBy(59 * MINUTE, slots(4, 10 * MINUTE)).mean).toBe(20)
  expect(finishMs([slots(4, 10 * MINUTE), slots(2, 10 * MINUTE, 5 * MINUTE)], 11)).toBe(25 * MINUTE)
  expect(finishMs([{ ...slots(1, 10 * MINUTE), untilMs: 25 * MINUTE }], 3)).toBe(Infinity)
})

test('the first results of a wave do not flatter the estimate', () => {
  const random = new Random(1)
  const runsMs = Array.from(
    { length: 400 },
    () => 1_000 + 150 * (Array.from({ length: 12 }, () => random.fraction()).reduce((a, b) => a + b) - 6),
  )
  const results = runsMs.filter((ms) => ms < 950).reduce(withResult, NO_RESULTS)
  const { runMs } = estimateRun(results, Array(400 - results.count).fill(950), { runMs: 0, weight: 0 })
  expect(results.sumMs / results.count).toBeLessThan(870)
  expect(Math.abs(runMs - 1_000)).toBeLessThan(25)
})

test('a deadline that the grid meets buys nothing, and one that it misses buys the shortfall', () => {
  expect(bought(DEFAULT_BURST, { deadlineMs: 101 * MINUTE })).toEqual([])
  // Four slots do 12 in time, and each new slot 3.
  expect(bought(DEFAULT_BURST, { deadlineMs: 33 * MINUTE })).toEqual([['small', 5]])
})

test.each(['cheapest', 'safest'])('by the hour, %s puts off an instance that it needs only a little of', (goal) => {
  const options = [{ ...option('one', 1, 0.17), runMs: MINUTE }]
  const quick = { goal, options, grid: [slots(1, MINUTE)], billing: BY_HOUR, ageMs: 60 * MINUTE }
  // The grid does 50 in time, and an instance 49.
  const buys = (changes) => bought(DEFAULT_BURST, { ...quick, deadlineMs: 50.5 * MINUTE, ...changes })
  expect(buys({ waiting: 55 })).toEqual([])
  expect(buys({ waiting: 135 })).toEqual([['one', 1]])
  expect(buys({ waiting: 135, doubt: 0.1 })).toEqual([['one', 2]])
  expect(buys({ waiting: 5, deadlineMs: 4.5 * MINUTE })).toEqual([['one', 1]])
})

test('cost decides the type, and nearness to the task breaks ties', () => {
  expect(bought(DEFAULT_BURST, { options: [option('near', 2, 0.4), option('cheap', 2, 0.3, 65_536)] })[0][0]).toBe(
    'cheap',
  )
  expect(bought(DEFAULT_BURST, { options: [option('far', 2, 0.3, 65_536), option('near', 2, 0.3)] })[0][0]).toBe('near')
})

test('instances that would come after the work is done are not bought, as the greedy rule would', () => {
  const short = { grid: [slots(16, 1_000)], waiting: 500, bootMs: 2 * MINUTE }
  expect(bought(DEFAULT_BURST, short)).toEqual([])
  expect(bought(PAPER_BURST, short)).toEqual([['small', 100]])
})

test("the published rule buys its own example: one four-core instance for three slots' work", () => {
  expect(bought(PAPER_BURST, { waiting: 42, deadlineMs: 60 * MINUTE, billing: BY_HOUR })).toEqual([['large', 1]])
})

test('no plan proposes more money or instances than there are', () => {
  const situations = fc.record({
    waiting: fc.integer({ min: 1, max: 5_000 }),
    deadlineMs: fc.option(fc.integer({ min: -MINUTE, max: 600 * MINUTE }), { nil: undefined }),
    availableUsd: fc.nat(2_000).map((cents) => cents / 100),
    availableInstances: fc.nat(50),
    billing: fc.constantFrom(BY_SECOND, BY_HOUR),
    grid: fc.constantFrom([], [slots(4, 10 * MINUTE)]),
  })
  const property = fc.property(situations, (changes) => {
    const given = situation(changes)
    const { buy } = DEFAULT_BURST.planner(given)
    const firstTasksUsd = buy.map((purchase) => commitmentUsd(given, { ...purchase, forMs: 11 * MINUTE }))
    expect(firstTasksUsd.reduce((a, b) => a + b, 0)).toBeLessThanOrEqual(given.availableUsd + 1e-9)
    expect(buy.reduce((sum, { count }) => sum + count, 0)).toBeLessThanOrEqual(given.availableInstances)
  })
  fc.assert(property, { seed: 1, numRuns: 300 })
})
