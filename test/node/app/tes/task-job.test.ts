/** From a TES task to its job, and from the files that the job leaves to the task's outputs. */
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { layoutOf } from '../../../../node/app/tes/layout.ts'
import { localPathOf } from '../../../../node/app/tes/locations.ts'
import { outlineOfJob } from '../../../../node/app/tes/new-task.ts'
import { LeftFiles } from '../../../../node/app/tes/output-selection.ts'
import { OutputPatterns } from '../../../../node/execution/task-files/output-patterns.ts'
import { TesTask } from '../../../../protocols/tes.ts'
import { parseTesPath } from '../../../../protocols/tes-storage.ts'
import { EMPTY_SHA256 } from '../../../../protocols/tree.ts'

const executor = { image: 'unused', command: ['true'] }
const taskOf = (fields) => TesTask.parse({ executors: [executor], ...fields })
const entry = (path, link?) => ({ path, link, sha256: EMPTY_SHA256, sizeBytes: 0 })
const selected = (tree, output) => new LeftFiles(tree).select({ url: '', ...output }).map(({ inner }) => inner)

test('mounts are as high as they can be without hiding a part of the image', () => {
  const image = { workdir: '/opt/app', filledFolders: ['/', '/opt', '/opt/app', '/tmp'], links: ['/lib'] }
  const inputs = ['/data/a/b', '/data//c', '/opt/app/conf', '/lib/gnu/x.so', '/tmp/x'].map((path) => ({
    path,
    content: 'x',
  }))
  const outputs = ['/opt/app/result', '/opt/new/deep/result'].map((path) => ({ path, url: '/x' }))
  const layout = layoutOf(taskOf({ inputs, outputs, executors: [{ ...executor, stderr: '/dev/null' }] }), [image])
  expect(layout).toEqual({
    mounts: ['/data', '/opt/app/conf', '/lib/gnu/x.so', '/tmp', '/opt/new', '/opt/app/result'],
    folders: ['/opt/new/deep'],
    placeholders: ['/opt/app/result'],
  })
})

test("a task's resources become its job's, and what it leaves out is left to the site's defaults", () => {
  const resources = { cpu_cores: 0, ram_gb: 1.5, backend_parameters: { PEERBATCH_TIME: '1h' } }
  const spec = outlineOfJob(taskOf({ resources, tags: { peerbatch_site: 'a, b' } }))
  expect(spec.resources).toStrictEqual({ memoryMiB: 1536, timeSeconds: 3600 })
  expect(spec.placement).toStrictEqual({ sites: ['a', 'b'] })
})

test('the most executors and outputs still make a job', () => {
  const outputs = Array.from({ length: 990 }, (_, at) => ({ path: `/out/${at}`, url: '/x' }))
  const executors = Array(100).fill({ ...executor, stdout: '/out/o', stderr: '/out/e' })
  expect(Object.keys(outlineOfJob(taskOf({ outputs, executors })).steps)).toHaveLength(100)
})

test.each([
  ['/o/*.txt', ['a.txt', 'b.txt', '{a,b}.txt']],
  ['/o/?.*', ['a.txt', 'b.txt', 'c.log']],
  ['/o/[!a].txt', ['b.txt']],
  ['/o/[[:alpha:]].log', ['c.log']],
  ['/o/{a,b}*', ['{a,b}.txt']],
  ['/o/**/*.txt', ['d/e.txt']],
  ['/o/.*', ['.h.txt']],
])('the wildcards in %s are those of POSIX', (path, expected) => {
  const names = ['a.txt', 'b.txt', 'c.log', '{a,b}.txt', '.h.txt', 'd/e.txt', 'd/f/g.txt']
  expect(
    selected(
      names.map((name) => entry(`/o/${name}`)),
      { path, path_prefix: '/o/' },
    ),
  ).toEqual(expected)
})

test('a host collects what a wildcard or a log names, whatever characters are around it, and needs none of it', () => {
  const name = fc.string({ unit: fc.constantFrom(...'ab1.,(){}[]|+@!^$"\' -*?\\é'), minLength: 1, maxLength: 6 })
  const holds = (text) => {
    const path = `/o/x${text}`
    const output = { path: `/o/x${text.replace(/[*?[\\]/g, '\\$&')}*`, path_prefix: '/o', url: '/x' }
    for (const fields of [{ outputs: [output] }, { executors: [{ ...executor, stdout: path }] }]) {
      const patterns = new OutputPatterns(outlineOfJob(taskOf(fields)).outputs)
      patterns.takes('status')
      expect([patterns.unused(), patterns.covers(`files${path}`), patterns.covers('files/o/y')]).toEqual([
        [],
        true,
        false,
      ])
    }
    expect(selected([entry(path)], output)).toEqual([`x${text}`])
  }
  fc.assert(fc.property(name, holds), { seed: 1, numRuns: 100 })
})

test('links become copies, unless they lead nowhere or in a circle', () => {
  const tree = [entry('/o/'), entry('/o/l', '../p'), entry('/p/'), entry('/p/f'), entry('/q', 'o/l/f')]
  expect(selected(tree, { path: '/o' })).toEqual(['', 'l', 'l/f'])
  expect(new LeftFiles(tree).select({ url: '', path: '/q' })).toMatchObject([{ path: '/q', link: undefined }])
  expect(() => selected([...tree, entry('/p/up', '../o')], { path: '/o' })).toThrow('in a circle')
  expect(() => selected([entry('/a', 'a')], { path: '/a' })).toThrow('leads to none')
})

test("no output climbs out of its address by what is left of a folder's name", () => {
  expect(() => selected([entry('/o/a../x')], { path: '/o/a*/x', path_prefix: '/o/a' })).toThrow('path_prefix')
})

test.each([
  ['file:///a%20b', '/a b'],
  ['file://localhost/a', '/a'],
  ['file:/a', '/a'],
  ['file:///a b%20', '/a b%20'],
  ['file:///100%', '/100%'],
  ['/a%20b', '/a%20b'],
  ['file://other/a', undefined],
  ['a/b', undefined],
])('%s is the path %s', (address, path) => expect(localPathOf(address)).toBe(path))

test.each([
  ['scratch', 'absolute path'],
  ['/scratch/{name}', 'only placeholder'],
  ['s3://lab-{user}/', 'after the server or the bucket'],
  ['https://example.org/*', 'no prefix'],
  ['http://example.org/', 'use https://'],
])('%s is refused in tes.paths', (entry, words) => expect(() => parseTesPath(entry)).toThrow(words))
