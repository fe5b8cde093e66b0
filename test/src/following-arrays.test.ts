import fc from 'fast-check'
import { expect, test } from 'vitest'
import { FAILS, federation, HOUR, MINUTE, SECOND } from '../support/federation.ts'

const indexOf = (run) => Number(run.launch.env.PEERBATCH_TASK_INDEX)
const ran = (job) =>
  job
    .runs()
    .map(indexOf)
    .sort((a, b) => a - b)
const runOf = (job, index) => job.runs().findLast((run) => indexOf(run) === index)
const following = ({ id }, when = 'succeeded') => ({ after: [{ job: id, when, taskByTask: true }] })

/** Tasks of a job with FIRST fail if their index is in `failing`, and take an hour if it is in `slow`. */
function arrays(cpus: number[], { failing = new Set(), slow = new Set() } = {}) {
  const behave = (_site, { env }) => {
    const index = env.FIRST && Number(env.PEERBATCH_TASK_INDEX)
    return { ...(failing.has(index) && FAILS), ...(slow.has(index) && { runMs: HOUR }) }
  }
  const world = federation(cpus, { behave })
  return { ...world, first: (array: string) => world.submit(SECOND, { array, env: { FIRST: 1 } }) }
}

test('a task waits for the one with its index alone, or for the whole job if there is none', () => {
  const { first, submit, runFor } = arrays([4], { slow: new Set([3]) })
  const earlier = first('1-5:2')
  const later = submit(SECOND, { array: '2,3,5', ...following(earlier) })
  const single = submit(SECOND, following(earlier))
  runFor(MINUTE)
  expect([ran(later), ran(single)]).toEqual([[5], []])
  runFor(2 * HOUR)
  expect([ran(later), later.state(), single.state()]).toEqual([[2, 3, 5], 'succeeded', 'succeeded'])
})

test('a failure cancels only its follower, which can be retried after it', () => {
  const failing = new Set([2])
  const { first, submit, runFor } = arrays([2], { failing })
  const earlier = first('1-3')
  const [strict, lenient] = ['succeeded', 'ended'].map((when) =>
    submit(1, { array: '1-3', ...following(earlier, when) }),
  )
  runFor(MINUTE)
  expect([ran(strict), ran(lenient)]).toEqual([
    [1, 3],
    [1, 2, 3],
  ])
  expect(strict.progress().firstFailure).toContain(`task 2 of job ${earlier.id} had succeeded, and that failed`)
  strict.retry()
  runFor(MINUTE)
  expect([ran(strict), strict.state()]).toEqual([[1, 3], 'failed'])
  failing.clear()
  earlier.retry()
  strict.retry()
  runFor(MINUTE)
  expect([ran(strict), strict.state()]).toEqual([[1, 2, 3], 'succeeded'])
})

test('long arrays are followed with little in memory, and a cancel reaches the tasks that had no record', () => {
  const { submit, runFor, sites } = arrays([2])
  const earlier = submit(MINUTE, { array: '1-4000%1' })
  const later = submit(1, { array: '1-4000', ...following(earlier) })
  runFor(3.5 * MINUTE)
  expect(ran(later)).toEqual([1, 2, 3])
  expect(later.progress().untouchedFrom).toBeLessThan(2100)
  earlier.cancel()
  runFor(0)
  sites[0].crash()
  sites[0].boot()
  runFor(MINUTE)
  expect(later.progress().counts).toMatchObject({ pending: 0, cancelled: 3997 })
})

test('whenever it is submitted and its home restarts, exactly the tasks whose turn came run, each in its turn', () => {
  const indexes = fc.uniqueArray(fc.nat(5), { minLength: 1 })
  const moments = fc.array(fc.nat(3 * SECOND), { minLength: 1, maxLength: 3 })
  const property = fc.property(
    indexes,
    indexes,
    fc.uniqueArray(fc.nat(5)),
    moments,
    (own, others, failing, [wait, ...crashes]) => {
      const { first, submit, runFor, sites } = arrays([1, 2], { failing: new Set(failing) })
      const earlier = first(others.join())
      runFor(wait)
      const later = submit(SECOND, { array: own.join(), ...following(earlier) })
      runFor(100)
      for (const ms of crashes) {
        runFor(ms)
        sites[0].crash()
        sites[0].boot()
      }
      runFor(10 * MINUTE)
      const needed = (index) => (others.includes(index) ? [index] : others)
      const due = own.filter((index) => !needed(index).some((other) => failing.includes(other)))
      expect(ran(later)).toEqual(due.toSorted())
      expect(later.progress().counts).toMatchObject({ succeeded: due.length, cancelled: own.length - due.length })
      for (const index of due)
        for (const other of needed(index))
          expect(runOf(later, index).startMs).toBeGreaterThanOrEqual(runOf(earlier, other).endMs)
    },
  )
  fc.assert(property, { seed: 1, numRuns: 12 })
})
