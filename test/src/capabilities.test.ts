import { expect, test } from 'vitest'
import { at, federation, HOUR, MINUTE, sitesOf } from '../support/federation.ts'

const OLD = { cpus: 4, capabilities: [] }
const NEEDY = { env: { TEXT: '{{index}}' } }

test('a site that says nothing of what it can do gets ordinary jobs', () => {
  const net = federation([1, OLD])
  const job = net.submit(MINUTE, { array: '1-8' })
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  expect(sitesOf(job)).toContain(net.sites[1].member.name)
})

test('a job that needs more is neither offered, assigned nor referred to that site', () => {
  const net = federation([1, OLD, 1])
  const job = net.submit(MINUTE, { array: '1-12', ...NEEDY })
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  expect(new Set(sitesOf(job)).size).toBe(2)
  expect(net.messages.filter(({ to }) => to === net.sites[1].member.name)).toEqual([])
})

test('of two steps that are ready together, only the ordinary one goes there', () => {
  const net = federation([1, OLD])
  const step = { command: ['sleep', String(MINUTE)] }
  const needy = { ...step, env: { TEXT: '{index}' } }
  const job = net.submit(0, { steps: { a: step, b: step, c: needy, d: needy, e: step } })
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  const there = net.runs.filter(({ site }) => site === net.sites[1].member.name)
  expect(new Set(there.map(({ launch }) => launch.env.TEXT))).toEqual(new Set([undefined]))
})

test('a job that waits for such a site says why, and runs once the site has upgraded', () => {
  const net = federation([1, OLD])
  const [home, host] = net.sites
  const job = net.submit(MINUTE, { array: '1', ...NEEDY, ...at(host.member.name) })
  net.runFor(MINUTE)
  expect(job.progress().obstacle).toContain(`${host.member.name} must upgrade peerbatch to leave braces as typed`)
  host.capabilities = home.capabilities
  net.reconnect(host)
  net.runFor(HOUR)
  expect(job.runs().map(({ launch }) => launch.env.TEXT)).toEqual(['{index}'])
})
