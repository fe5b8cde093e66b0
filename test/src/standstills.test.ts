import { expect, test } from 'vitest'
import { addCloud, federation, MINUTE, SECOND } from '../support/federation.ts'

const WIDE = { resources: { cpus: 4 } }

function declined(count: number) {
  const net = federation([1, 1, 1])
  const jobs = Array.from({ length: count }, () => net.submit(SECOND, WIDE))
  net.runFor(5 * SECOND)
  return { net, jobs }
}

test('jobs that are alike and fit nowhere share one sweep a period, and each says why it waits', () => {
  const { net, jobs } = declined(200)
  net.messages.length = 0
  net.runFor(10 * MINUTE)
  const requests = net.messages.filter(({ message }) => message.type === 'request')
  expect(requests.length).toBeLessThanOrEqual((2 * 10 * MINUTE) / (15 * SECOND))
  for (const job of jobs) expect(job.progress().obstacle).toContain('site-3 has no machine with 4 CPUs')
})

test('jobs that all differ ask at a steady rate that does not grow with their number', () => {
  const requestsOverTime = (count: number) => {
    const net = federation([1, 1, 1])
    for (let job = 0; job < count; job++) net.submit(SECOND, { resources: { cpus: 2 + job } })
    net.runFor(15 * MINUTE)
    return [1, 2, 3].map(() => {
      net.messages.length = 0
      net.runFor(2 * MINUTE)
      return net.messages.filter(({ message }) => message.type === 'request').length
    })
  }
  const most = Math.max(...requestsOverTime(400))
  for (const requests of requestsOverTime(1600)) {
    expect(requests).toBeGreaterThan(most / 2)
    expect(requests).toBeLessThan(most * 1.5)
  }
})

test('all of them go at once to a site that appears', () => {
  const { net, jobs } = declined(20)
  net.add(80)
  net.runFor(3 * SECOND)
  expect(jobs.map((job) => job.state())).toEqual(Array(20).fill('succeeded'))
})

test('a site that appears and does not fit stirs only one of them', () => {
  const { net, jobs } = declined(200)
  net.add(1)
  net.runFor(SECOND)
  expect(jobs.filter((job) => job.progress().obstacle.includes('site-4'))).toHaveLength(1)
  net.runFor(3 * MINUTE)
  for (const job of jobs) expect(job.progress().obstacle).toContain('site-4 has no machine with 4 CPUs')
})

test('one that is given a budget takes its instance as soon as that is up', () => {
  const net = federation([1])
  addCloud(net.sites[0], { burstAfterMs: SECOND })
  const jobs = Array.from({ length: 5 }, () => net.submit(SECOND, WIDE))
  net.runFor(10 * MINUTE)
  jobs[3].update({ budgetUsd: 5 })
  net.runFor(MINUTE + 10 * SECOND)
  expect(jobs[3].state()).toBe('succeeded')
})

test('a new job asks for itself, and the others follow, when a site has begun to lend without a word', () => {
  const net = federation([1, 8])
  net.sites[1].dispatch({ type: 'drain', now: false })
  const old = [net.submit(SECOND, WIDE), net.submit(SECOND, WIDE)]
  net.runFor(SECOND)
  net.sites[1].dispatch({ type: 'resume' })
  const fresh = net.submit(SECOND, WIDE)
  net.runFor(3 * SECOND)
  for (const job of [fresh, ...old]) expect(job.state()).toBe('succeeded')
})
