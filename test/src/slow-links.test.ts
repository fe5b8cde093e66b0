import { expect, test } from 'vitest'
import { at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

/** The last site is far from the others. */
function withDistant(plans: number[], roundTripMs: number, { isMeasured = true } = {}) {
  const net = federation(plans)
  const distant = net.sites.at(-1)
  net.world.physics.delaysMs = (from, to) => [from === distant || to === distant ? roundTripMs / 2 : 10]
  for (const site of isMeasured ? net.sites.slice(0, -1) : []) {
    site.dispatch({ type: 'link-measured', peer: distant.member.id, measures: { roundTripMs } })
    distant.dispatch({ type: 'link-measured', peer: site.member.id, measures: { roundTripMs } })
  }
  return net
}

test.for([1_100, 3_000, 8_000])('a site that is %i ms away is waited for, and gets the task at once', (roundTripMs) => {
  const net = withDistant([1, 1], roundTripMs)
  net.submit(HOUR, at('site-1'))
  net.runFor(MINUTE)
  const sinceMs = net.world.nowMs
  const job = net.submit(SECOND)
  net.runFor(MINUTE)
  expect(sitesOf(job)).toEqual(['site-2'])
  expect(job.runs()[0].startMs - sinceMs).toBeLessThan(1.5 * roundTripMs + 100)
})

/** After a first job there, so that the home knows which placements the site has seen. */
function withKnownDistant() {
  const net = withDistant([1, 1], SECOND)
  net.submit(SECOND, at('site-2'))
  net.runFor(MINUTE)
  return net
}

test('a job that names one distant site starts there in half a round trip', () => {
  const net = withKnownDistant()
  const sinceMs = net.world.nowMs
  const job = net.submit(SECOND, at('site-2'))
  net.runFor(MINUTE)
  expect([job.state(), job.runs()[0].startMs - sinceMs < 600]).toEqual(['succeeded', true])
})

test('if that site cannot run it, the job waits and says why', () => {
  const net = withKnownDistant()
  const job = net.submit(SECOND, { ...at('site-2'), resources: { cpus: 2 } })
  net.runFor(HOUR)
  expect(job.progress().obstacle).toMatch(/site-2 has no machine with 2 CPUs/)
  expect(net.messages.filter(({ message }) => message.type === 'assign')).toHaveLength(2)
})

test('if that site is busy, the job is queued there by an offer', () => {
  const net = withKnownDistant()
  net.submit(10 * MINUTE, at('site-2'), net.sites[1])
  const job = net.submit(SECOND, at('site-2'))
  net.runFor(MINUTE)
  expect(job.progress().counts.queued).toBe(1)
  net.runFor(HOUR)
  expect([job.state(), job.runs().length]).toEqual(['succeeded', 1])
})

test('a link that has slowed since it was measured costs one round', () => {
  const net = withDistant([1, 1], 3_000, { isMeasured: false })
  const job = net.submit(SECOND, { placement: { excludeSites: ['site-1'] } })
  net.runFor(10 * MINUTE)
  expect(job.state()).toBe('succeeded')
  expect(net.messages.filter(({ message }) => message.type === 'request')).toHaveLength(2)
})

test('a task that can start nearby does not wait for a distant site', () => {
  const net = withDistant([1, 1], 8_000)
  const sinceMs = net.world.nowMs
  const job = net.submit(SECOND)
  net.runFor(MINUTE)
  expect(job.runs()[0].startMs - sinceMs).toBeLessThanOrEqual(SECOND)
})

test('a sweep uses a distant site beside its home', () => {
  const net = withDistant([2, 2], 3_000)
  const job = net.submit(MINUTE, { array: '1-20' })
  net.runFor(HOUR)
  expect(sitesOf(job).filter((site) => site === 'site-2').length).toBeGreaterThanOrEqual(8)
})
