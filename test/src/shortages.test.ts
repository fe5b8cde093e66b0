import { expect, test } from 'vitest'
import { at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const failing = (reason) => ({ runMs: SECOND, outcome: { result: 'failed', reason } })

test('tasks wait out a full disk of any length, asking seldom', () => {
  const net = federation([1, 2])
  const [, host] = net.sites
  const job = net.submit(MINUTE, { array: '1-40', ...at(host.member.name) })
  net.runFor(90 * SECOND)
  host.fullUntilMs = net.world.nowMs + 3 * HOUR
  net.runFor(2 * HOUR)
  expect(job.progress().counts.failed).toBe(0)
  expect(net.messages.filter(({ message }) => message.type === 'assign').length).toBeLessThan(400)
  net.runFor(2 * HOUR)
  expect(job.state()).toBe('succeeded')
})

test('a task that fills every disk itself fails in the end', () => {
  const outcome = { result: 'fault', reason: "the site's disk was full", noRoom: true }
  const net = federation([1, 1], { behave: () => ({ outcome }) })
  const job = net.submit(SECOND)
  net.runFor(HOUR)
  expect([job.state(), job.runs().length]).toEqual(['failed', 10])
})

test.each(['memory limit of 1 GiB', 'disk limit of 1 GiB', 'time limit of 1h', 'process limit of 64'])(
  "a %s that the user did not set is the site's, and the task goes elsewhere at no cost",
  (limit) => {
    const isRoomy = (site) => site === net.sites[2].member.name
    const net = federation([1, 1, 1], { behave: (site) => (isRoomy(site) ? {} : failing(`${limit} reached`)) })
    const job = net.submit(MINUTE, { array: '1-6' })
    net.runFor(HOUR)
    expect(job.state()).toBe('succeeded')
  },
)

test.each([
  ['a limit', { result: 'failed', reason: 'disk limit of 1 GiB reached' }],
  ['a full disk', { result: 'fault', reason: "the site's disk was full", noRoom: true }],
])('the home does not idle while tasks wait that met %s at a host', (_, outcome) => {
  const net = federation([1, 2], {
    behave: (site) => (site === net.sites[0].member.name ? {} : { runMs: 100, outcome }),
  })
  const job = net.submit(SECOND, { array: '1-20' })
  net.runFor(25 * SECOND)
  expect(job.state()).toBe('succeeded')
})

test("a limit that the user set is the task's own", () => {
  const net = federation([1, 1], { behave: () => failing('memory limit of 1 GiB reached') })
  const job = net.submit(MINUTE, { resources: { memory: '1G' } })
  net.runFor(HOUR)
  expect([job.state(), sitesOf(job).length]).toEqual(['failed', 1])
})
