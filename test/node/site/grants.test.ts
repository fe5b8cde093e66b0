/** A site serves another home's files to that home's hosts, over real streams, and only as far as its grants go. */
import { expect, onTestFinished, test, vi } from 'vitest'
import { serveFiles } from '../../../node/files/file-server.ts'
import { FileTracker } from '../../../node/site/grants/file-tracker.ts'
import { GrantedFiles } from '../../../node/site/grants/granted-files.ts'
import { grantedJob } from '../../../node/site/grants/granted-job.ts'
import { InputFetcher } from '../../../node/site/grants/input-fetcher.ts'
import { newAsker, newListener, newSource } from '../files/sites.ts'
import { holds, newStore, recordingLog, store } from '../files/stores.ts'

async function sourceWithGrant() {
  const { blobs } = await newStore()
  const [granted, other, strangers] = [
    await store(blobs, 'granted'),
    await store(blobs, 'other'),
    await store(blobs, "a stranger's"),
  ]
  const revoked = new Set()
  const grants = new GrantedFiles({
    blobs,
    sources: { hasSent: (site, sha256) => site === (sha256 === strangers.sha256 ? 'stranger' : 'home') },
    isExpected: () => false,
    isMember: (site) => !revoked.has(site),
  })
  const readGranted = (peer, request) => grants.read(peer, request)
  const serve = serveFiles({ blobs, log: recordingLog().log, mayRead: () => false, readGranted })
  const source = await newListener((stream, id) => serve(stream, { id, name: 'reader' }))
  const reader = await newAsker([source])
  const served = grants.accept('home', {
    reader: reader.id,
    job: 'job',
    sha256s: [granted.sha256, strangers.sha256],
    forMs: 60_000,
  })
  const read = ({ blob }, { by = reader, job = 'job', home = 'home' } = {}) =>
    by.client.fetch(source.id, grantedJob(home, job), [blob], new AbortController().signal, home)
  return { source, reader, granted, other, strangers, revoked, served, read }
}

const REFUSED = { kind: 'unavailable' }

test('a grant serves its reader, and no other site, home, job or hash', async () => {
  const { source, reader, granted, other, read } = await sourceWithGrant()
  await expect(read(granted, { by: await newAsker([source]) })).rejects.toMatchObject(REFUSED)
  await expect(read(granted, { job: 'another' })).rejects.toMatchObject(REFUSED)
  await expect(read(granted, { home: 'another' })).rejects.toMatchObject(REFUSED)
  await expect(read(other)).rejects.toMatchObject(REFUSED)
  await read(granted)
  expect(await holds(reader.blobs, granted)).toBe(true)
})

test('a home cannot grant what only another site has sent', async () => {
  const { granted, strangers, served, read } = await sourceWithGrant()
  expect(served).toEqual([granted.sha256])
  await expect(read(strangers)).rejects.toMatchObject(REFUSED)
})

test("a home that copies the id of another's job cannot have a host fetch that job's files", async () => {
  const [owner, copier] = [await newSource(), await newSource()]
  const { blob } = await store(owner.blobs, 'x'.repeat(4 * 2 ** 20))
  owner.mayRead.mockImplementation((_, job) => job === 'job')
  const host = await newAsker([owner, copier])
  const fetcher = new InputFetcher({
    files: host.client,
    askHome: async () => [{ site: owner.id, sha256s: [blob.sha256] }],
    reach: async () => {},
    log: recordingLog().log,
  })
  await expect(fetcher.fetch(copier.id, 'job', [blob], new AbortController().signal)).rejects.toMatchObject(REFUSED)
  expect(owner.mayRead).toHaveBeenCalled()
})

test('a grant ends with its time, and with the membership of its reader or its home', async () => {
  const { reader, granted, revoked, read } = await sourceWithGrant()
  for (const site of [reader.id, 'home']) {
    revoked.add(site)
    await expect(read(granted)).rejects.toMatchObject(REFUSED)
    revoked.clear()
  }
  const now = performance.now.bind(performance)
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 60_000)
  onTestFinished(() => clock.mockRestore())
  await expect(read(granted)).rejects.toMatchObject(REFUSED)
})

test('hosts form a chain, which closes over one that fails, and one with no task gets no grant', async () => {
  const down = new Set()
  const tracker = new FileTracker({
    mayRead: (site) => site !== 'idle',
    isFitSource: () => true,
    grant: async (site, { sha256s }) => (down.has(site) ? Promise.reject(new Error('unreachable')) : sha256s),
  })
  const sourceOf = async (reader, avoid = []) =>
    (await tracker.sourcesFor(reader, { job: 'job', sha256s: ['x'], avoid }))[0]?.site ?? 'home'
  expect(await Promise.all(['a', 'b', 'c', 'idle'].map((site) => sourceOf(site)))).toEqual(['home', 'a', 'b', 'home'])
  expect([await sourceOf('b', ['a']), await sourceOf('c', ['b']), await sourceOf('a')]).toEqual(['home', 'a', 'home'])
  down.add('c')
  expect(await sourceOf('d')).toBe('b')
})
