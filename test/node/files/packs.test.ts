import { randomBytes } from 'node:crypto'
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { decodePack, encodePack } from '../../../node/files/packs/pack-format.ts'
import { divideIntoPacks, readPack } from '../../../node/files/packs/pack-tree.ts'
import { unpackTree } from '../../../node/files/packs/unpack-tree.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { DATE_MS, packOf } from '../../support/software.ts'
import { scratchFolder } from '../runners/test-runner.ts'

const MiB = 2 ** 20

function unpack(root, packed) {
  mkdirSync(root)
  const bytesOf = async ({ sha256 }) => packed.find(({ pack }) => pack.sha256 === sha256).bytes
  return unpackTree(
    root,
    packed.map(({ pack }) => pack),
    bytesOf,
  )
}

function sourceFile(dir, path, content) {
  const file = join(dir, path.replaceAll('/', '-'))
  writeFileSync(file, content)
  const entry = { path, kind: 'file', modifiedMs: DATE_MS, executable: true, sizeBytes: content.length }
  return { entry, source: { file, changedMs: statSync(file).ctimeMs } }
}

test('a tree comes out as it went in: large files, links, hard links, run bits and dates', async () => {
  const dir = scratchFolder()
  const large = randomBytes(9 * MiB)
  const entries = [
    { entry: { path: 'a', kind: 'folder', modifiedMs: DATE_MS } },
    sourceFile(dir, 'a/large', large),
    sourceFile(dir, 'a/empty', ''),
    { entry: { path: 'again', kind: 'hardlink', to: 'a/large' } },
    { entry: { path: 'link', kind: 'link', modifiedMs: DATE_MS, to: '/usr/bin/python3' } },
  ]
  const packed = await Promise.all(Array.from(divideIntoPacks(entries), readPack))
  expect(Math.max(...packed.map(({ pack }) => pack.unpackedBytes))).toBeLessThanOrEqual(LIMITS.packBytes)
  const root = join(dir, 'root')
  await unpack(root, packed)
  expect(readFileSync(join(root, 'again')).equals(large)).toBe(true)
  expect(statSync(join(root, 'a/large'))).toMatchObject({ nlink: 2, mode: 0o100755 })
  expect([readFileSync(join(root, 'a/empty'), 'utf8'), readlinkSync(join(root, 'link'))]).toEqual([
    '',
    '/usr/bin/python3',
  ])
  for (const path of ['a', 'a/large', 'link']) expect(Math.round(lstatSync(join(root, path)).mtimeMs)).toBe(DATE_MS)
})

test('a file that changes after it was listed is not packed', () => {
  const listed = sourceFile(scratchFolder(), 'file', 'before')
  expect(() => readPack([{ ...listed, source: { ...listed.source, changedMs: 1 } }])).toThrow('changed while')
})

test('files that are added in one place leave all but a few packs as they were', () => {
  const file = (path, sizeBytes) => ({ entry: { path, kind: 'file', sizeBytes }, source: {} })
  const packsOf = (files) => Array.from(divideIntoPacks(files), (pack) => pack.map(({ entry }) => entry.path).join())
  const sizes = fc.array(fc.integer({ min: 0, max: 200_000 }), { minLength: 1_000, maxLength: 1_000 })
  const property = fc.property(sizes, fc.nat(999), (bytes, at) => {
    const files = bytes.map((size, number) => file(`lib/${number}`, size))
    const before = new Set(packsOf(files))
    const after = packsOf(files.toSpliced(at, 0, file('new/a', 5_000), file('new/b', 50_000)))
    expect(after.filter((pack) => !before.has(pack)).length).toBeLessThanOrEqual(4)
  })
  fc.assert(property, { seed: 1, numRuns: 30 })
})

test("a stranger's entries, in any order, change nothing outside their folder", async () => {
  const dir = scratchFolder()
  const outside = join(dir, 'outside')
  mkdirSync(outside)
  writeFileSync(join(outside, 'a'), 'kept')
  const before = statSync(join(outside, 'a'))
  const path = fc
    .array(fc.constantFrom('a', 'a', 'a', 'b', '..', ''), { minLength: 1, maxLength: 2 })
    .map((parts) => parts.join('/'))
  const member = fc.oneof(
    fc.record({ path, content: fc.constant('new') }),
    fc.record({ path, kind: fc.constant('more'), content: fc.constant('new') }),
    fc.record({ path, kind: fc.constant('folder') }),
    fc.record({ path, kind: fc.constant('link'), to: fc.constantFrom(outside, '../outside', `${outside}/a`) }),
    fc.record({ path, kind: fc.constant('hardlink'), to: path }),
  )
  let runs = 0
  const property = fc.asyncProperty(fc.array(member, { maxLength: 4 }), async (members) => {
    await unpack(join(dir, `root${runs++}`), [await packOf(members)]).catch(() => {})
    expect(readdirSync(outside)).toEqual(['a'])
    expect(statSync(join(outside, 'a'))).toMatchObject({ size: 4, nlink: 1, ctimeMs: before.ctimeMs })
  })
  const link = { path: 'a', kind: 'link', to: outside }
  const examples = [
    [[link, { path: 'a/b', content: 'new' }]],
    [[link, { path: 'b', kind: 'hardlink', to: 'a/a' }]],
    [
      [
        { ...link, to: `${outside}/a` },
        { path: 'a', content: 'new' },
      ],
    ],
  ]
  await fc.assert(property, { seed: 1, numRuns: 300, examples })
})

test('a pack that is damaged, or larger than its index says, is refused', async () => {
  const { pack, bytes } = await packOf([{ path: 'a', content: Buffer.alloc(MiB) }])
  await expect(decodePack(bytes.subarray(1), pack)).rejects.toThrow('is damaged')
  await expect(decodePack(bytes, { ...pack, unpackedBytes: 1_000 })).rejects.toThrow('larger than')
  const short = await encodePack(Buffer.from('[{"path":"a","kind":"file","modifiedMs":1,"sizeBytes":9}]\nshort'))
  await expect(decodePack(short.bytes, short.pack)).rejects.toThrow('not as long as its entries say')
})
