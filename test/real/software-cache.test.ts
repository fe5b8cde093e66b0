/** What a site keeps of software, for how long and for whom. The sites are sandboxed, as by default. */
import { randomBytes } from 'node:crypto'
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { removeUnpacked } from '../../node/execution/software/unpacked-trees.ts'
import { blobPath } from '../../node/files/blob-path.ts'
import { Lab, type Site } from '../support/lab.ts'
import { treeOf, uploadTree } from '../support/software.ts'

const lab = new Lab()
let home: Site
let host: Site

beforeAll(async () => {
  home = await lab.add('home')
  host = await lab.add('host', { cpus: 2, settings: 'storage: { softwareCache: 5M }\n' })
})
afterAll(() => lab.end())

/** Packed and unpacked, each takes a little over 2 MiB of the cache. */
const newFiles = (bytes = 2 ** 20) => ({ data: randomBytes(bytes) })
const specFor = (tree, script = 'test -s /opt/env/data') => ({
  script,
  software: [{ path: '/opt/env', tree }],
  placement: { sites: ['host'] },
})
const unpackedAt = (site) => readdirSync(site.folder.software).filter((name) => !name.includes('.'))
const has = (site, { sha256 }) => existsSync(blobPath(site.folder.blobs, sha256))
const owner = () => Client.fromFolder(home.folder.root)

async function run(spec, client = owner()) {
  const { jobId } = await client.call('job.submit', { spec })
  expect(await client.call('job.wait', { jobId })).toMatchObject({ state: 'succeeded' })
  return jobId
}

async function clientOf(name) {
  const { url } = JSON.parse(readFileSync(home.folder.endpoint, 'utf8'))
  return new Client({ url, ...(await home.call('user.add', { name })) })
}

test('past its limit a site drops the longest unused, but never what a queued or running task needs', async () => {
  const [running, queued, ...others] = await Promise.all([1, 2, 3, 4].map(() => uploadTree(owner(), newFiles())))
  const submit = async (spec) => (await home.call('job.submit', { spec })).jobId
  const sleeper = await submit(specFor(running, 'sleep 600'))
  await expect.poll(() => home.tasks(sleeper)).toMatchObject([{ state: 'running' }])
  for (const tree of others) await run(specFor(tree))
  expect(unpackedAt(host).sort()).toEqual([running.sha256, others[1].sha256].sort())
  expect(has(host, others[0])).toBe(false)

  const waiting = await submit({ ...specFor(queued), resources: { cpus: 2 } })
  await expect.poll(() => has(host, queued)).toBe(true)
  await host.node.end()
  await host.start()
  await submit(specFor(others[0]))
  await expect.poll(() => has(host, others[0])).toBe(true)
  expect([has(host, queued), unpackedAt(host).includes(running.sha256)]).toEqual([true, true])
  await home.call('job.cancel', { jobId: sleeper })
  expect(await home.call('job.wait', { jobId: waiting })).toMatchObject({ state: 'succeeded' })
})

test('software that is larger than the whole cache is declined, with the reason', async () => {
  const { jobId } = await home.call('job.submit', { spec: specFor(await uploadTree(owner(), newFiles(6 * 2 ** 20))) })
  await expect.poll(async () => (await home.call('job.get', { jobId })).reason).toContain('host keeps at most 5 MiB')
  await home.call('job.cancel', { jobId })
})

test("to know the hashes of another user's software, and even its index, gives nothing", async () => {
  const [ada, bob] = [await clientOf('ada'), await clientOf('bob')]
  const files = newFiles(1_000)
  const {
    tree,
    blobs: [pack, index],
  } = await treeOf(files)
  await run(specFor(await uploadTree(ada, files)), ada)

  await expect(bob.call('job.submit', { spec: specFor(tree) })).rejects.toThrow('has not been uploaded')
  await bob.uploadBytes(index.bytes)
  await expect(bob.call('job.submit', { spec: specFor(tree) })).rejects.toThrow(`/blobs/${pack.blob.sha256}`)
  await run({ command: ['true'], inputs: [{ path: 'index', sha256: tree.sha256 }] }, bob)
  await expect(bob.download(pack.blob.sha256, join(lab.dir, 'pack'))).rejects.toThrow('you have no file')
  await expect(ada.call('job.submit', { spec: specFor({ ...tree, unpackedBytes: 1 }) })).rejects.toThrow(
    'with these sizes',
  )
})

test('a pack that was damaged at a host is fetched again', async () => {
  const files = newFiles(1_000)
  const { tree, blobs } = await treeOf(files)
  const spec = specFor(await uploadTree(owner(), files))
  await run(spec)
  writeFileSync(blobPath(host.folder.blobs, blobs[0].blob.sha256), 'oops', { flag: 'r+' })
  await removeUnpacked(host.folder.software, tree.sha256)
  await run(spec)
})

test('a backup has the software, and a deleted job leaves none of it at either site', async () => {
  const files = newFiles(1_000)
  const {
    tree,
    blobs: [pack],
  } = await treeOf(files)
  const spec = specFor(await uploadTree(owner(), files))
  const jobs = [await run(spec), await run({ ...spec, placement: { sites: ['home'] } })]
  expect((await home.cli(['backup', '--to', 'saved'])).code).toBe(0)
  expect(existsSync(blobPath(join(lab.dir, 'saved/blobs'), pack.blob.sha256))).toBe(true)

  for (const jobId of jobs) await home.call('job.delete', { jobId })
  const remains = (site) =>
    has(site, tree) ||
    has(site, pack.blob) ||
    readdirSync(site.folder.software).some((name) => name.startsWith(tree.sha256))
  await expect.poll(() => [home, host].map(remains)).toEqual([false, false])
})
