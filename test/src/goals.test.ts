/** Goals, sizes and changes of plan, on the production core in virtual time. */
import { expect, test } from 'vitest'
import { RunTimeMonitor } from '../../src/policy/burst/run-time-monitor.ts'
import { addCloud, federation, HOUR, MINUTE, SECOND } from '../support/federation.ts'

const isRented = (run) => run.worker.startsWith('rented-')
const endOf = (runs) => Math.max(...runs.map((run) => run.endMs))
const mean = (numbers) => numbers.reduce((a, b) => a + b) / numbers.length

/** A home of one CPU, whose instances have one each. `speeds` are what tasks really meet, by type. */
function rig({ types = [{ name: 'one.a', speed: 1, usdPerHour: 1 }], speeds = {}, sites = [1], sizes = [] } = {}) {
  const net = federation(sites)
  const cloud = addCloud(net.sites[0], { maxInstances: 50 })
  const [like] = cloud.catalog.types
  cloud.catalog.types = types.map((type) => ({ ...like, cpus: 1, ...type }))
  net.world.physics.behave = (site, { command, env }, worker) => {
    const type = cloud.instances.find(({ request }) => request.key === worker.id)?.request.type
    const speed = speeds[type ?? site.member.name] ?? types.find(({ name }) => name === type)?.speed ?? 1
    const size = sizes[Number(env.PEERBATCH_TASK_INDEX)] ?? 1
    return { runMs: (Number(command[1]) * size) / speed, outcome: { result: 'succeeded' } }
  }
  return { net, cloud, rented: () => new Set(cloud.instances.map(({ request }) => request.type)) }
}

const TWO_CLASSES = [
  { name: 'cheap.a', speed: 0.25, usdPerHour: 0.1 },
  { name: 'quick.a', speed: 0.5, usdPerHour: 1 },
]

test.each([
  ['cheapest', 'cheap.a'],
  ['safest', 'quick.a'],
])('%s meets the deadline on %s', (goal, type) => {
  const { net, rented } = rig({ types: TWO_CLASSES })
  const job = net.submit(MINUTE, { array: '1-100', goal, budgetUsd: 20, deadlineInMs: HOUR })
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  expect([...rented()]).toEqual([type])
})

test('fastest does not wait for burstAfter, ends sooner with more money, and never passes it', () => {
  const ends = [0.5, 2].map((budgetUsd) => {
    const { net, cloud } = rig()
    const job = net.submit(MINUTE, { array: '1-100', goal: 'fastest', budgetUsd })
    net.runFor(3 * HOUR)
    expect(cloud.instances[0].launchedMs).toBeLessThan(3 * MINUTE)
    expect(cloud.billUsd).toBeLessThanOrEqual(budgetUsd)
    return endOf(job.runs())
  })
  expect(ends[0]).toBeLessThan(85 * MINUTE)
  expect(ends[1]).toBeLessThan(20 * MINUTE)
})

test('a change of goal in mid-run leads to a purchase, and explain tells both', () => {
  const { net, cloud } = rig()
  const job = net.submit(MINUTE, { array: '1-100', budgetUsd: 5, deadlineInMs: 5 * HOUR })
  net.runFor(20 * MINUTE)
  expect(cloud.instances).toEqual([])
  job.update({ goal: 'fastest' })
  net.runFor(20 * MINUTE)
  expect(job.state()).toBe('succeeded')
  expect(job.history().join('\n')).toMatch(/updated: the goal fastest\nrenting .* as the goal is to end soonest/)
})

const SIZES = Array.from({ length: 60 }, (_, at) => 0.2 + ((at * 37) % 60) / 37.5)

test('the site takes the largest tasks, slow instances the smallest, and none of those is the tail', () => {
  const { net } = rig({ types: TWO_CLASSES.slice(0, 1), sizes: SIZES })
  const job = net.submit(MINUTE, { array: '0-59', size: SIZES, budgetUsd: 5, deadlineInMs: 40 * MINUTE })
  net.runFor(40 * MINUTE)
  expect(job.state()).toBe('succeeded')
  const [own, rented] = [job.runs().filter((run) => !isRented(run)), job.runs().filter(isRented)]
  expect(SIZES[own[0].index]).toBe(Math.max(...SIZES))
  expect(SIZES[rented[0].index]).toBe(Math.min(...SIZES))
  expect(endOf(rented)).toBeLessThan(endOf(own) + MINUTE)
})

test('a slow peer gets the small tasks', () => {
  const { net } = rig({ sites: [2, 2], speeds: { 'site-2': 0.3 }, sizes: SIZES })
  const job = net.submit(MINUTE, { array: '0-59', size: SIZES })
  net.runFor(HOUR)
  const sizesAt = (site) => job.runs().flatMap((run) => (run.site === site ? [SIZES[run.index]] : []))
  expect(job.runs()).toHaveLength(60)
  expect(mean(sizesAt('site-2').slice(4))).toBeLessThan(0.6 * mean(sizesAt('site-1')))
})

test('a probe finds that a type is not what it seems, before many of it are rented', () => {
  const types = [
    { name: 'seems.a', speed: 1, usdPerHour: 0.1 },
    { name: 'is.a', speed: 1, usdPerHour: 0.11 },
  ]
  const { net, cloud } = rig({ types, speeds: { 'seems.a': 0.5 } })
  const job = net.submit(2 * MINUTE, { array: '1-400', budgetUsd: 20, deadlineInMs: 2 * HOUR })
  net.runFor(2 * HOUR)
  expect(job.state()).toBe('succeeded')
  expect(cloud.instances.filter(({ request }) => request.type === 'seems.a')).toHaveLength(1)
  expect(job.history().join('\n')).toMatch(/as a probe[\s\S]*the estimate was wrong: tasks on seems.a take 4m, not 2m/)
})

test('with no site free and no idea of a task, one probe goes before any fleet', () => {
  const { net, cloud } = rig({ types: TWO_CLASSES })
  net.submit(5 * HOUR, { resources: { time: '5h' } })
  const job = net.submit(5 * SECOND, { array: '1-50', budgetUsd: 20, deadlineInMs: HOUR })
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  expect(cloud.instances).toHaveLength(1)
})

test('a site that slows down, and an instance that is lost, are made up for', () => {
  const speeds = {}
  const { net, cloud } = rig({ speeds })
  const job = net.submit(MINUTE, { array: '1-100', budgetUsd: 20, deadlineInMs: 2 * HOUR })
  net.runFor(30 * MINUTE)
  expect(cloud.instances).toEqual([])
  speeds['site-1'] = 0.3
  net.world.run(2 * HOUR, () => job.runs().some(isRented))
  for (const instance of cloud.instances) cloud.end(instance)
  net.world.run(2 * HOUR)
  expect(job.state()).toBe('succeeded')
  expect(job.history().join('\n')).toMatch(/site-1 have slowed down, from 1m to 3m20s[\s\S]*was lost[\s\S]*renting/)
})

test('a queue that starts later than it offered is told of, and the cloud takes its place', () => {
  const { net } = rig()
  net.submit(5 * HOUR, {})
  const job = net.submit(MINUTE, { array: '1-20', budgetUsd: 5, resources: { time: '2m' }, deadlineInMs: 2 * HOUR })
  net.runFor(2 * HOUR)
  expect(job.state()).toBe('succeeded')
  expect(job.history().join('\n')).toMatch(/the queue at site-1 is .* behind its offer/)
})

const ROUNDS = {
  command: undefined,
  steps: {
    members: { command: ['sleep', MINUTE], array: '1-40' },
    analyse: { command: ['sleep', 10 * SECOND], needs: ['members'] },
  },
  repeat: { steps: ['members', 'analyse'], rounds: 3 },
}

test('one fleet serves all the rounds of a workflow, by its one deadline', () => {
  const { net, cloud } = rig()
  const job = net.submit(0, { ...ROUNDS, budgetUsd: 5, deadlineInMs: HOUR })
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  const onFirst = net.runs.filter(({ worker }) => worker === cloud.instances[0].request.key)
  expect(new Set(onFirst.map(({ launch }) => launch.env.PEERBATCH_ROUND)).size).toBeGreaterThan(1)
  expect(cloud.instances.length).toBeLessThanOrEqual(4)
  net.runFor(10 * MINUTE)
  // The site does half of the two hours' work.
  expect(cloud.billUsd).toBeLessThan(1.35)
})

test("a workflow's stages share one budget, and an update reaches those that are still to come", () => {
  const { net, cloud } = rig()
  const job = net.submit(0, { ...ROUNDS, goal: 'fastest', budgetUsd: 0.3 })
  net.runFor(50 * MINUTE)
  expect(cloud.billUsd).toBeLessThanOrEqual(0.3)
  job.update({ budgetUsd: 0.8 })
  net.runFor(2 * HOUR)
  expect(job.state()).toBe('succeeded')
  expect(cloud.billUsd).toBeGreaterThan(0.5)
  expect(cloud.billUsd).toBeLessThanOrEqual(0.8)
})

test('time is set aside for a long last step that has never run', () => {
  const { net } = rig({ sites: [2] })
  const steps = {
    members: { command: ['sleep', 2 * MINUTE], array: '1-50' },
    analyse: { command: ['sleep', 25 * MINUTE], needs: ['members'], resources: { time: '10h' } },
  }
  const job = net.submit(0, { steps, budgetUsd: 5, deadlineInMs: HOUR })
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  expect(job.runs().at(-1).startMs).toBeGreaterThan(20 * MINUTE)
})

test('a step that has run only on instances is known in its later rounds', () => {
  const { net } = rig()
  const steps = { ...ROUNDS.steps, analyse: { command: ['sleep', 12 * MINUTE], needs: ['members'] } }
  const job = net.submit(0, {
    ...ROUNDS,
    steps,
    siteCaps: { 'site-1': '0s' },
    budgetUsd: 10,
    deadlineInMs: 80 * MINUTE,
  })
  net.runFor(80 * MINUTE)
  expect(job.state()).toBe('succeeded')
})

test('a chain of steps that have never run begins with one probe, and no alarm', () => {
  const { net, cloud } = rig()
  const job = net.submit(0, { ...ROUNDS, siteCaps: { 'site-1': '0s' }, budgetUsd: 5, deadlineInMs: 50 * MINUTE })
  net.runFor(30 * SECOND)
  expect(cloud.instances).toHaveLength(1)
  expect(job.progress().warning).toBeUndefined()
  net.world.run(50 * MINUTE)
  expect(job.state()).toBe('succeeded')
})

test('wide instances that are still booting count for all their slots', () => {
  const types = [
    { name: 'wide.a', cpus: 4, speed: 1, usdPerHour: 5 },
    { name: 'one.a', speed: 1, usdPerHour: 1 },
  ]
  const { net, cloud } = rig({ types })
  net.sites[0].settings.cloud.burstAfterMs = 3 * SECOND
  net.submit(HOUR)
  net.submit(0, { ...ROUNDS, repeat: { ...ROUNDS.repeat, rounds: 2 }, resources: { time: '2m' }, budgetUsd: 50 })
  net.runFor(50 * SECOND)
  const slots = cloud.instances.reduce((sum, { request }) => sum + (request.type === 'wide.a' ? 4 : 1), 0)
  expect(slots).toBe(40)
})

test('steps of one task share instances', () => {
  const net = federation([1])
  const cloud = addCloud(net.sites[0])
  const step = { command: ['sleep', 10 * MINUTE], resources: { time: '11m' } }
  const steps = Object.fromEntries(Array.from({ length: 12 }, (_, at) => [`step-${at}`, step]))
  const job = net.submit(0, { command: undefined, steps, goal: 'fastest', budgetUsd: 10 })
  net.runFor(20 * MINUTE)
  expect(job.state()).toBe('succeeded')
  expect(cloud.instances).toHaveLength(3)
})

test('the monitor takes neither scatter nor one long task for a change', () => {
  const monitor = new RunTimeMonitor()
  const findings = Array.from({ length: 300 }, (_, at) =>
    monitor.add(at === 150 ? 9_000 : 1_000 + 300 * Math.sin(at * at), 1, 10_000 * at),
  )
  expect(findings.filter(Boolean)).toEqual([])
})
