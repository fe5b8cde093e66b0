import fc from 'fast-check'
import { expect, test } from 'vitest'
import { RULES } from '../../src/model/rules.ts'
import { at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const CPUS = 4
const LONGEST_MINUTES = 20

const cpuMsOf = (job, untilMs) => job.runs().reduce((sum, { startMs, endMs = untilMs }) => sum + endMs - startMs, 0)

test('a wide job cannot be passed over for ever, whoever keeps sending narrow ones', () => {
  const narrow = fc.record({
    home: fc.constantFrom(0, 1, 2),
    user: fc.constantFrom('wide', 'ada', 'a newcomer'),
    minutes: fc.integer({ min: 10, max: LONGEST_MINUTES }),
    hasLimit: fc.boolean(),
  })
  const situation = fc.record({
    seed: fc.nat(),
    wideHome: fc.constantFrom(0, 1),
    wideCpus: fc.integer({ min: 2, max: CPUS }),
    stream: fc.array(narrow, { minLength: 1, maxLength: 6 }),
  })
  const startsInTime = ({ seed, wideHome, wideCpus, stream }) => {
    const net = federation([CPUS, 1, 1], { seed })
    let sent = 0
    // They come faster than the site can run them, so that it never falls idle by chance.
    const sendNarrow = () => {
      const { home, user, minutes, hasLimit } = stream[sent++ % stream.length]
      const resources = hasLimit ? { time: `${minutes}m` } : {}
      const spec = { ...at('site-1'), resources, user: user === 'a newcomer' ? `user-${sent}` : user }
      net.submit(minutes * MINUTE - sent * SECOND, spec, net.sites[home])
      net.runFor(2 * MINUTE)
    }
    while (sent < CPUS) sendNarrow()
    const wide = net.submit(MINUTE, { user: 'wide', resources: { cpus: wideCpus } }, net.sites[wideHome])
    net.runFor(SECOND)
    // Then it is overdue, is passed once more, and waits for what runs to end.
    const latestMs = net.world.nowMs + RULES.overdueMs + 2 * LONGEST_MINUTES * MINUTE
    while (wide.runs().length === 0 && net.world.nowMs < latestMs) sendNarrow()
    expect(wide.runs()).toHaveLength(1)
  }
  fc.assert(fc.property(situation, startsInTime), { seed: 1, numRuns: 25, endOnFailure: true })
})

test("a guest waits an hour before it goes ahead of the site's own users, and its site then gets one task at a time", () => {
  const net = federation([8, 1])
  const own = net.submit(7 * MINUTE, { ...at('site-1'), array: '1-10000' })
  net.runFor(SECOND)
  const guest = net.submit(HOUR, { ...at('site-1'), array: '1-100', resources: { cpus: 2 } }, net.sites[1])
  net.runFor(8 * HOUR)
  const runs = guest.runs()
  expect(runs.length).toBeGreaterThan(3)
  expect(runs[0].startMs).toBeGreaterThan(HOUR)
  for (const [position, run] of runs.slice(1).entries()) expect(run.startMs).toBeGreaterThan(runs[position].endMs)
  expect(cpuMsOf(own, net.world.nowMs)).toBeGreaterThan(0.75 * 8 * net.world.nowMs)
})

test("until then, room that is gathered for a wide guest is still open to the site's own users", () => {
  const net = federation([2, 1, 1])
  const [, near, far] = net.sites
  const hour = { ...at('site-1'), resources: { time: '1h' } }
  net.submit(HOUR, hour)
  net.submit(HOUR, { ...at('site-1'), resources: { cpus: 2 } }, near)
  net.runFor(SECOND)
  const backfilled = net.submit(MINUTE, { ...at('site-1'), resources: { time: '1m' } }, far)
  net.runFor(2 * MINUTE)
  const guest = net.submit(HOUR, hour, far)
  net.runFor(SECOND)
  const own = net.submit(HOUR)
  net.runFor(SECOND)
  expect([backfilled, guest, own].map(sitesOf)).toEqual([['site-1'], [], ['site-1']])
})

test("one user's old tasks take at most one of the slots that are another's by turn", () => {
  const net = federation([8])
  const long = Array.from({ length: 60 }, (_, position) => net.submit(2 * HOUR + position * MINUTE, { user: 'ada' }))
  net.runFor(MINUTE)
  net.submit(5 * MINUTE, { user: 'bob', array: '1-10000' })
  net.runFor(3 * HOUR)
  for (let look = 0; look < 10; look++) {
    net.runFor(HOUR)
    expect([4, 5]).toContain(long.filter((job) => job.state() === 'running').length)
  }
})

test('an overdue task is called to a busy site whose own queue is young', () => {
  const net = federation([1, 2])
  net.submit(100 * HOUR, { ...at('site-1'), resources: { time: '100h' } })
  // Its limits promise nothing soon, but its tasks are short and never the same twice.
  const keepBusy = (position) =>
    net.submit(
      10 * MINUTE,
      { command: [`run-${position}`, 10 * MINUTE], resources: { time: '200h' }, ...at('site-2') },
      net.sites[1],
    )
  for (let position = 0; position < 4; position++) keepBusy(position)
  net.runFor(SECOND)
  const job = net.submit(MINUTE)
  net.runFor(SECOND)
  expect(job.tasks()).toMatchObject([{ state: 'queued', site: 'site-1' }])
  for (let position = 4; position < 24; position++) {
    net.runFor(5 * MINUTE)
    keepBusy(position)
  }
  expect(sitesOf(job)).toEqual(['site-2'])
  expect(job.runs()[0].startMs).toBeGreaterThan(HOUR)
})

test("a task that moves keeps its place before its user's younger ones", () => {
  const net = federation([1, 1, 1])
  const [, first, second] = net.sites
  const occupy = (site, hours) =>
    net.submit(hours * HOUR, { ...at(site.member.name), resources: { time: `${hours}h` } }, site)
  occupy(first, 1)
  occupy(second, 2)
  const anyPeer = { ...at('site-2', 'site-3'), resources: { time: '1h' } }
  const old = net.submit(MINUTE, anyPeer)
  net.runFor(MINUTE)
  const young = net.submit(MINUTE, at('site-3'))
  net.runFor(MINUTE)
  first.dispatch({ type: 'drain', now: false })
  net.runFor(3 * HOUR)
  expect(sitesOf(old)).toEqual(['site-3'])
  expect(old.runs()[0].startMs).toBeLessThan(young.runs()[0].startMs)
})
