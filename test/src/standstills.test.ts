import { expect, test } from 'vitest'
import { federation, MINUTE, SECOND } from '../support/federation.ts'

const WIDE = { resources: { cpus: 4 } }

function declined(count: number) {
  const net = federation([1, 1, 1])
  const jobs = Array.from({ length: count }, () => {
    net.runFor(SECOND)
    return net.submit(SECOND, WIDE)
  })
  return { net, jobs }
}

test('jobs that are alike and fit nowhere share one sweep a period, and each says why it waits', () => {
  const { net, jobs } = declined(200)
  net.messages.length = 0
  net.runFor(10 * MINUTE)
  const requests = net.messages.filter(({ message }) => message.type === 'request')
  // Forty periods and two neighbours, and jobs that wake within one round both ask. Each by itself, they would send 2,000.
  expect(requests.length).toBeLessThanOrEqual(40 * 2 * 2)
  for (const job of jobs) expect(job.progress().obstacle).toContain('site-3 has no machine with 4 CPUs')
})

test('all of them go at once to a site that appears', () => {
  const { net, jobs } = declined(20)
  net.add(80)
  net.runFor(3 * SECOND)
  expect(jobs.map((job) => job.state())).toEqual(Array(20).fill('succeeded'))
})

test('a new job asks for itself, and the others follow, when a site has begun to lend without a word', () => {
  const net = federation([1, 8])
  net.sites[1].dispatch({ type: 'drain', now: false })
  const old = [net.submit(SECOND, WIDE), net.submit(SECOND, WIDE)]
  net.runFor(SECOND)
  net.sites[1].dispatch({ type: 'resume' })
  const fresh = net.submit(SECOND, WIDE)
  net.runFor(2 * SECOND)
  expect(fresh.state()).toBe('succeeded')
  net.runFor(15 * SECOND)
  expect(old.map((job) => job.state())).toEqual(['succeeded', 'succeeded'])
})
