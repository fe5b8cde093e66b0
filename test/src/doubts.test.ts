import { expect, test } from 'vitest'
import { at, federation, HOUR, MINUTE, SECOND } from '../support/federation.ts'
import { step } from '../support/workflows.ts'

test.each([{ array: '1-2' }, { steps: { a: step(9 * HOUR), b: step(9 * HOUR) } }])(
  'a cancel stays unconfirmed for as long as its host is silent, across a restart: %j',
  (spec) => {
    const net = federation([2, 2])
    const [home, host] = net.sites
    const job = net.submit(9 * HOUR, { ...spec, ...at('site-2') })
    net.runFor(MINUTE)
    expect(home.doubtsAbout(job.id)).toEqual([])
    const silent = { site: 'site-2', silentSinceMs: net.world.nowMs }
    net.isolate(host)
    net.runFor(SECOND)
    expect(home.doubtsAbout(job.id)).toMatchObject([{ ...silent, tasks: 2, cancels: 0 }])
    job.cancel()
    net.runFor(HOUR)
    home.crash()
    home.boot()
    expect(home.doubtsAbout(job.id)).toMatchObject([{ ...silent, tasks: 0, cancels: 2 }])
    net.reconnect(host)
    net.runFor(SECOND)
    expect(home.doubtsAbout(job.id)).toEqual([])
    expect(net.runs.map(({ result }) => result)).toEqual(['cancelled', 'cancelled'])
  },
)
