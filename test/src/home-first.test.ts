import { expect, test } from 'vitest'
import { at, FAILS, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const INPUT = { inputs: [{ path: 'data', sha256: 'a'.repeat(64) }] }

test.each([
  ['one after another', MINUTE],
  ['all at once', undefined],
])('100 jobs that fit at home run there, %s, and no other site hears of them', (_, pauseMs) => {
  const net = federation([100, 1, 2, 100])
  const jobs = Array.from({ length: 100 }, () => {
    if (pauseMs) net.runFor(pauseMs)
    return net.submit(10 * SECOND)
  })
  net.runFor(MINUTE)
  expect(jobs.flatMap(sitesOf)).toEqual(Array(100).fill('site-1'))
  expect(net.messages).toEqual([])
})

test('a sweep fills its home first, and spreads only if it is larger', () => {
  const net = federation([8, 4, 4])
  for (const [tasks, atHome] of [
    [4, 4],
    [8, 8],
    [12, 8],
    [4, 4],
  ]) {
    const job = net.submit(MINUTE, { array: `1-${tasks}` })
    net.runFor(SECOND)
    expect(job.runs()).toHaveLength(tasks)
    expect(sitesOf(job).filter((site) => site === 'site-1')).toHaveLength(atHome)
    net.runFor(HOUR)
  }
})

test.each([
  [60, 45, 'site-1'],
  [60, 20, 'site-2'],
])('with %i minutes to wait at home and %i at a peer, a job goes to %s', (atHome, atPeer, site) => {
  const net = federation([1, 1])
  for (const [position, minutes] of [atHome, atPeer].entries()) {
    const spec = { ...at(`site-${position + 1}`), resources: { time: `${minutes}m` } }
    net.submit(minutes * MINUTE, spec, net.sites[position])
  }
  net.runFor(SECOND)
  const job = net.submit(MINUTE)
  net.runFor(SECOND)
  expect(job.tasks()).toMatchObject([{ state: 'queued', site }])
})

test.each([
  [1e6, 'site-2'],
  [1e-6, 'site-1'],
])('at a measured %d bytes a millisecond to an idle peer, a job that would wait runs at %s', (speed, site) => {
  const net = federation([1, 1])
  const [home, peer] = net.sites
  home.dispatch({ type: 'link-measured', peer: peer.member.id, measures: { bytesPerMsTo: speed } })
  peer.dispatch({ type: 'link-measured', peer: home.member.id, measures: { bytesPerMsFrom: speed } })
  net.submit(MINUTE, { resources: { time: '1m' } })
  net.runFor(SECOND)
  const job = net.submit(SECOND, INPUT)
  net.runFor(HOUR)
  expect(sitesOf(job)).toEqual([site])
  expect(net.messages.length).toBeLessThan(20)
})

test('a job that failed at home is tried again elsewhere', () => {
  const net = federation([1, 1], { behave: (site) => (site === 'site-1' ? FAILS : {}) })
  const job = net.submit(SECOND, { retries: 1 })
  net.runFor(MINUTE)
  expect([job.state(), sitesOf(job)]).toEqual(['succeeded', ['site-1', 'site-2']])
})
