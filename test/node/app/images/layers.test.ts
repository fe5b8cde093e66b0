import { lstatSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { RootTree } from '../../../../node/app/software/images/root-tree.ts'
import { SizeCount } from '../../../../node/app/software/images/workspace.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { BASE, contentsOf, newDesk } from '../../../support/image-desk.ts'
import {
  buildImage,
  DATE,
  file,
  folder,
  hardLink,
  link,
  type Member,
  ociMembers,
  tarOf,
} from '../../../support/image-files.ts'

async function flattened(...layers: (Member[] | Buffer)[]) {
  const desk = newDesk()
  return (await desk.obtain(await desk.save(...layers))).root
}

test('whiteouts and opaque folders delete only from lower layers, wherever they stand in their own', async () => {
  const lower = ['gone', 'tree/deep/a', 'again', 'opaque/a', 'opaque/sub/b', 'stays'].map((name) => file(name, 'old'))
  const added = [file('again', 'new'), file('opaque/sub/c', 'new')]
  const markers = ['.wh.gone', '.wh.tree', '.wh.again', '.wh.never-there', 'opaque/.wh..wh..opq'].map((name) =>
    file(name),
  )
  for (const upper of [
    [...added, ...markers],
    [...markers, ...added],
  ]) {
    expect(contentsOf(await flattened(lower, upper))).toEqual({ again: 'new', 'opaque/sub/c': 'new', stays: 'old' })
  }
})

test('a file is there if the highest layer that adds or deletes it adds it, in any order of entries', () => {
  const folders = fc.array(fc.constantFrom('a/', 'b/'), { maxLength: 2 }).map((names) => names.join(''))
  const names = fc.constantFrom('x', 'y', '.wh.x', '.wh.a', '.wh.b', '.wh..wh..opq')
  const layer = fc.array(fc.tuple(folders, names).map(([above, name]) => above + name))
  const hides = (marker: string, path: string) =>
    marker.includes('.wh.') && path.startsWith(marker.replace(/\.wh\.(\.wh\.\.opq)?/, ''))
  const property = fc.property(fc.array(layer, { maxLength: 4 }), (layers) => {
    const tree = new RootTree(new SizeCount())
    let expected: string[] = []
    for (const paths of layers) {
      tree.applyLayer(
        paths.map((path) => ({ kind: 'file', path, storedAt: '', sizeBytes: 0, executable: true, modified: DATE })),
      )
      expected = expected.filter((path) => !paths.some((marker) => hides(marker, path)))
      expected.push(...paths.filter((path) => !path.includes('.wh.')))
    }
    for (const path of layers.flat()) expect(tree.isProgram(path), path).toBe(expected.includes(path))
  })
  fc.assert(property, { seed: 1, numRuns: 300 })
})

test('a link in a parent path is resolved inside the image, and nothing outside it is touched', async () => {
  const desk = newDesk()
  const outside = join(desk.dir, 'outside')
  mkdirSync(outside)
  writeFileSync(join(outside, 'mine'), 'mine', { mode: 0o600 })
  const lower = [link('absolute', outside), link('up', '../../../..'), link('lib', 'usr/lib'), file('usr/lib/old')]
  const upper = [
    file('absolute/new', 'a'),
    file('absolute/.wh.mine'),
    file('up/top', 'b'),
    file('lib/c', 'c'),
    file('lib/.wh.old'),
    file('/rooted', 'd'),
  ]
  const { root } = await desk.obtain(
    await desk.save([...lower, link('over', `${outside}/mine`)], [...upper, file('over', 'e')]),
  )
  expect(contentsOf(root)).toEqual({
    absolute: `-> ${outside}`,
    up: '-> ../../../..',
    lib: '-> usr/lib',
    [`${outside.slice(1)}/new`]: 'a',
    top: 'b',
    'usr/lib/c': 'c',
    rooted: 'd',
    over: 'e',
  })
  expect(contentsOf(outside)).toEqual({ mine: 'mine' })
  expect(statSync(join(outside, 'mine')).mode & 0o777).toBe(0o600)
})

test("when a folder and a link replace each other, their whiteouts spare the link's target", async () => {
  const lower = [file('target/x', 'x'), link('was-link', 'target'), file('was-folder/x')]
  const upper = [
    folder('was-link'),
    file('was-link/.wh..wh..opq'),
    link('was-folder', 'target'),
    file('was-folder/.wh.x'),
  ]
  expect(contentsOf(await flattened(lower, upper))).toEqual({
    'target/x': 'x',
    'was-link': '/',
    'was-folder': '-> target',
  })
})

test('hard links stay, also across layers, and replacing one name leaves the others', async () => {
  const root = await flattened([file('a', 'one'), hardLink('b', 'a')], [hardLink('c', './b'), file('a', 'two')])
  expect(contentsOf(root)).toEqual({ a: 'two', b: 'one', c: 'one' })
  expect(statSync(join(root, 'b'))).toMatchObject({ nlink: 2, ino: statSync(join(root, 'c')).ino })
})

test('dates are kept, anyone may read, and set-id bits, devices and pipes are dropped', async () => {
  const long = `closed/${'é'.repeat(120)}`
  const root = await flattened(
    [folder('closed', 0), file(long, '', 0), file('su', '', 0o6700), link('link', 'su'), file('pipe')],
    [{ name: 'null', type: 'character-device' }, hardLink('null2', 'null'), { name: 'pipe', type: 'fifo' }],
  )
  expect(readdirSync(root).sort()).toEqual(['bin', 'closed', 'link', 'su'])
  const stats = ['closed', long, 'su', 'link'].map((name) => lstatSync(join(root, name)))
  expect(stats.map(({ mode }) => mode & 0o7777)).toEqual([0o755, 0o644, 0o755, 0o777])
  expect(stats.map(({ mtime }) => mtime)).toEqual([DATE, DATE, DATE, DATE])
})

test('a layer may be empty, or lack the padding after its last file, but not a part of that file', async () => {
  const tar = await tarOf([file('a', 'whole')])
  expect(contentsOf(await flattened([], Buffer.alloc(0), tar.subarray(0, 512 + 5)))).toEqual({ a: 'whole' })
  const desk = newDesk()
  await desk.refuses(await desk.save(tar.subarray(0, 512 + 4)), 'layer 2 is truncated')
})

test.each([
  ['a path that escapes', [file('a/../../b')], 'layer 2 names the path a/../../b, which escapes'],
  ['a whiteout that escapes', [file('../.wh.b')], 'escapes'],
  ['a hard link that escapes', [hardLink('a', '../../b')], 'escapes'],
  ["a hard link to this machine's file", [hardLink('a', process.execPath)], 'no file in the image'],
  ['a circle of links', [link('a', 'b'), link('b', 'a'), file('a/c')], 'circle of links'],
  ['a file under a file', [file('a'), file('a/b')], '/a/b lies under a file'],
  ['a sparse file', [{ ...file('a'), pax: { 'GNU.sparse.major': '1' } }], 'sparse file'],
  ['a name that no disk takes', [file('a'.repeat(300))], 'too long'],
  ['no shell', [file('bin/.wh.sh')], 'no /bin/sh'],
  ['a shell that only this machine has', [link('bin/sh', process.execPath)], 'no /bin/sh'],
  ['no env', [file('bin/.wh.env')], 'no /usr/bin/env'],
])('an image with %s is refused', async (_, layer, words) => {
  const desk = newDesk()
  await desk.refuses(await desk.save(layer), words)
})

test('an image past the limits is refused from its headers', async () => {
  const desk = newDesk()
  const huge = await tarOf([{ ...file('huge'), pax: { size: String(LIMITS.softwareBytes + 1) } } as Member])
  await desk.refuses(await desk.save(huge), 'larger than the limit of 100')
  const count = new SizeCount()
  count.add(LIMITS.softwareEntries - 1, 0)
  const tree = new RootTree(count)
  expect(() => tree.add({ kind: 'special', path: 'two/implied/folders' })).toThrow('limit of 1,000,000 files')
})

/** A frame of one uncompressed block. */
function zstdFrame(bytes: Buffer): Buffer {
  const header = Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, 0x38, 0, 0, 0])
  header.writeUIntLE((bytes.length << 3) | 1, 6, 3)
  return Buffer.concat([header, bytes])
}

test('layers may be plain, or zstd in several frames, and damaged zstd is refused', async () => {
  const desk = newDesk()
  const saved = async (compress: (tar: Buffer) => Buffer) =>
    desk.write(await tarOf(ociMembers({ 1: await buildImage([[...BASE, file('a', 'text')]], { compress }) })))
  const skippable = Buffer.from([0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 7])
  const framed = (tar: Buffer) =>
    Buffer.concat([skippable, zstdFrame(tar.subarray(0, 700)), zstdFrame(tar.subarray(700))])
  await desk.refuses(await saved((tar) => zstdFrame(tar).fill(0xff, 6, 9)), 'layer 1 is truncated, damaged')
  await desk.refuses(await saved((tar) => zstdFrame(tar).subarray(0, -600)), 'layer 1 is truncated, damaged')
  for (const compress of [framed, (tar: Buffer) => tar]) {
    expect(contentsOf((await desk.obtain(await saved(compress))).root)).toEqual({ a: 'text' })
  }
})
