/** A site wastes neither messages nor slots, and says nothing that its peers would reject. */
import { expect, test } from 'vitest'
import { JobSpec } from '../../protocols/job-spec.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { PeerMessage } from '../../protocols/peer.ts'
import { at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const INPUT = { path: 'data', sha256: '0'.repeat(64) }

test('an idle site does not keep calling for a task whose inputs are too large to move', () => {
  const net = federation([1])
  net.submit(20 * MINUTE, { resources: { time: '20m' } })
  const spec = JobSpec.parse({ command: ['sleep', SECOND], inputs: [INPUT] })
  const job = { id: 'large', user: 'owner', name: 'large', spec, inputBytes: { [INPUT.sha256]: 1e11 }, submittedMs: 0 }
  net.sites[0].files.add(INPUT.sha256)
  net.sites[0].dispatch({ type: 'submit', job })
  net.runFor(SECOND)
  net.add(1)
  net.runFor(10 * MINUTE)
  expect(net.messages.length).toBeLessThan(20)
})

test('a bag whose tasks turn out long takes back its deep queue, and lets a small job in', () => {
  const behave = (_site, { env }) => (Number(env.PEERBATCH_TASK_INDEX) > 20 ? { runMs: HOUR } : {})
  const net = federation([2], { behave })
  const bag = net.submit(2, { array: '1-120' })
  net.runFor(MINUTE)
  const small = net.submit(SECOND)
  net.runFor(3.1 * HOUR)
  expect(small.state()).toBe('succeeded')
  net.runFor(50 * HOUR)
  expect(bag.state()).toBe('succeeded')
  expect(bag.runs()).toHaveLength(120)
})

test('tasks whose home vanished before their inputs came do not make their host look busy', () => {
  const net = federation([1, 2, 1])
  const [home, host, other] = net.sites
  net.world.physics.transferMs = () => MINUTE
  const orphan = net.submit(HOUR, { ...at('site-2'), inputs: [INPUT], resources: { cpus: 2 }, whenUnreachable: 'wait' })
  net.runFor(SECOND)
  home.crash()
  net.isolate(home)
  net.runFor(HOUR)
  net.submit(5 * MINUTE, { ...at('site-3'), resources: { time: '5m' } }, other)
  net.runFor(SECOND)
  const job = net.submit(SECOND, {}, other)
  net.runFor(MINUTE)
  expect(sitesOf(job)).toEqual([host.member.name])

  home.boot()
  net.reconnect(home)
  net.runFor(2 * HOUR)
  expect(orphan.tasks()).toMatchObject([{ state: 'succeeded', started: 1 }])
})

test("a refusal that quotes a user's long text still fits the protocol", () => {
  const net = federation([1, 1])
  net.submit(SECOND, { requires: { labels: { licence: 'x'.repeat(LIMITS.nameLength) } } })
  net.runFor(SECOND)
  expect(net.messages.map(({ message }) => PeerMessage.parse(message).type)).toEqual(['request', 'decline'])
})

test('what a host has acknowledged is on disk, so its restore is noticed after the home restarts too', () => {
  const net = federation([1, 1])
  const [home, host] = net.sites
  const backup = host.disk.copy()
  net.submit(SECOND, at('site-2'))
  net.runFor(MINUTE)
  for (const site of net.sites) site.crash()
  host.disk = backup
  for (const site of net.sites) site.boot()
  net.reconnect(home)
  net.runFor(MINUTE)
  expect(net.warnings).toEqual([expect.stringContaining('restored from a backup')])
})

test('a new request is expected to take as long as its program last did', () => {
  const net = federation([1, 2])
  net.submit(MINUTE)
  net.runFor(HOUR)
  net.submit(MINUTE, { resources: { cpus: 2 } })
  net.runFor(SECOND)
  expect(net.messages.findLast(({ message }) => message.type === 'request').message.shape.expectedMs).toBe(MINUTE)
})
