import { describe, expect, test } from 'vitest'
import { digest } from '../../src/model/digest.ts'
import { cluster, federation, HOUR, MINUTE, SECOND } from '../support/federation.ts'

const SHORT = { resources: { time: '1m' } }

/** A site whose pilots each join as a worker `joinMs` after they start. */
function siteWith(pools, { joinMs = SECOND } = {}) {
  const behave = (_site, { attempt, timeSeconds, resources }) => {
    if (!attempt.startsWith('pilot')) return {}
    const machine = { cpus: resources.cpus, remote: true, leftMs: timeSeconds * SECOND - MINUTE }
    if (joinMs < Infinity) made.world.after(joinMs, () => site.addWorker(machine, attempt))
    return { runMs: timeSeconds * SECOND - 30 * SECOND }
  }
  const made = federation([cluster(16)], { behave })
  const [site] = made.sites
  const pauses = []
  made.world.observer.onAction = (_site, { type, id, plan, why }) => {
    if (type === 'pause-pilots') pauses.push(why)
    if (type !== 'start-pilot') return
    const resources = { ...plan.room, nodes: 1 }
    site.worker.send([{ type: 'run', launch: { attempt: id, env: {}, resources, timeSeconds: plan.timeMs / SECOND } }])
  }
  const { onEnd } = made.world.observer
  made.world.observer.onEnd = (...args) => {
    onEnd(...args)
    const worker = site.workers.get(args[1].attempt)
    if (worker) site.removeWorker(worker)
  }
  const room = { cpus: 2, memoryMiB: 0, gpus: 0 }
  const usual = { runner: '0', takesGuests: true, min: 0, max: 3, room, timeMs: HOUR, idleMs: 2 * MINUTE }
  const restart = (plans) => {
    site.crash()
    site.settings.pilots = plans.map((plan, at) => ({ ...usual, key: `k${at}`, ...plan }))
    site.boot()
  }
  restart(pools)
  const pilots = () => made.runs.filter(({ launch }) => launch.attempt.startsWith('pilot'))
  return { ...made, site, pauses, restart, pilots, live: () => pilots().filter(({ endMs }) => endMs === undefined) }
}

const workersOf = (job) => [...new Set(job.runs().map(({ worker }) => worker.replace(/^(pilotk\d).*/, '$1')))]

describe('the watchdog', () => {
  test('grows to the maximum for a sweep, and shrinks to the minimum after it', () => {
    const { submit, runFor, live, pilots } = siteWith([{ min: 1 }])
    runFor(MINUTE)
    expect(live()).toHaveLength(1)
    const job = submit(10 * SECOND, { array: '1-120', ...SHORT })
    runFor(MINUTE)
    expect(live()).toHaveLength(3)
    runFor(10 * MINUTE)
    expect([job.state(), workersOf(job), live().length, pilots().length]).toEqual(['succeeded', ['pilotk0'], 1, 3])
  })

  test('starts no more pilots than the tasks need', () => {
    const { submit, runFor, pilots } = siteWith([{ max: 8 }])
    submit(10 * SECOND, { array: '1-3', ...SHORT })
    runFor(10 * MINUTE)
    expect(pilots()).toHaveLength(2)
  })

  test('leaves to the batch system what no pilot could see to its end', () => {
    const { submit, runFor } = siteWith([{ min: 1 }])
    runFor(MINUTE)
    const jobs = [{ time: '2h' }, {}, { time: '1m', cpus: 4 }].map((resources, at) => submit(at + 1, { resources }))
    runFor(10 * MINUTE)
    expect(jobs.map(workersOf)).toEqual([['0'], ['0'], ['0']])
  })

  test('trusts pilots with tasks that have no limit once their like have proved short', () => {
    const { submit, runFor } = siteWith([{}])
    const job = submit(SECOND, { array: '1-500' })
    runFor(10 * MINUTE)
    expect(job.state()).toBe('succeeded')
    expect(job.runs().filter(({ worker }) => worker === '0').length).toBeLessThanOrEqual(32)
  })

  test('replaces a pilot that is too old for the task that waits, and cuts no task short', () => {
    const { submit, runFor, pilots } = siteWith([{ min: 1, max: 1 }])
    runFor(30 * MINUTE)
    const job = submit(35 * MINUTE, { array: '1-6', resources: { time: '40m' } })
    runFor(2 * HOUR)
    expect([job.state(), job.runs().length, workersOf(job)]).toEqual(['succeeded', 6, ['pilotk0']])
    expect(pilots()[0].endMs).toBeLessThan(31 * MINUTE)
  })

  test("keeps a project's pilots for that project", () => {
    const { submit, runFor } = siteWith([{ min: 1, project: digest('climate') }])
    runFor(MINUTE)
    const [theirs, other] = [{ project: 'climate' }, {}].map((spec) => submit(SECOND, { ...spec, ...SHORT }))
    runFor(MINUTE)
    expect([workersOf(theirs), workersOf(other)]).toEqual([['pilotk0'], ['0']])
  })

  test('says so and submits directly when pilots cannot reach the node', () => {
    const { submit, runFor, pauses, live } = siteWith([{}], { joinMs: Infinity })
    const job = submit(SECOND, { array: '1-4', ...SHORT })
    runFor(MINUTE)
    expect([job.state(), workersOf(job)]).toEqual(['succeeded', ['0']])
    runFor(2 * MINUTE)
    expect([live(), pauses]).toEqual([[], [expect.stringMatching(/submitted directly.*cannot reach/)]])
  })

  test('uses pilots again when one that was slow to start joins after all', () => {
    const { submit, runFor } = siteWith([{}], { joinMs: MINUTE })
    const early = submit(SECOND, SHORT)
    runFor(90 * SECOND)
    const late = submit(2 * SECOND, SHORT)
    runFor(MINUTE)
    expect([early, late].map(workersOf)).toEqual([['0'], ['pilotk0']])
  })

  test('takes up its pilots after a restart, and ends those that site.yaml no longer wants once they are idle', () => {
    const { submit, runFor, restart, pilots, live } = siteWith([{ min: 2, max: 2 }])
    const job = submit(50 * SECOND, { array: '1-4', ...SHORT })
    runFor(10 * SECOND)
    restart([{ min: 2, max: 2 }])
    runFor(10 * SECOND)
    restart([])
    runFor(2 * MINUTE)
    expect([job.state(), job.runs().length, pilots().length, live()]).toEqual(['succeeded', 4, 2, []])
  })
})
