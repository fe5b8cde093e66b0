import { expect, test } from 'vitest'
import { at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

function revoke({ sites, isolate }, outsider) {
  isolate(outsider)
  for (const site of sites) site.dispatch({ type: 'peer-revoked', peer: outsider.member.id })
}

test('our tasks at a revoked site run elsewhere at once, and cost no retry', () => {
  const world = federation([1, 2, 2])
  const job = world.submit(MINUTE, { array: '1-8', ...at('site-2', 'site-3') })
  world.runFor(10 * SECOND)
  expect(sitesOf(job)).toContain('site-3')
  revoke(world, world.sites[2])
  world.runFor(4 * MINUTE + SECOND)
  expect(job.tasks().map(({ state, site, failures }) => [state, site, failures])).toEqual(
    Array(8).fill(['succeeded', 'site-2', 0]),
  )
  expect(job.history()).toContainEqual(expect.stringMatching(/site-3 held \d tasks when.*revoked.*placing again/))
})

test('a task that must never run twice fails instead, and can be retried', () => {
  const world = federation([1, 1])
  world.submit(MINUTE, at('site-1'))
  world.runFor(SECOND)
  const job = world.submit(MINUTE, { whenUnreachable: 'wait' })
  world.runFor(10 * SECOND)
  revoke(world, world.sites[1])
  world.runFor(HOUR)
  expect([job.state(), sitesOf(job), job.tasks()[0].reason]).toEqual([
    'failed',
    ['site-2'],
    expect.stringMatching(/may have run/),
  ])
  job.retry()
  world.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
})

test("a revoked site's guests end, queued or running, and their slots are free at once", () => {
  const world = federation([1, 2])
  const guests = world.submit(HOUR, { array: '1-4', ...at('site-2') })
  world.runFor(10 * SECOND)
  const own = world.submit(SECOND, { resources: { cpus: 2 } }, world.sites[1])
  revoke(world, world.sites[0])
  world.runFor(10 * SECOND)
  expect([own.state(), guests.runs().length]).toEqual(['succeeded', 2])
  expect(world.sites[1].disk.snapshot()).toMatchObject({ attempts: [], placements: [] })
})

test('a cancelled job does not wait for a revoked site to confirm', () => {
  const world = federation([1, 1])
  const job = world.submit(HOUR, at('site-2'))
  world.runFor(10 * SECOND)
  world.isolate(world.sites[1])
  job.cancel()
  revoke(world, world.sites[1])
  world.runFor(SECOND)
  expect(world.sites[0].disk.snapshot().jobs).toEqual([])
})
