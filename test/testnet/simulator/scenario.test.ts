import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { readDocument } from '../../../node/documents/yaml-document.ts'
import { idealMakespanSeconds } from '../../../testnet/simulator/scenario/ideal.ts'
import { play } from '../../../testnet/simulator/scenario/play.ts'
import { Scenario } from '../../../testnet/simulator/scenario/schema.ts'
import { peerbatch } from '../../support/testnet.ts'

const builtIn = (name) => readDocument(`examples/scenarios/${name}.yaml`, Scenario)
const makespan = (name, mapping, policy = 'default') =>
  play(builtIn(name), { policy, mapping, seed: 1 }).makespanSeconds

test.each(['leal-low', 'leal-medium', 'leal-high', 'leal-slowdown'])(
  'in %s, DO-AS ends within a twentieth of the ideal',
  (name) => {
    const { makespanSeconds, idealMakespanSeconds, tasks } = play(builtIn(name), {
      policy: 'default',
      mapping: 'do-as',
      seed: 1,
    })
    expect(tasks.filter(Boolean)).toHaveLength(550)
    expect(makespanSeconds).toBeGreaterThanOrEqual(idealMakespanSeconds)
    expect(makespanSeconds).toBeLessThan(1.05 * idealMakespanSeconds)
  },
)

test.each(['default', 'paper'])(
  'under %s, queueing ahead hides staging, and only a dynamic objective follows a slowdown',
  (policy) => {
    expect(makespan('leal-high', 'do-as', policy)).toBeLessThan(makespan('leal-high', 'do', policy))
    expect(makespan('leal-high', 'so-as', policy)).toBeLessThan(makespan('leal-high', 'so', policy))
    expect(makespan('leal-slowdown', 'do-as', policy)).toBeLessThan(0.9 * makespan('leal-slowdown', 'so-as', policy))
  },
)

test('the ideal counts staging, outside jobs and a change of speed within a task', () => {
  const ideal = (site, tasks) =>
    idealMakespanSeconds(
      Scenario.parse({
        sites: [
          { name: 'home', cpus: 1, speed: 0.001 },
          { name: 'far', ...site },
        ],
        job: { tasks, taskTime: '10s' },
      }),
      10,
    )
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
  writeFileSync(join(dir, 'bad.yaml'), 'sites:\n  - { name: a, cpus: 2 }\njob:\n  tasks: 5\n  taskTime: 30\n')
  const refused = await peerbatch(['simulate', 'scenario', 'bad.yaml'], { cwd: dir })
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/bad\.yaml:5.*taskTime.*ambiguous/) })
})
