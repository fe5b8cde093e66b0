import { mkdirSync, mkdtempSync, readdirSync, realpathSync, writeFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { buildTree } from '../../../node/files/build-tree.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { survey } from '../../support/trees.ts'
import { scratchFolder } from '../runners/test-runner.ts'

const entry = (path, link) => ({ path, link, sha256: EMPTY_SHA256, sizeBytes: 0, modifiedMs: 0 })
const putFile = (_file, to) => writeFile(to, 'theirs')

test.each([
  [[entry('../x')], 'would lie outside'],
  [[entry('/x')], 'would lie outside'],
  [[entry('a', '/etc')], 'outside its folder'],
  [[entry('d/a', '../..')], 'outside its folder'],
  [[entry('d/up', '..'), entry('out', 'd/up/..')], 'outside its folder'],
  [[entry('a', 'b'), entry('a/x')], 'both a link and a folder'],
  [[entry('a', 'b'), entry('a/')], 'both a link and a folder'],
  [[entry('a', 'b'), entry('a')], 'two different files'],
])('%j is refused before anything is written', async (tree, problem) => {
  const root = scratchFolder()
  await expect(buildTree(root, tree, putFile)).rejects.toThrow(problem)
  expect(readdirSync(root)).toEqual([])
})

test("a stranger's manifest changes nothing outside its folder, and leaves no link that leads there", async () => {
  const scratch = scratchFolder()
  const text = (...parts) =>
    fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 3 }).map((some) => some.join('/'))
  const path = fc.oneof({ arbitrary: text('a', 'b', 'c'), weight: 8 }, text('a', '..', '', 'ours'))
  const one = fc.tuple(path, fc.option(text('a', 'b', '..', '.', 'ours'), { nil: undefined, freq: 2 }))
  let built = 0
  const property = fc.asyncProperty(fc.array(one, { minLength: 1, maxLength: 4 }), async (manifest) => {
    const top = mkdtempSync(join(scratch, 'top-'))
    const root = join(top, 'root')
    mkdirSync(root)
    writeFileSync(join(top, 'ours'), 'ours')
    const outside = () => [readdirSync(top), survey(join(top, 'ours'))]
    const before = outside()
    await buildTree(
      root,
      manifest.map((pair) => entry(...pair)),
      putFile,
    ).then(
      () => built++,
      () => {},
    )
    expect(outside()).toEqual(before)
    const leadsTo = (place) => {
      try {
        return realpathSync.native(place)
      } catch {
        return root
      }
    }
    for (const [place, link] of manifest) {
      if (link && !/(^|\/)(\.\.)?(\/|$)/.test(place)) expect(`${leadsTo(`${root}/${place}`)}/`).toContain(`${root}/`)
    }
  })
  await fc.assert(property, { seed: 1, numRuns: 500 })
  expect(built).toBeGreaterThan(100)
})

test('after a failure no file is begun, and it is thrown once those under way have ended', async () => {
  const tree = Array.from({ length: 20 }, (_, at) => entry(`${at}`))
  const counts = { begun: 0, ended: 0 }
  const building = buildTree(scratchFolder(), tree, async (file, to) => {
    if (file.path === '5') throw new Error('the disk is full')
    counts.begun++
    await putFile(file, to)
    counts.ended++
  })
  await expect(building).rejects.toThrow('the disk is full')
  expect(counts).toEqual({ begun: 5, ended: 5 })
})
