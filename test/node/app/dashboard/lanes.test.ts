import fc from 'fast-check'
import { expect, test } from 'vitest'
import { intoLanes } from '../../../../node/app/dashboard/page/lanes.ts'

const span = fc
  .tuple(fc.nat(100_000), fc.integer({ min: 1, max: 30_000 }))
  .map(([fromMs, ms]) => ({ fromMs, toMs: fromMs + ms }))

test('every span is drawn, and mostly uncovered, in no more lanes than ran at once', () => {
  const property = fc.property(fc.array(span, { minLength: 1, maxLength: 40 }), (spans) => {
    const lanes = intoLanes(spans)
    expect(new Set(lanes.flat())).toEqual(new Set(spans))
    const atOnce = spans.map(({ fromMs }) => spans.filter((other) => other.fromMs <= fromMs && fromMs < other.toMs))
    expect(lanes.length).toBeLessThanOrEqual(Math.max(...atOnce.map((running) => running.length)))
    for (const lane of lanes) {
      for (const [at, next] of lane.slice(1).entries()) {
        expect(next.fromMs).toBeGreaterThan((lane[at].fromMs + lane[at].toMs) / 2)
      }
    }
  })
  fc.assert(property, { seed: 1 })
})

test('a late report does not open a lane', () => {
  const spans = [0, 4_900, 9_950].map((fromMs) => ({ fromMs, toMs: fromMs + 5_100 }))
  expect(intoLanes(spans)).toEqual([spans])
})
