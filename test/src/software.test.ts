/** Where a job with software goes. */
import { expect, test } from 'vitest'
import { DEFAULT_SETTINGS } from '../../testnet/simulator/defaults.ts'
import { addCloud, at, federation, HOUR, MINUTE, SECOND, sitesOf } from '../support/federation.ts'

const GB = 1e9
const tree = { sha256: 'a'.repeat(64), sizeBytes: 100, packedBytes: GB, unpackedBytes: 3 * GB }
const ENVIRONMENT = { software: [{ path: '/opt/env', tree, arch: 'x64', libc: 'glibc 2.28' }] }
const FIT = { cpus: 1, libc: 'glibc 2.36' }

test.each([
  [{ arch: 'arm64' }, 'is not x64'],
  [{ libc: 'glibc 2.9' }, 'has glibc 2.9, and the software needs glibc 2.28'],
  [{ libc: 'musl' }, 'has musl, and the software needs glibc 2.28'],
  [{ cannotMount: true }, 'cannot mount software, as bubblewrap does not work there'],
  [{ capabilities: ['trees'] }, 'must upgrade peerbatch to mount software and images'],
  [
    { settings: { lending: { ...DEFAULT_SETTINGS.lending, maxSoftwareBytes: 2 ** 30 } } },
    'keeps at most 1 GiB of software',
  ],
])('a site with %j gets no task, and the job says why', (machine, reason) => {
  const net = federation([FIT, { ...FIT, ...machine }])
  const job = net.submit(MINUTE, { ...ENVIRONMENT, ...at('site-2') })
  net.runFor(HOUR)
  expect(job.runs()).toEqual([])
  expect(job.progress().obstacle).toContain(`site-2 ${reason}`)
})

test('an image brings its own C library', () => {
  const net = federation([FIT, { cpus: 1, libc: 'musl' }])
  const job = net.submit(MINUTE, { ...ENVIRONMENT, image: { name: 'box', tree, arch: 'x64' }, ...at('site-2') })
  net.runFor(HOUR)
  expect(job.runs()).toMatchObject([{ site: 'site-2', launch: { ...ENVIRONMENT, image: { tree } } }])
})

test.each([1, 2, 3, 4])('a site that has the software is preferred, until it has dropped it (seed %i)', (seed) => {
  const net = federation([FIT, FIT, FIT, FIT], { seed })
  const siteOf = (...sites) => {
    const job = net.submit(SECOND, { ...ENVIRONMENT, ...at(...sites) })
    net.runFor(HOUR)
    return sitesOf(job).join()
  }
  siteOf('site-3')
  expect([1, 2, 3].map(() => siteOf('site-2', 'site-3', 'site-4'))).toEqual(['site-3', 'site-3', 'site-3'])
  net.sites[2].dispatch({ type: 'tree-dropped', sha256: tree.sha256 })
  siteOf('site-4')
  expect(siteOf('site-2', 'site-3', 'site-4')).toBe('site-4')
})

test('what one home has sent does not show in the offers that another gets', () => {
  const net = federation([FIT, FIT, FIT])
  net.submit(SECOND, { ...ENVIRONMENT, ...at('site-3') })
  net.runFor(HOUR)
  net.submit(SECOND, { ...ENVIRONMENT, placement: { excludeSites: ['site-2'] } }, net.sites[1])
  net.runFor(HOUR)
  const offers = net.messages.filter(({ from, to, message }) => from === 'site-3' && to === 'site-2' && message.offer)
  expect(offers[0].message.offer.waves[0].startMs).toBeGreaterThan(MINUTE)
})

test.each([
  ['glibc 2.28', 'glibc 2.34', 'succeeded', 1],
  ['glibc 2.38', 'glibc 2.34', 'pending', 0],
  ['glibc 2.38', 'glibc 2.39', 'pending', 1],
])(
  'software for %s, with instances said to have %s and having 2.34, is %s after renting %i',
  (needed, libc, state, rented) => {
    const net = federation([FIT])
    const cloud = addCloud(net.sites[0], { libc })
    const job = net.submit(MINUTE, {
      software: [{ path: '/opt/env', tree, libc: needed }],
      resources: { cpus: 4 },
      budgetUsd: 5,
    })
    net.runFor(HOUR)
    expect([job.state(), cloud.instances.length]).toEqual([state, rented])
  },
)
