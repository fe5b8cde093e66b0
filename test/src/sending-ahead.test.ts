import fc from 'fast-check'
import { expect, test } from 'vitest'
import { at, federation, HOUR, SECOND } from '../support/federation.ts'

const indexOf = (launch) => Number(launch.env.PEERBATCH_TASK_INDEX)
const endOf = (job) => Math.max(...job.runs().map((run) => run.endMs))

/** The most of something that runs at one site held at once. */
function peak(runs, amount = (run) => run.launch.resources.cpus) {
  const heldAt = (atMs) => runs.filter((run) => run.startMs <= atMs && atMs < run.endMs)
  return Math.max(0, ...runs.map(({ startMs }) => heldAt(startMs).reduce((sum, run) => sum + amount(run), 0)))
}

test('short tasks keep their slots busy, though the worker is further away than a task is long', () => {
  const { world, submit, runFor } = federation([2])
  world.physics.workerDelayMs = () => 10
  const job = submit(5, { array: '1-1000' })
  runFor(HOUR)
  expect([job.state(), job.runs().length, peak(job.runs())]).toEqual(['succeeded', 1000, 2])
  // With a round trip between tasks it would take five times the ideal.
  expect(endOf(job) - job.runs()[0].startMs).toBeLessThan(1.25 * 2_500)
})

test('when tasks turn long, those that wait behind them are free to go to another site', () => {
  const { add, submit, runFor } = federation([2], {
    behave: (_site, launch) => (indexOf(launch) > 200 ? { runMs: HOUR } : {}),
  })
  const job = submit(5, { array: '1-210' })
  runFor(10 * SECOND)
  add(8)
  runFor(1.1 * HOUR)
  expect([job.state(), job.runs().length]).toEqual(['succeeded', 210])
  expect(job.history()).toContainEqual(expect.stringContaining('its worker had no room for it in time'))
})

test("a wide task of the site's own gets its turn among a guest's short ones", () => {
  const { world, sites, submit, runFor } = federation([1, 2])
  submit(5, { array: '1-2000', ...at('site-2') })
  runFor(SECOND)
  const submittedMs = world.nowMs
  const wide = submit(5, { resources: { cpus: 2 } }, sites[1])
  runFor(SECOND)
  expect(wide.runs()[0].startMs - submittedMs).toBeLessThan(250)
})

test('whatever is sent ahead, through restarts and cancels, each task runs once and within what its site has and lends', () => {
  const jobs = fc.record({ cpus: fc.constantFrom(1, 1, 2), memoryMiB: fc.constantFrom(0, 600), longFrom: fc.nat(150) })
  const blows = fc.tuple(fc.nat(300), fc.constantFrom('restart', 'hang up', 'cancel'))
  const plans = [fc.array(jobs, { minLength: 1, maxLength: 3 }), fc.array(blows, { maxLength: 4 }), fc.boolean()]
  const property = fc.property(...plans, (jobs, blows, isCapped) => {
    const lending = { sites: 'all', maxCpus: isCapped ? 2 : undefined }
    const { world, sites, runs, submit, runFor } = federation(
      [1, { cpus: 4, memoryMiB: 2_000, settings: { lending } }],
      {
        behave: (_site, launch) => (indexOf(launch) >= Number(launch.env.LONG_FROM) ? { runMs: 1_500 } : {}),
      },
    )
    const host = sites[1]
    world.physics.workerDelayMs = () => 3
    const submitted = jobs.map(({ longFrom, ...resources }) =>
      submit(4, { array: '1-100', resources, env: { LONG_FROM: String(longFrom) }, ...at('site-2') }),
    )
    for (const [afterMs, blow] of blows) {
      runFor(afterMs)
      if (blow === 'cancel') submitted[0].cancel()
      else if (blow === 'restart') {
        host.crash()
        host.boot()
      } else {
        host.worker.disconnect()
        host.worker.connect()
      }
    }
    runFor(HOUR)
    for (const [nth, job] of submitted.entries()) {
      expect(new Set(job.runs().map((run) => run.index)).size).toBe(job.runs().length)
      if (nth > 0 || job.state() !== 'cancelled') expect([job.state(), job.runs().length]).toEqual(['succeeded', 100])
    }
    expect(peak(runs)).toBeLessThanOrEqual(isCapped ? 2 : 4)
    expect(peak(runs, (run) => run.launch.resources.memoryMiB)).toBeLessThanOrEqual(2_000)
    expect(host.worker.heldCount).toBe(0)
  })
  fc.assert(property, { seed: 1, numRuns: 15 })
})
