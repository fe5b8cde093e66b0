/** What the fleet tells the home and the host about its instances. */
import { expect, test } from 'vitest'
import { addCloud, federation, HOUR, MINUTE } from '../support/federation.ts'

/** Its own machine is too small for these tasks, so they all run on its one instance. */
function renting() {
  const net = federation([1])
  addCloud(net.sites[0], { maxInstances: 1 })
  const submit = (spec) => net.submit(5 * MINUTE, { resources: { cpus: 4 }, budgetUsd: 5, ...spec })
  return { net, submit }
}

test("time on an instance does not count as time on the site's own machines", () => {
  const { net, submit } = renting()
  const job = submit()
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  expect(job.progress().sites.map(({ cpuMs }) => cpuMs)).toEqual([undefined])
})

test('an instance runs the tasks of the job that rented it before those of a later job', () => {
  const { net, submit } = renting()
  const first = submit({ array: '1-6' })
  net.runFor(3 * MINUTE)
  const later = submit()
  net.runFor(2 * HOUR)
  expect(later.runs()[0].startMs).toBeGreaterThan(first.runs().at(-1).startMs)
})

test('a task that the fleet has placed is not offered to other sites', () => {
  const { net, submit } = renting()
  submit({ array: '0-1', size: [1, 2] })
  net.runFor(3 * MINUTE)
  expect(net.sites[0].disk.snapshot().attempts).toMatchObject([{ task: { pinned: true } }])
})
