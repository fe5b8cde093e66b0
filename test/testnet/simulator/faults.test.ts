import { expect, test } from 'vitest'
import { run } from '../../../testnet/simulator/faults/command.ts'
import { runFaults } from '../../../testnet/simulator/faults/run.ts'

test('every promise holds in 20 seeds', () => {
  let taskRuns = 0
  for (let seed = 1; seed <= 20; seed++) {
    expect(() => {
      taskRuns += runFaults(seed)
    }, `seed ${seed}`).not.toThrow()
  }
  expect(taskRuns).toBeGreaterThan(200)
})

test.each([
  [1536, 'a job is retried elsewhere while its home has an instance'],
  [4446, 'a task that must not run twice is warned on an instance that has fallen silent'],
  [7361, 'inputs take longer to arrive than lostAfter'],
])('every promise holds in seed %i, where %s', (seed) => {
  expect(() => runFaults(seed)).not.toThrow()
})

test('a seed replays exactly', () => {
  const seeds = [11, 12, 13, 14, 15]
  expect(seeds.map(runFaults)).toEqual(seeds.map(runFaults))
})

test('seeds take no limit on how many run at once', () => {
  expect(() => run({ seeds: '1-2%2' })).toThrow('remove the %2')
})
