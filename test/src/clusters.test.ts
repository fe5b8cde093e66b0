import { describe, expect, test } from 'vitest'
import { addCloud, at, cluster, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const others = (cpus, limitMs) => ({ cpus, memoryMiB: 0, gpus: 0, limitMs })
const IDLE = { running: [], waiting: [] }

describe('a site in front of a batch system', () => {
  test('keeps no more than its cap in that queue, and calls a task queued until it starts', () => {
    const { submit, runFor, sites } = federation([cluster(8, { maxQueued: 3 })])
    sites[0].worker.bear({ running: [others(8, HOUR)], waiting: [] })
    const job = submit(MINUTE, { array: '1-10' })
    runFor(10 * MINUTE)
    expect([sites[0].worker.batch.waiting.size, job.state()]).toEqual([3, 'queued'])
    sites[0].worker.bear(IDLE)
    runFor(HOUR)
    expect([job.state(), job.runs().length]).toEqual(['succeeded', 10])
  })

  test("counts other people's running and waiting jobs in its offers", () => {
    const { submit, runFor, sites, messages } = federation([1, cluster(8)])
    sites[1].worker.bear({ running: [others(6, HOUR)], waiting: [others(8, 2 * HOUR)] })
    const offerFor = (time) => {
      submit(SECOND, { resources: { time }, ...at('site-2') })
      runFor(5 * SECOND)
      return messages.findLast(({ message }) => message.type === 'accept').message.offer.waves[0].startMs
    }
    expect(offerFor('30m')).toBe(0)
    expect(offerFor('90m') / HOUR).toBeCloseTo(3, 1)
  })

  test('stops offering room in which the system does not start its tasks', () => {
    const { submit, runFor, sites, messages } = federation([1, cluster(8)])
    sites[1].worker.batch.setOthers({ running: [others(8)] })
    submit(SECOND, at('site-2'))
    for (let poll = 0; poll < 10; poll++) {
      runFor(MINUTE)
      sites[1].worker.bear(IDLE)
      sites[1].worker.batch.setOthers({ running: [others(8)] })
    }
    submit(SECOND, at('site-2'))
    runFor(SECOND)
    const { offer } = messages.findLast(({ message }) => message.type === 'accept').message
    expect(offer.waves[0].startMs).toBeGreaterThan(8 * MINUTE)
  })

  test.each([
    ['nothing for a deadline that is met once the jobs of others end', [], false],
    ['for one that their waiting jobs put out of reach', [others(8, 5 * HOUR)], true],
  ])('rents %s', (_title, waiting, rents) => {
    const { submit, runFor, sites } = federation([cluster(8)])
    addCloud(sites[0])
    sites[0].worker.bear({ running: [others(8, 20 * MINUTE)], waiting })
    const job = submit(HOUR, { resources: { time: '1h' }, deadlineInMs: 100 * MINUTE, budgetUsd: 10 })
    runFor(20 * MINUTE)
    if (!rents) sites[0].worker.bear(IDLE)
    runFor(80 * MINUTE)
    expect([job.state(), job.runs()[0].worker !== '0']).toEqual(['succeeded', rents])
  })

  test('when drained now, ends a guest that the system had started unbeknown to it', () => {
    const { submit, runFor, sites, world } = federation([1, cluster(8)])
    sites[1].worker.bear({ running: [others(8, HOUR)], waiting: [] })
    const job = submit(HOUR, at('site-2'))
    runFor(MINUTE)
    world.physics.workerDelayMs = () => 10 * SECOND
    sites[1].worker.bear(IDLE)
    runFor(SECOND)
    sites[1].dispatch({ type: 'drain', now: true })
    runFor(MINUTE)
    expect([job.state(), job.runs()]).toMatchObject(['pending', [{ result: 'cancelled' }]])
  })

  test('withdraws a waiting task for an idle peer, where it runs once', () => {
    const { submit, runFor, sites, add } = federation([cluster(8)])
    sites[0].worker.bear({ running: [others(8, HOUR)], waiting: [] })
    const job = submit(MINUTE)
    runFor(MINUTE)
    add(1)
    runFor(MINUTE + 5 * SECOND)
    sites[0].worker.bear(IDLE)
    runFor(HOUR)
    expect([job.state(), sitesOf(job), sites[0].worker.heldCount]).toEqual(['succeeded', ['site-2'], 0])
  })

  test('withdraws a waiting task for a machine that joins the site', () => {
    const { submit, runFor, sites } = federation([cluster(8)])
    sites[0].worker.bear({ running: [others(8, HOUR)], waiting: [] })
    const job = submit(MINUTE, { array: '1-3' })
    runFor(MINUTE)
    sites[0].addWorker({ cpus: 2 }, 'spare')
    runFor(5 * MINUTE)
    expect(job.runs().map((run) => run.worker)).toEqual(['spare', 'spare', 'spare'])
  })

  test('takes up across a restart what waits, what has started and what was being cancelled', () => {
    const { submit, runFor, sites } = federation([cluster(1)])
    const [site] = sites
    const [first, second, unwanted] = [1, 2, 3].map(() => submit(MINUTE))
    runFor(10 * SECOND)
    site.worker.disconnect()
    unwanted.cancel()
    runFor(SECOND)
    site.crash()
    runFor(MINUTE)
    site.boot()
    runFor(HOUR)
    expect([first, second, unwanted].map((job) => job.runs().length)).toEqual([1, 1, 0])
    expect([second.state(), site.worker.heldCount]).toEqual(['succeeded', 0])
  })

  test('leaves it to the system to judge a task that runs in place with options of its own, and seems too large', () => {
    const { submit, runFor, sites } = federation([cluster(8, { maxTimeSeconds: 3600 })])
    sites[0].addWorker({ cpus: 2 }, 'spare')
    const resources = { cpus: 64, gpus: 4, time: '2h' }
    const batch = { system: 'slurm', options: ['--partition=gpu'] }
    const refused = [
      { batch },
      { workdir: '/w' },
      { workdir: '/w', batch: { system: 'gridengine', options: ['-q', 'a'] } },
    ]
    const others = refused.map((fields) => submit(MINUTE, { resources, ...fields }))
    const job = submit(MINUTE, { resources, batch, workdir: '/w' })
    runFor(SECOND)
    expect([...sites[0].worker.batch.waiting.values()]).toMatchObject([
      { resources: { cpus: 64, gpus: 4 }, timeSeconds: 7200 },
    ])
    expect([job, ...others].map((each) => each.state())).toEqual(['queued', 'pending', 'pending', 'pending'])
  })

  test('spreads a task over machines, within the sizes and the time that the system allows', () => {
    const { submit, runFor } = federation([16, { ...cluster(12, { nodes: 3, maxTimeSeconds: 3600 }), cpus: 4 }])
    const wide = submit(MINUTE, { resources: { cpus: 4, nodes: 3 } })
    const wider = submit(MINUTE, { resources: { cpus: 2, nodes: 4 } })
    const longer = submit(MINUTE, { resources: { nodes: 2, time: '2h' } })
    runFor(HOUR)
    expect(sitesOf(wide)).toEqual(['site-2'])
    expect(wider.progress().obstacle).toContain('site-2 spreads a task over at most 3 machines')
    expect(longer.progress().obstacle).toContain('site-2 runs a task for at most 1h')
  })
})
