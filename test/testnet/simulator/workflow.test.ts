import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { parseBandwidth } from '../../../protocols/units.ts'
import { replay } from '../../../testnet/simulator/workflow/replay.ts'
import { readWfFormat } from '../../../testnet/traces/wfformat.ts'
import { scratch } from '../../node/documents/scratch.ts'
import { peerbatch } from '../../support/testnet.ts'

/** Each task makes one file, named after it, and reads those of its parents. */
function recorded(tasks, edit = (text: string) => text) {
  const specification = {
    tasks: tasks.map(({ id, parents = [] }) => ({ id, parents, inputFiles: parents, outputFiles: [id] })),
    files: tasks.map(({ id, bytes = 1 }) => ({ id, sizeInBytes: bytes })),
  }
  const execution = { tasks: tasks.map(({ id, seconds }) => ({ id, runtimeInSeconds: seconds })) }
  const path = join(scratch(), 'workflow.json')
  writeFileSync(path, edit(JSON.stringify({ schemaVersion: '1.5', workflow: { specification, execution } }, null, 1)))
  return path
}

const fan = (bytes: number) => [
  { id: 'split', seconds: 10, bytes },
  ...[1, 2, 3, 4].map((at) => ({ id: `work${at}`, seconds: 20, parents: ['split'] })),
  { id: 'merge', seconds: 0, parents: ['work1', 'work2', 'work3', 'work4'] },
]

test('a workflow that fits ends at its critical path, whatever saved the file', async () => {
  const file = recorded(fan(1), (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`)
  const { stdout } = await peerbatch(['simulate', 'workflow', file, '--sites', '2x2', '--json'])
  expect(JSON.parse(stdout)).toMatchObject({
    tasks: 6,
    lowerBoundSeconds: 30,
    makespanSeconds: expect.closeTo(30.4, 0),
  })
})

test.each([
  { version: '1.0', list: 'jobs', seconds: 'runtime', bytes: 'size', names: (id) => ({ name: id }) },
  { version: '1.3', list: 'tasks', seconds: 'runtime', bytes: 'size', names: (id) => ({ name: id, id: `ID${id}` }) },
  {
    version: '1.4',
    list: 'tasks',
    seconds: 'runtimeInSeconds',
    bytes: 'sizeInBytes',
    names: (id) => ({ name: 'one-program', id }),
  },
])('version $version reads as 1.5 does', ({ version, list, seconds, bytes, names }) => {
  const file = (link) => (name) => ({ link, name, [bytes]: name === 'split' ? 5_000 : 1 })
  const tasks = fan(5_000).map(({ id, parents = [], ...task }) => ({
    ...names(id),
    parents,
    [seconds]: task.seconds,
    files: [...parents.map(file('input')), file('output')(id)],
  }))
  const early = recorded([], () => JSON.stringify({ schemaVersion: version, workflow: { [list]: tasks } }))
  expect(readWfFormat(early)).toEqual(readWfFormat(recorded(fan(5_000))))
})

test('on a slow link, waiting at home beats moving a large input', () => {
  const options = { sites: [2, 2], seed: 1, bandwidth: 1e7, estimates: true }
  const [weighed, blind] = [true, false].map((dataLocation) =>
    replay(readWfFormat(recorded(fan(1e9))), { ...options, dataLocation }),
  )
  expect(weighed).toMatchObject({ makespanSeconds: expect.closeTo(50, 0), bytesMoved: 0 })
  expect(blind.makespanSeconds).toBeGreaterThan(130)
})

test('more tasks than slots end near the work over the CPUs', () => {
  const tasks = Array.from({ length: 120 }, (_, at) => ({
    id: `t${at}`,
    seconds: 5 + ((at * 7) % 23),
    parents: at < 30 ? [] : [`t${at - 30}`, `t${at - 17 - (at % 11)}`],
  }))
  const run = replay(readWfFormat(recorded(tasks)), { sites: [3, 3, 2], seed: 1, dataLocation: true, estimates: true })
  expect(run.makespanSeconds / run.lowerBoundSeconds).toBeGreaterThanOrEqual(1)
  expect(run.makespanSeconds / run.lowerBoundSeconds).toBeLessThan(1.1)
})

test.each([
  [[{ id: 'a', seconds: 1, parents: ['a'] }], /cycle \(a needs a\)/],
  [[{ id: 'a', seconds: 1, parents: ['b'] }], /"a" names "b", which is no task/],
  [[{ id: 'a', seconds: -1 }], /runtimeInSeconds: must be at least 0/],
  [[], /tasks: must not be empty/],
])('refuses %j', (tasks, message) => {
  expect(() => readWfFormat(recorded(tasks))).toThrow(message)
})

test('bandwidths are read as links are named', () => {
  expect(['100Mbit', '100 Mbit/s', '100Mbps', '0.1Gb/s', '100'].map(parseBandwidth)).toEqual(Array(5).fill(12_500_000))
  expect(parseBandwidth('2MB/s')).toBe(2 * 2 ** 20)
  expect(() => parseBandwidth('0')).toThrow('not a bandwidth')
})
