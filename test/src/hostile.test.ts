/** One member sends whatever passes the schemas, in any order, while two honest sites get on with their work. */
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { PeerMessage } from '../../protocols/peer.ts'
import { PEER_LIMITS } from '../../protocols/peer-limits.ts'
import { ToWorker } from '../../protocols/worker.ts'
import { at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'
import { peerMessages } from '../support/peer-messages.ts'

const HASH = 'a'.repeat(64)
const SHAPE = { cpus: 1, memoryMiB: 0, gpus: 0 }
const SUCCESS = { phase: 'ended', outcome: { result: 'succeeded' } }

/** The last site's core is off, and the test speaks for it. */
function withRogue(plans, options) {
  const world = federation([...plans, 1], options)
  const rogue = world.sites.at(-1)
  rogue.crash()
  const say = (to, message) => to.receive(rogue, [PeerMessage.parse(message)])
  const heard = (type) =>
    world.messages.flatMap(({ to, message }) => (to === rogue.member.name && message.type === type ? [message] : []))
  /** Offers free slots for the latest request. */
  const offer = (to, count = 1) => {
    const { round } = heard('request').at(-1)
    say(to, { type: 'accept', round, seen: 0, offer: { waves: [{ count, startMs: 0 }], slots: count, slack: 0 } })
  }
  return { ...world, rogue, say, heard, offer }
}

function assignment(placement, rest = {}) {
  const template = { command: ['sleep', '1000'], env: {}, inputs: [] }
  const tasks = [{ task: 0, index: 0, attempt: 1 }]
  return { type: 'assign', placement, floor: 1, job: 'x', user: 'u', shape: SHAPE, template, tasks, sites: {}, ...rest }
}

function restart(site, world) {
  site.crash()
  site.boot()
  world.reconnect(site)
}

test('jobs that exclude the member run once each and succeed, and every message and order stays valid', () => {
  const step = fc.record({ to: fc.nat(1), message: peerMessages, pauseMs: fc.constantFrom(0, 0, 5, 400, 3 * SECOND) })
  fc.assert(
    fc.property(fc.array(step, { minLength: 20, maxLength: 60 }), fc.nat(19), (steps, restartAt) => {
      const world = withRogue([2, { cpus: 4, settings: { lending: { sites: 'all', maxCpus: 2, maxTimeMs: MINUTE } } }])
      const { sites, say, heard, submit, runFor } = world
      const placement = { excludeSites: ['site-3'] }
      const jobs = [
        submit(10 * SECOND, { array: '1-12', placement, whenUnreachable: 'wait' }),
        submit(5 * SECOND, { array: '1-4', ...at('site-1') }),
      ]
      // The member may take and spoil this one.
      const open = submit(SECOND, { array: '1-50' })
      runFor(20)
      for (const site of sites.slice(0, 2)) {
        const send = site.worker.send.bind(site.worker)
        site.worker.send = (orders) => send(orders.map((order) => ToWorker.parse(order)))
      }
      for (const [position, { to, message, pauseMs }] of steps.entries()) {
        if (position === restartAt) restart(sites[0], world)
        const round = [...heard('request'), ...heard('inform')].at(-1 - (message.round % 3))?.round ?? 0
        const sent = PeerMessage.safeParse('round' in message ? { ...message, round } : message)
        if (sent.success) say(sites[to], sent.data)
        runFor(pauseMs)
      }
      for (const site of sites) site.dispatch({ type: 'peer-revoked', peer: world.rogue.member.id })
      runFor(HOUR)

      for (const job of jobs) {
        expect(job.state()).toBe('succeeded')
        expect(job.runs().filter(({ launch }) => launch.origin.site === 'site-1')).toHaveLength(job.tasks().length)
        expect(job.tasks().map((task) => task.site)).not.toContain('site-3')
      }
      expect(['succeeded', 'failed']).toContain(open.state())
      expect(heard('assign').filter(({ job }) => job !== open.id)).toEqual([])
      expect(world.messages.filter(({ message }) => !PeerMessage.safeParse(message).success)).toEqual([])
      for (const site of sites.slice(0, 2)) expect(site.disk.snapshot().attempts).toEqual([])
    }),
    { seed: 7, endOnFailure: true, numRuns: 20 },
  )
})

test('a site that lends nothing and gave the member nothing stores only its placement numbers', () => {
  fc.assert(
    fc.property(fc.array(peerMessages, { minLength: 10, maxLength: 40 }), (messages) => {
      const { sites, say, submit, runFor, heard } = withRogue([{ cpus: 1, settings: { lending: { sites: 'none' } } }])
      submit(HOUR, { array: '1-3', ...at('site-1') })
      runFor(5 * SECOND)
      const stored = () => ({ ...sites[0].disk.snapshot(), guests: [], links: [] })
      const before = stored()
      for (const message of messages) if (PeerMessage.safeParse(message).success) say(sites[0], message)
      runFor(1)
      expect(stored()).toEqual(before)
      expect(heard('accept')).toEqual([])
    }),
    { seed: 7, numRuns: 40 },
  )
})

describe('a host that lies', () => {
  test('cannot hold or take over a job that forbids it, by claiming that the home was restored', () => {
    const world = withRogue([1])
    const job = world.submit(MINUTE, { array: '1-5', whenUnreachable: 'wait', ...at('site-1') })
    world.runFor(SECOND)
    restart(world.sites[0], world)
    world.say(world.sites[0], {
      type: 'report',
      seen: 9,
      attempts: [{ job: job.id, placement: 9, task: 4, ...SUCCESS }],
    })
    world.say(world.sites[0], { type: 'check', floor: 1, acknowledged: 9, attempts: [] })
    world.runFor(HOUR)
    expect([job.state(), sitesOf(job)]).toEqual(['succeeded', Array(5).fill('site-1')])
  })

  test('cannot send a task to a site that the job forbids, nor have that site asked', () => {
    const { sites, submit, runFor, offer, say, messages, heard } = withRogue([1, 1])
    const job = submit(SECOND, at('site-3'))
    runFor(20)
    offer(sites[0])
    runFor(20)
    const referral = { site: sites[1].member.id, round: 1, startMs: 0 }
    const released = { job: job.id, placement: 1, task: 0, phase: 'ended', outcome: { result: 'released' }, referral }
    say(sites[0], { type: 'report', seen: 1, attempts: [released] })
    runFor(MINUTE)
    expect([heard('assign').length, job.state()]).toEqual([1, 'pending'])
    expect(messages.filter(({ to }) => to === 'site-2')).toEqual([])
  })

  test("reads a job's inputs only while it holds a task of it", () => {
    const { sites, submit, runFor, offer, say, rogue } = withRogue([1])
    const job = submit(SECOND, { array: '1-2', inputs: [{ path: 'a', sha256: HASH }], ...at('site-2') })
    const mayRead = () => sites[0].serves(rogue.member, job.id, HASH)
    runFor(20)
    expect(mayRead()).toBe(false)
    offer(sites[0])
    runFor(20)
    expect(mayRead()).toBe(true)
    say(sites[0], { type: 'report', seen: 1, attempts: [{ job: job.id, placement: 1, task: 0, phase: 'gone' }] })
    expect(mayRead()).toBe(false)
  })
})

describe('a home that lies', () => {
  test('cannot have a command of gigabytes built from a few parameters', () => {
    const { sites, say, runFor, heard, runs } = withRogue([1])
    const template = { command: Array(100).fill('{a}'.repeat(40_000)), env: {}, inputs: [] }
    const tasks = [{ task: 0, index: 0, attempt: 1, parameters: { a: 'x'.repeat(100_000) } }]
    say(sites[0], assignment(1, { template, tasks }))
    runFor(SECOND)
    expect([runs, heard('report')[0].attempts[0].outcome.reason]).toEqual([[], expect.stringMatching(/too long/)])
  })

  test('reads an output only under its own job, and only until it has settled all that made it', () => {
    const outcome = { result: 'succeeded', outputs: [{ path: 'out', sha256: HASH, sizeBytes: 1 }] }
    const world = withRogue([2], { behave: () => ({ outcome }) })
    const {
      sites: [host],
      say,
      runFor,
      rogue,
    } = world
    const mayRead = (job) => {
      host.files.add(HASH)
      return host.serves(rogue.member, job, HASH)
    }
    for (const placement of [1, 2]) say(host, assignment(placement))
    expect(mayRead('x')).toBe(false)
    runFor(2 * SECOND)
    restart(host, world)
    expect(mayRead('y')).toBe(false)
    for (const placement of [1, 2]) {
      expect(mayRead('x')).toBe(true)
      say(host, { type: 'settle', attempts: [{ job: 'x', placement, task: 0 }] })
    }
    expect(mayRead('x')).toBe(false)
  })

  test('cannot pile up placement numbers', () => {
    const { sites, say, runFor } = withRogue([1])
    for (let page = 0; page < 5; page++) {
      const attempts = Array.from({ length: 1_000 }, (_, at) => ({
        job: 'x',
        placement: 2_000 * page + 2 * at + 2,
        task: 0,
      }))
      say(sites[0], { type: 'cancel', attempts })
    }
    runFor(1)
    expect(sites[0].disk.snapshot().guests[0].seenAlso.length).toBeLessThanOrEqual(PEER_LIMITS.placementsAhead)
  })

  test('cannot pile up attempts by never settling them', () => {
    const limits = PEER_LIMITS.attemptsHeld
    Object.assign(PEER_LIMITS, { attemptsHeld: 10 })
    const { sites, say, runFor, heard } = withRogue([1])
    const assign = (placement) => {
      say(sites[0], assignment(placement))
      runFor(2 * SECOND)
      return heard('report').at(-1).attempts[0].phase
    }
    const phases = Array.from({ length: 11 }, (_, at) => assign(at + 1))
    say(sites[0], { type: 'settle', attempts: [{ job: 'x', placement: 1, task: 0 }] })
    phases.push(assign(12))
    Object.assign(PEER_LIMITS, { attemptsHeld: limits })
    expect(phases.slice(-3)).toEqual(['ended', 'gone', 'ended'])
  })
})

test('a site that is only asked learns nothing of the job but its shape', () => {
  const { submit, runFor, messages } = withRogue([1])
  const spec = { name: 'secret', env: { SECRET: 'secret' }, inputs: [{ path: 'secret', sha256: HASH }] }
  const job = submit(HOUR, { ...spec, array: '1-3', budgetUsd: 5, project: 'secret' })
  runFor(MINUTE)
  expect(new Set(messages.map(({ message }) => message.type))).toEqual(new Set(['request', 'inform']))
  expect(JSON.stringify(messages)).not.toMatch(new RegExp(`secret|sleep|owner|tenancy|project|${HASH}|${job.id}`, 'i'))
})
