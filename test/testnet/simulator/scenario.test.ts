import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { readDocument } from '../../../node/documents/yaml-document.ts'
import { idealMakespanSeconds } from '../../../testnet/simulator/scenario/ideal.ts'
import { withTerms } from '../../../testnet/simulator/scenario/jobs.ts'
import { play } from '../../../testnet/simulator/scenario/play.ts'
import { Scenario } from '../../../testnet/simulator/scenario/schema.ts'
import { peerbatch } from '../../support/testnet.ts'

const playBuiltIn = (name, options) =>
  play(readDocument(`examples/scenarios/${name}.yaml`, Scenario), {
    policy: 'default',
    mapping: 'do-as',
    seed: 1,
    ...options,
  })

test.each(['leal-low', 'leal-medium', 'leal-high', 'leal-slowdown'])(
  'in %s, DO-AS ends within a twentieth of the ideal',
  (name) => {
    const { makespanSeconds, idealMakespanSeconds, tasks } = playBuiltIn(name)
    expect(tasks.filter(Boolean)).toHaveLength(550)
    expect(makespanSeconds).toBeGreaterThanOrEqual(idealMakespanSeconds)
    expect(makespanSeconds).toBeLessThan(1.05 * idealMakespanSeconds)
  },
)

test.each(['default', 'paper'])(
  'under %s, queueing ahead hides staging, and only a dynamic objective follows a slowdown',
  (policy) => {
    const makespan = (name, mapping) => playBuiltIn(name, { mapping, policy }).makespanSeconds
    expect(makespan('leal-high', 'do-as')).toBeLessThan(makespan('leal-high', 'do'))
    expect(makespan('leal-high', 'so-as')).toBeLessThan(makespan('leal-high', 'so'))
    expect(makespan('leal-slowdown', 'do-as')).toBeLessThan(0.9 * makespan('leal-slowdown', 'so-as'))
  },
)

test("InterS's deadlines are met for well under what its rule pays", () => {
  const runs = (policy) =>
    ['light-a', 'heavy-a', 'light-b', 'heavy-b'].flatMap((name) =>
      [1, 2, 3].map((seed) => playBuiltIn(`inters-${name}`, { policy, seed })),
    )
  const costUsd = (played) => played.reduce((sum, run) => sum + run.costUsd, 0)
  const ours = runs('default')
  expect(ours.filter(({ deadlineMet }) => deadlineMet).length).toBeGreaterThanOrEqual(11)
  expect(costUsd(ours)).toBeLessThan(0.85 * costUsd(runs('paper')))
})

test.each(['voc-short', 'voc-long', 'broker-mix'])(
  '%s costs less than under the greedy watchdog, and ends no later',
  (name) => {
    const [ours, greedy] = ['default', 'paper'].map((policy) => playBuiltIn(name, { policy }))
    expect(ours.costUsd).toBeLessThan(greedy.costUsd)
    expect(ours.makespanSeconds).toBeLessThanOrEqual(greedy.makespanSeconds)
    for (const { on, startSeconds, endSeconds } of ours.tasks.filter(({ on }) => typeof on === 'number')) {
      expect(startSeconds).toBeGreaterThan(ours.instances[on].launchedSeconds)
      expect(endSeconds).toBeLessThanOrEqual(ours.instances[on].endedSeconds)
    }
  },
)

const playComet = (name, policy, terms = {}) =>
  play(withTerms(readDocument(`examples/scenarios/comet-${name}.yaml`, Scenario), terms), {
    policy,
    mapping: 'do-as',
    seed: 1,
  })

test.each([
  [1, 5, 1],
  [4, 23, 0],
])("with $%i, CometCloud's rule buys the fleet that its paper did", (budget, medium, small) => {
  const { instances, costUsd } = playComet('fastest', 'paper', { budget })
  expect(instances.map(({ type }) => type)).toEqual([
    ...Array(medium).fill('c1.medium'),
    ...Array(small).fill('m1.small'),
  ])
  expect(costUsd).toBeLessThanOrEqual(budget)
})

test.each(['cheapest', 'resilient-a', 'resilient-b', 'resilient-c'])('comet-%s ends on time', (name) => {
  const { deadlineMet, cpuSeconds } = playComet(name, 'default')
  expect(deadlineMet).toBe(true)
  if (name === 'resilient-a') expect(cpuSeconds.grid).toBeLessThanOrEqual(600)
})

const playOnTwoCpus = (site, job) =>
  play(Scenario.parse({ sites: [{ name: 'home', cpus: 2, ...site }], jobs: [{ tasks: 2, taskTime: '5m', ...job }] }), {
    policy: 'default',
    mapping: 'do-as',
    seed: 1,
  })

test('tasks that reach their time limit end there, and meet no deadline', () => {
  expect(playOnTwoCpus({}, { timeLimit: '1m', deadline: '1h' })).toMatchObject({
    failedTasks: 2,
    deadlineMet: false,
    idealMakespanSeconds: null,
    tasks: [{ endSeconds: 60 }, { endSeconds: 60 }],
  })
})

test('a job waits for outside jobs to leave, however long they stay', () => {
  const { makespanSeconds } = playOnTwoCpus({ outside: { cpus: 2, until: '60d' } }, {})
  expect(makespanSeconds).toBeCloseTo(60 * 86_400 + 300, 0)
})

test('the ideal counts staging, outside jobs and a change of speed within a task', () => {
  const ideal = (site, tasks) => {
    const sites = [
      { name: 'home', cpus: 1, speed: 0.001 },
      { name: 'far', ...site },
    ]
    return idealMakespanSeconds(Scenario.parse({ sites, jobs: [{ tasks, taskTime: '10s' }] }).sites, tasks, 10)
  }
  expect(ideal({ cpus: 2, staging: '3s' }, 4)).toBe(23)
  expect(ideal({ cpus: 2, outside: { cpus: 1, until: '15s' } }, 4)).toBe(30)
  expect(ideal({ cpus: 9, outside: { cpus: 8 } }, 2)).toBe(20)
  expect(ideal({ cpus: 1, speedChanges: [{ at: '5s', speed: 0.5 }] }, 1)).toBe(15)
})

test('the command plays a built-in scenario, and names the place of a mistake in a file', async () => {
  const played = await peerbatch(['simulate', 'scenario', 'leal-low', '--mapping', 'normal', '--tasks', '--json'])
  expect(JSON.parse(played.stdout)).toMatchObject({
    deadlineMet: true,
    costUsd: 0,
    instances: [],
    tasks: { length: 550 },
  })

  const dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
  onTestFinished(() => rmSync(dir, { recursive: true }))
  writeFileSync(join(dir, 'bad.yaml'), 'sites:\n  - { name: a, cpus: 2 }\njobs:\n  - tasks: 5\n    taskTime: 30\n')
  const refused = await peerbatch(['simulate', 'scenario', 'bad.yaml'], { cwd: dir })
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/bad\.yaml:5.*taskTime.*ambiguous/) })
})
