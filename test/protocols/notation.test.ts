import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parseArray } from '../../protocols/array-notation.ts'
import { JobSpec } from '../../protocols/job-spec.ts'
import { PeerMessage } from '../../protocols/peer.ts'
import { SiteConfig } from '../../protocols/site-config.ts'
import { graphConflicts } from '../../protocols/steps.ts'
import { formatDuration, formatSize, NotationError, parseDuration, parseSize } from '../../protocols/units.ts'
import { TaskList } from '../../src/model/jobs/parameters.ts'

test('durations and sizes read as people type them', () => {
  expect(['90s', '2h30m', '1:30:00', '2-00:00:00', '1.5h', '5min'].map(parseDuration)).toEqual([
    90, 9e3, 5400, 172_800, 5400, 300,
  ])
  expect(['4G', '512MiB', '1.5kb', '7B'].map(parseSize)).toEqual([2 ** 32, 2 ** 29, 1536, 7])
  expect([0.25, 90, 3_601, 90_000].map(formatDuration)).toEqual(['0.3s', '1m30s', '1h', '1d1h'])
  expect([0, 1_536, 2 ** 30].map(formatSize)).toEqual(['0 B', '1.5 KiB', '1 GiB'])
})

test.each(['90', '1:30'])('the time %s is refused as ambiguous', (text) => {
  expect(() => parseDuration(text)).toThrow('ambiguous')
})

test.each(['retention', 'unfetchedRetention'])('a %s of 6M, which may mean months, is not taken for minutes', (key) => {
  const read = (age) => SiteConfig.shape.storage.safeParse({ [key]: age })
  expect(read('6M').error?.message).toContain('months or minutes')
  expect(['6m', '6MIN', '1H6M'].map((age) => read(age).data?.[key])).toEqual([360, 360, 3_960])
})

test.each([
  [{ array: '1 2 3' }, 'is not an array'],
  [{ resources: { memory: '99999999999P' } }, 'is too large'],
  [{ requires: { os: 'İ'.repeat(200) } }, 'requires'],
  [{ deadline: '2027-01-001 18:00Z' }, 'is not a date'],
  [{ sweep: [{ constructor: 1 }, { other: 1 }] }, 'every row needs'],
])('%j is refused', (fields, why) => {
  expect(JobSpec.safeParse({ command: ['x'], ...fields }).error?.message).toContain(why)
})

test('a cycle through the most steps that a job may have is named', () => {
  const steps = Array.from({ length: 50_000 }, (_, at) => [`s${at}`, { needs: [{ step: `s${(at + 1) % 50_000}` }] }])
  const [[, message]] = graphConflicts({ steps: Object.fromEntries(steps) })
  expect(message).toMatch(/cycle \(s0 needs s1, .* and 49988 more\): remove one of these needs/)
})

test.each([parseDuration, parseSize, parseArray])('%o reads any text, or says how to write it', (parse) => {
  const property = fc.property(fc.stringMatching(/^[-0-9:%,. hmsdGiB]{0,12}$/), (text) => {
    try {
      expect(JSON.stringify(parse(text))).not.toContain('null')
    } catch (error) {
      expect(error).toBeInstanceOf(NotationError)
    }
  })
  fc.assert(property, { seed: 1, numRuns: 1_000 })
})

test("an array's tasks are exactly its indexes, in order", () => {
  const ranges = fc.array(fc.tuple(fc.nat(5), fc.nat(20), fc.integer({ min: 1, max: 4 })), {
    minLength: 1,
    maxLength: 4,
  })
  const property = fc.property(ranges, (parts) => {
    const indexes = []
    let first = 0
    const texts = parts.map(([gap, length, step]) => {
      first += gap
      for (let index = first; index <= first + length; index += step) indexes.push(index)
      const text = `${first}-${first + length}:${step}`
      first += length + 1
      return text
    })
    const list = new TaskList({ array: texts.reverse().join(',') })
    expect(Array.from({ length: list.count }, (_, task) => list.indexOf(task))).toEqual(indexes)
    for (let index = 0; index < first; index++) expect(list.positionOf(index) ?? -1).toBe(indexes.indexOf(index))
  })
  fc.assert(property, { seed: 1 })
})

test('a platform may be named as uname or as Node does', () => {
  const { requires } = JobSpec.parse({ command: ['x'], requires: { os: 'Linux', arch: 'x86_64' } })
  expect(requires).toEqual({ os: 'linux', arch: 'x64' })
})

test('the canonical spec is a fixed point', () => {
  const spec = JobSpec.parse({ command: ['x', 1], resources: { memory: '2G', time: '1h' }, sweep: { c: [1, true] } })
  expect(spec).toMatchObject({ resources: { memoryMiB: 2048, timeSeconds: 3600 }, sweep: { c: ['1', 'true'] } })
  expect(JobSpec.parse(JSON.parse(JSON.stringify(spec)))).toEqual(spec)
})

test("a later release's fields and reasons do not make a peer's message invalid", () => {
  const decline = { type: 'decline', round: 1, reason: 'on-holiday', detail: 'is away', untilMs: 5 }
  expect(PeerMessage.parse(decline)).toEqual({ type: 'decline', round: 1, reason: 'too-busy', detail: 'is away' })
})
