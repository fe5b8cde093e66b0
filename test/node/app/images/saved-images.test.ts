import { mkdirSync, statSync, utimesSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { gzipSync } from 'node:zlib'
import { expect, test, vi } from 'vitest'
import { parseReference } from '../../../../node/app/software/images/reference.ts'
import { BASE, contentsOf, newDesk } from '../../../support/image-desk.ts'
import {
  blobFile,
  buildImage,
  describeBlob,
  digestOf,
  dockerMembers,
  file,
  INDEX_TYPE,
  indexOf,
  json,
  link,
  ociMembers,
  tarOf,
  writeFolder,
} from '../../../support/image-files.ts'

const image = await buildImage([BASE, [file('a', 'text')]], { env: ['A=b=c', 'EMPTY=', 'LINES=1\n2', 'BARE'] })
const other = await buildImage([BASE, [file('a', 'other')]])
const oci = ociMembers({ 1: image })
const DIGEST = digestOf(image.manifest)

test.each([
  ['python', 'docker.io library/python latest'],
  ['docker://python:3.12-slim', 'docker.io library/python 3.12-slim'],
  ['index.docker.io/rocker/r-ver:4', 'docker.io rocker/r-ver 4'],
  ['localhost/a', 'localhost a latest'],
  ['oci:5000/a', 'oci:5000 a latest'],
  ['[::1]:5000/a/b__c/d:v1.tar', '[::1]:5000 a/b__c/d v1.tar'],
  [`registry.example/a:1@${DIGEST}`, `registry.example a ${DIGEST}`],
])('%s is an image in a registry', (text, meaning) => {
  const { dir } = newDesk()
  mkdirSync(join(dir, 'python'))
  const [registry, repository, version] = meaning.split(' ')
  expect(parseReference(text, dir)).toEqual({ kind: 'registry', registry, repository, version })
})

test.each([
  ['images/missing.sif', 'does not exist'],
  ['./missing', 'does not exist'],
  ['missing.tar.gz:1', 'does not exist'],
  ['oci-archive:missing', 'does not exist'],
  ['library://alpine', 'apptainer pull'],
  ['docker-daemon:a:1', 'docker save'],
  ['localhost/Upper', 'lower case'],
  ['localhost/a@sha256:abc', '64 digits'],
  ['localhost/a/../b', 'neither a file nor'],
  ['', 'neither a file nor'],
])('the reference "%s" is refused without asking a registry', (text, words) => {
  expect(() => parseReference(text, newDesk().dir)).toThrow(words)
})

test('every saved form of an image gives one root, named by its digest, and its variables', async () => {
  const desk = newDesk()
  writeFolder(join(desk.dir, 'layout'), oci)
  const docker = await tarOf(dockerMembers(image))
  const forms = [
    desk.write(docker, 'no-suffix'),
    `docker-archive:${desk.write(gzipSync(docker))}:docker.io/library/test:1`,
    `~/${desk.write(await tarOf(oci.map((member) => ({ ...member, name: `./${member.name}` }))))}`,
    desk.write(await tarOf([...dockerMembers(image), file('index.json', '{"manifests":null}')])),
    'layout',
    'oci:layout:1',
  ]
  for (const [at, form] of forms.entries()) {
    const onProgress = vi.fn()
    const cache = join(desk.dir, `cache${at}`)
    const { root, ...rest } = await desk.obtain(form, { cache, onProgress })
    expect(root).toBe(join(cache, digestOf(image.config).replace(':', '-'), 'root'))
    expect(rest).toEqual({ arch: process.arch, workdir: '/nowhere', variables: { A: 'b=c', EMPTY: '', LINES: '1\n2' } })
    expect(contentsOf(root)).toEqual({ a: 'text' })
    const [done, total] = onProgress.mock.lastCall
    expect(done).toBe(total)
  }
})

test('a variable that no job can have is left out, with a remark', async () => {
  const desk = newDesk()
  const name = desk.write(await tarOf(dockerMembers(await buildImage([BASE], { env: ['a.b=1', 'C=2'] }))))
  const onRemark = vi.fn()
  expect((await desk.obtain(name, { onRemark })).variables).toEqual({ C: '2' })
  expect(onRemark).toHaveBeenCalledWith(expect.stringMatching(/left out.*: a\.b$/))
})

test('docker save links to a layer that is there twice', async () => {
  const desk = newDesk()
  const members = dockerMembers(await buildImage([BASE, [file('a', '1')], [file('a', '2')], [file('a', '1')]]))
  const archive = await tarOf(members.with(3, link('layer3/layer.tar', '../layer1/layer.tar')))
  expect(contentsOf((await desk.obtain(desk.write(archive))).root)).toEqual({ a: '1' })
})

test('of several images in an archive, one must be named', async () => {
  const desk = newDesk()
  const name = desk.write(await tarOf(ociMembers({ first: image, second: other })))
  await desk.refuses(name, /several images.*first, second/)
  await desk.refuses(`${name}:third`, 'no image named third')
  expect(contentsOf((await desk.obtain(`${name}:second`)).root)).toEqual({ a: 'other' })
  expect(contentsOf((await desk.obtain(`${name}:first`)).root)).toEqual({ a: 'text' })
})

test('an index may list platforms that were not saved, and another platform is refused', async () => {
  const desk = newDesk()
  const foreign = await buildImage([BASE], { architecture: 's390x' })
  const index = indexOf([foreign, image])
  const top = file('index.json', json({ manifests: [describeBlob(INDEX_TYPE, index)] }))
  const name = desk.write(await tarOf([...oci, blobFile(index), top]))
  expect(contentsOf((await desk.obtain(name)).root)).toEqual({ a: 'text' })
  await desk.refuses(name, 'it lacks blobs/', { arch: 's390x' })
  await desk.refuses(name, 'but linux/riscv64 is needed', { arch: 'riscv64' })
  await desk.refuses(desk.write(await tarOf(dockerMembers(foreign))), 'it is for linux/s390x')
  await desk.refuses(
    desk.write(await tarOf(dockerMembers(await buildImage([BASE], { os: 'windows' })))),
    'for windows/',
  )
})

test('a changed manifest, config or layer is refused, even if the cache has the true image', async () => {
  const desk = newDesk()
  await desk.obtain(desk.write(await tarOf(oci)))
  for (const [members, bytes, changed, what] of [
    [oci, image.manifest, other.manifest, 'its manifest'],
    [oci, image.config, other.config, 'its config'],
    [oci, image.packed[1], other.packed[1], 'layer 2'],
    [dockerMembers(image), image.config, other.config, 'its config'],
    [dockerMembers(image), image.tars[1], other.tars[1], 'layer 2'],
  ] as const) {
    const archive = await tarOf(
      members.map((member) => (member.content === bytes ? { ...member, content: changed } : member)),
    )
    await desk.refuses(desk.write(archive), `${what} has the digest ${digestOf(changed)}, but should have`)
  }
})

test('a file that is cut short, or is no image, is refused', async () => {
  const desk = newDesk()
  for (const whole of [await tarOf(oci), gzipSync(await tarOf(oci))]) {
    for (const part of [0, 0.1, 0.35, 0.5, 0.8]) {
      await desk.refuses(desk.write(whole.subarray(0, whole.length * part)), /truncated|no index.json/)
    }
  }
  await desk.refuses(desk.write('FROM python\n'.repeat(100)), 'not a tar archive')
  await desk.refuses(desk.write(await tarOf(BASE)), 'not `docker export`')
  await desk.refuses(desk.write(await tarOf([file('manifest.json', '{')])), 'its manifest.json is not that of')
  await desk.refuses(desk.write(await tarOf([...oci, file('../outside')])), 'escapes')
})

test('a file is read again only once it has changed, even if it keeps its size and date', async () => {
  const desk = newDesk()
  const onProgress = vi.fn()
  const save = async (saved: typeof image) => {
    desk.write(await tarOf(ociMembers({ 1: saved })), 'a.tar')
    utimesSync(join(desk.dir, 'a.tar'), 1, 1)
  }
  await save(image)
  const first = await desk.obtain('a.tar')
  expect(await desk.obtain('a.tar', { onProgress })).toEqual(first)
  expect(onProgress).not.toHaveBeenCalled()
  await save(other)
  expect(contentsOf((await desk.obtain('a.tar')).root)).toEqual({ a: 'other' })
  expect(contentsOf(first.root)).toEqual({ a: 'text' })
})

test('submits at once share one root, in a cache that only its user can enter', async () => {
  const desk = newDesk()
  const name = await desk.save([file('a', 'text')])
  const roots = new Set((await Promise.all([1, 2, 3, 4].map(() => desk.obtain(name)))).map(({ root }) => root))
  expect([...roots].map((root) => contentsOf(root))).toEqual([{ a: 'text' }])
  expect(desk.cached().map((entry) => entry.split('-')[0])).toEqual(['file', 'sha256'])
  expect(statSync(desk.cache).mode & 0o777).toBe(0o700)
})

test('an interrupted submit leaves nothing behind', async () => {
  const desk = newDesk()
  const interruption = new AbortController()
  const options = { signal: interruption.signal, onProgress: () => interruption.abort() }
  await expect(desk.obtain(await desk.save([]), options)).rejects.toMatchObject({ name: 'AbortError' })
  expect(desk.cached()).toEqual([])
})

test('images leave the cache after two weeks without use, and so does what a killed submit left', async () => {
  const desk = newDesk()
  const names = await Promise.all(['used', 'recent', 'old'].map((name) => desk.save([file(name)])))
  const entries = []
  for (const name of names) entries.push(dirname((await desk.obtain(name)).root))
  const [killed, running] = ['killed', 'running'].map((name) => writeFolder(join(desk.cache, `scratch-${name}`), BASE))
  for (const [path, days] of [
    [entries[0], 15],
    [entries[1], 13],
    [entries[2], 15],
    [killed, 1],
  ]) {
    const date = new Date(Date.now() - days * 86_400_000)
    utimesSync(path, date, date)
  }
  await desk.obtain(names[0])
  const kept = [entries[0], entries[1], running].map((path) => basename(path))
  expect(desk.cached().filter((name) => !name.startsWith('file-'))).toEqual(kept.sort())
  expect(contentsOf((await desk.obtain(names[2])).root)).toEqual({ old: '' })
})
