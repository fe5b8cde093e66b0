import { expect, test } from 'vitest'
import { OutputPatterns } from '../../node/execution/task-files/output-patterns.ts'
import { tasksPerSecond } from '../../src/model/records/home.ts'
import { FAILS, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const slowAtSite3 = (site) => ({ runMs: site === 'site-3' ? 5 * MINUTE : MINUTE })

test('a million tasks are a range until placed, and their cancel is one flag', () => {
  const net = federation([2, 2])
  const job = net.submit(HOUR, { array: '1-1000000' })
  net.runFor(MINUTE)
  expect(job.progress().counts).toMatchObject({ running: 4, queued: 4, pending: 999_992 })
  job.cancel()
  net.runFor(SECOND)
  expect(job.progress().counts).toMatchObject({ cancelled: 1_000_000, pending: 0 })
  expect(job.tasks()).toHaveLength(8)
  expect(job.runs().map(({ result }) => result)).toEqual(Array(4).fill('cancelled'))
})

test('parameters reach the command, the environment and the outputs, and stay text', () => {
  const net = federation([1])
  const spec = { command: ['run', 1, '--c={c}', '{other}'], env: { RUN: '{index}-{fold}' }, outputs: ['{fold}.txt'] }
  const job = net.submit(1, { ...spec, sweep: { c: ['007', '{fold}'], fold: ['a', 'b'] } })
  net.runFor(SECOND)
  expect(job.runs().map(({ launch }) => launch.command[2])).toEqual(['--c=007', '--c=007', '--c={fold}', '--c={fold}'])
  expect(job.runs()[3].launch).toMatchObject({
    command: ['run', '1', '--c={fold}', '{other}'],
    outputs: ['b.txt'],
    env: {
      RUN: '3-b',
      PEERBATCH_PARAM_FOLD: 'b',
      PEERBATCH_TASK_INDEX: '3',
      PEERBATCH_ATTEMPT: '1',
      PEERBATCH_SITE: 'site-1',
    },
  })
})

test.each(['b*', 'b?', '[bc]b', '{bb,c}', '(bb|c)', '@(bb)', 'b\\b', 'b+', '!b'])('%s in an output is no glob', (n) => {
  const net = federation([1])
  const job = net.submit(1, { outputs: ['r-{n}.txt'], sweep: { n: [n] } })
  net.runFor(SECOND)
  const patterns = new OutputPatterns(job.runs()[0].launch.outputs)
  expect([`r-${n}.txt`, 'r-bb.txt'].map((file) => patterns.takes(file))).toEqual([true, false])
})

test('a task gets the shared inputs and only its own others', () => {
  const file = (path, pattern) => ({ path, pattern, sha256: String(path.length).padStart(64, '0') })
  const inputs = [file('train.py'), file('data/a/x', 'data/{fold}'), file('data/bb/x', 'data/{fold}')]
  const net = federation([1])
  const job = net.submit(1, { inputs, sweep: { fold: ['a', 'bb'] } })
  net.runFor(SECOND)
  expect(job.runs().map(({ launch }) => launch.inputs.map(({ path }) => path))).toEqual([
    ['train.py', 'data/a/x'],
    ['train.py', 'data/bb/x'],
  ])
})

test('maxParallel holds across sites, and is used in full', () => {
  const net = federation([2, 2, 2])
  const job = net.submit(MINUTE, { array: '1-30%3' })
  net.runFor(11 * MINUTE)
  expect(job.state()).toBe('succeeded')
  const together = job
    .runs()
    .map(({ startMs }) => job.runs().filter((run) => run.startMs <= startMs && startMs < run.endMs))
  expect(Math.max(...together.map((runs) => runs.length))).toBe(3)
})

test('the expected end and the rates heed maxParallel', () => {
  for (const seed of [1, 2, 3]) {
    const net = federation([4, 4, 4], { seed })
    const job = net.submit(MINUTE, { array: '1-60%2' })
    for (let look = 0; look < 5; look++) {
      net.runFor(5.1 * MINUTE)
      expect(Math.abs(job.progress().expectedEndMs - 30 * MINUTE)).toBeLessThan(1.5 * MINUTE)
    }
    net.runFor(HOUR)
    const progress = job.progress()
    const rate = progress.sites.reduce((sum, site) => sum + (tasksPerSecond(progress, site, net.world.nowMs) ?? 0), 0)
    expect(60 * rate).toBeCloseTo(2, 1)
  }
})

test('objectives follow the measured rates, and tell when the bag will end', () => {
  const net = federation([4, 4, 4], { behave: slowAtSite3 })
  const job = net.submit(0, { array: '1-440' })
  net.runFor(20.5 * MINUTE)
  const { sites, expectedEndMs } = job.progress()
  const bySite = Object.fromEntries(sites.map((site) => [site.name, site]))
  const rateAt = (name) => tasksPerSecond(job.progress(), bySite[name], net.world.nowMs)
  expect(rateAt('site-1')).toBeCloseTo(4 / 60, 2)
  expect(rateAt('site-3')).toBeCloseTo(4 / 300, 2)
  expect(Math.abs(bySite['site-3'].objective - 40)).toBeLessThanOrEqual(4)
  expect(Math.abs(expectedEndMs - 50 * MINUTE)).toBeLessThan(2 * MINUTE)

  net.runFor(HOUR)
  expect(job.progress().endedMs).toBeLessThan(51.1 * MINUTE)
})

test('a slow host gives back what it holds beyond its objective', () => {
  const net = federation([4, 4, 4], { behave: slowAtSite3 })
  const job = net.submit(0, { array: '1-60' })
  net.runFor(HOUR)
  expect(net.messages).toContainEqual(
    expect.objectContaining({ to: 'site-3', message: expect.objectContaining({ type: 'objective' }) }),
  )
  expect(sitesOf(job).filter((site) => site === 'site-3')).toHaveLength(4)
  expect(job.progress().endedMs).toBeLessThan(7.1 * MINUTE)
})

test("what one bag taught spares the next a slow site, across the home's restart", () => {
  const net = federation([4, 4, 4], { behave: slowAtSite3 })
  net.submit(0, { array: '1-200' })
  net.runFor(HOUR)
  net.sites[0].crash()
  net.sites[0].boot()
  net.reconnect(net.sites[0])
  const second = net.submit(0, { array: '1-24' })
  net.runFor(HOUR)
  expect(second.state()).toBe('succeeded')
  expect(sitesOf(second)).not.toContain('site-3')
})

test('a host that fails everything is set aside, and costs no task its result', () => {
  const net = federation([2, 2, 4], { behave: (site) => (site === 'site-3' ? FAILS : {}) })
  const job = net.submit(SECOND, { array: '1-400', retries: 1 })
  net.runFor(5 * MINUTE)
  expect(job.state()).toBe('succeeded')
  expect(sitesOf(job).filter((site) => site === 'site-3').length).toBeLessThanOrEqual(16)
  expect(job.history().join()).toContain('site-3 is set aside')
})

test.each([
  ['all fail', () => true],
  ['every other one fails', (index) => index % 2 === 0],
  ['the second half fails', (index) => index > 200],
])('when %s wherever they run, the bag still ends promptly', (_case, fails) => {
  const behave = (_site, { env }) => (fails(Number(env.PEERBATCH_TASK_INDEX)) ? { outcome: FAILS.outcome } : {})
  const net = federation([2, 2, 2], { behave })
  const job = net.submit(SECOND, { array: '1-400' })
  net.runFor(2 * MINUTE)
  expect(job.state()).toBe('failed')
  expect(job.runs()).toHaveLength(400)
})
