import { expect, test } from 'vitest'
import { EMPTY_SHA256 } from '../../protocols/tree.ts'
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

test('nor is a workflow of which one step needs more', () => {
  const net = federation([1, OLD])
  const step = { command: ['sleep', String(MINUTE)] }
  const needy = { ...step, env: { TEXT: '{index}' } }
  const job = net.submit(0, { steps: { a: step, b: step, c: needy, d: needy, e: step } })
  net.runFor(HOUR)
  expect(job.state()).toBe('succeeded')
  expect(new Set(net.runs.map(({ site }) => site))).toEqual(new Set([net.sites[0].member.name]))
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

const FILE = { path: 'a', sha256: EMPTY_SHA256 }

test.each([
  [{ inputs: [{ ...FILE, mode: 0o644, modifiedMs: 1 }], outputs: ['out/*.csv'] }, true],
  [{ inputs: [{ ...FILE, link: 'b' }] }, false],
  [{ inputs: [{ ...FILE, mode: 0o600 }] }, false],
  [{ outputs: ['results'] }, false],
  [{ outputs: ['run/**'] }, false],
])('a job with %j may go to a site that carries only files: %s', (spec, may) => {
  const net = federation([1, OLD])
  const job = net.submit(MINUTE, { ...spec, ...at(net.sites[1].member.name) })
  net.runFor(MINUTE)
  expect(/must upgrade peerbatch to carry links/.test(job.progress().obstacle)).toBe(!may)
})

test('a task whose output such a site has cut runs again elsewhere, at no cost in retries', () => {
  const stdout = { content: { base64: btoa('startend') }, cut: { offset: 5, bytes: 9 } }
  const net = federation([1, OLD], {
    behave: (site) => (site === net.sites[1].member.name ? { outcome: { result: 'succeeded', stdout } } : {}),
  })
  const job = net.submit(MINUTE, { array: '1-8', retries: 0 })
  net.runFor(HOUR)
  expect(
    job
      .progress()
      .sites.map(({ succeeded }) => succeeded)
      .sort(),
  ).toEqual([0, 8])
  expect(job.history().join()).toContain('must upgrade peerbatch to keep long logs whole')
})

test('a host that reports a link out of the folder is at fault', () => {
  const foldersAndLinks = [{ ...FILE, sizeBytes: 0, link: '../secret' }]
  const net = federation([1, 1], { behave: () => ({ outcome: { result: 'succeeded', foldersAndLinks } }) })
  const job = net.submit(MINUTE, at(net.sites[1].member.name))
  net.runFor(HOUR)
  expect(job.state()).toBe('failed')
  expect(job.history().join()).toContain('the link a points to ../secret, outside its folder')
})

test('a job whose tasks turn out to make links never goes to a site that would drop them', () => {
  const foldersAndLinks = [{ ...FILE, sizeBytes: 0, link: 'b' }]
  const net = federation([1, OLD], { behave: () => ({ outcome: { result: 'succeeded', foldersAndLinks } }) })
  const job = net.submit(MINUTE, { array: '1-8' })
  net.runFor(HOUR)
  expect([job.state(), new Set(sitesOf(job))]).toEqual(['succeeded', new Set(['site-1'])])
})

test.each([{ resources: { cpus: 4 } }, at('site-2')])('with %j it goes there all the same, and says so', (spec) => {
  const net = federation([1, OLD])
  const job = net.submit(MINUTE, spec)
  net.runFor(MINUTE + 5_000)
  expect([job.state(), sitesOf(job)]).toEqual(['succeeded', ['site-2']])
  expect(job.progress().warning).toContain('tasks that ran at site-2 returned only their files')
})
