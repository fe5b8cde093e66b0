import fc from 'fast-check'
import { expect, test } from 'vitest'
import { noPaces, observe, runMsAt } from '../../src/policy/objectives/pace.ts'
import { splitByLines, splitByWaves } from '../../src/policy/objectives/split.ts'

const idle = (width, runMs, leadMs = 0) => ({ width, runMs, leadMs, endsMs: [], doubtMs: 0 })
const lanes = fc.array(
  fc
    .tuple(fc.integer({ min: 1, max: 8 }), fc.integer({ min: 100, max: 9_000 }), fc.nat(20_000))
    .map((lane) => idle(...lane)),
  { minLength: 1, maxLength: 5 },
)

test.each([splitByLines, splitByWaves])('%o leaves no task without a site', (split) => {
  const covers = (sites, tasks) => split(sites, tasks).objectives.reduce((sum, count) => sum + count) >= tasks
  expect(fc.check(fc.property(lanes, fc.integer({ min: 1, max: 500 }), covers), { seed: 1 }).counterexample).toBeNull()
})

test('whole waves end when the best assignment of tasks to slots does', () => {
  const property = fc.property(lanes, fc.integer({ min: 1, max: 200 }), (sites, tasks) => {
    const ends = sites.flatMap(({ width, runMs, leadMs }) =>
      Array.from({ length: width * tasks }, (_, at) => leadMs + runMs * (1 + Math.floor(at / width))),
    )
    expect(splitByWaves(sites, tasks).finishMs / ends.sort((a, b) => a - b)[tasks - 1]).toBeCloseTo(1, 1)
  })
  fc.assert(property, { seed: 1 })
})

test('the lines split in proportion to the rates, and drop a site that would start too late', () => {
  const { finishMs, objectives } = splitByLines([idle(2, 1_000), idle(2, 4_000), idle(100, 1_000, 1e6)], 498)
  expect(finishMs).toBe(200_000)
  expect(objectives).toEqual([399, 99, 0])
})

test('a site stands out only as far as its tasks differ more than tasks do anywhere', () => {
  const ratioAfter = (samplesMs) => {
    const paces = noPaces()
    for (let round = 0; round < 20; round++) for (const ms of samplesMs) observe(paces, 'usual', ms, 4, 0)
    observe(paces, 'new', 5_000, 4, 0)
    return runMsAt(paces, 'new', 0) / runMsAt(paces, 'usual', 0)
  }
  expect(ratioAfter([1_000, 1_000])).toBeCloseTo(5, 0)
  expect(ratioAfter([100, 1_900])).toBeLessThan(2)
})

test('old history gives way to one new result', () => {
  const paces = noPaces()
  for (let task = 0; task < 8; task++) observe(paces, 'site', 1_000 + 400 * (task % 2), 4, 0)
  observe(paces, 'site', 2_000, 4, 365 * 86_400_000)
  expect(runMsAt(paces, 'site', 365 * 86_400_000)).toBeCloseTo(2_000)
})
