import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import fc from 'fast-check'
import { globSync } from 'glob'
import { expect, test } from 'vitest'
import { deliver } from '../../../node/delivery/deliver.ts'
import { blobOf } from '../../../node/files/hash-file.ts'
import { scratchFolder } from '../runners/test-runner.ts'

const DATE_MS = Date.UTC(2020, 0, 1)

/** Trees are written as paths and contents, with `-> PATH` for a link. */
function home(files = {}) {
  const top = scratchFolder()
  const at = (path = '') => join(top, 'project', path)
  const contents = new Map()
  const treeOf = (tree) =>
    Object.entries(tree).map(([path, text]) => {
      const link = /^-> (.*)/.exec(text)?.[1]
      const blob = blobOf(Buffer.from(link ? '' : text))
      contents.set(blob.sha256, text)
      return { path, ...blob, link, modifiedMs: DATE_MS }
    })
  mkdirSync(at())
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(at(path)), { recursive: true })
    if (text.startsWith('-> ')) symlinkSync(text.slice(3), at(path))
    else writeFileSync(at(path), text)
  }
  const send = (outputs, { inputs = {}, target = {}, journal = { steps: [], add: async () => {} }, ...order } = {}) =>
    deliver(
      {
        jobId: 'job',
        targets: [{ from: '.', to: at(), ...target }],
        mounts: { [at()]: '.' },
        homes: [],
        software: [],
        outputs: treeOf(outputs),
        originals: treeOf(inputs),
        ...order,
      },
      ({ sha256 }, to) => writeFile(to, contents.get(sha256)),
      journal,
    )
  const all = () =>
    Object.fromEntries(
      globSync('**', { cwd: at(), dot: true, withFileTypes: true })
        .filter((path) => path.isFile())
        .map((path) => [
          path
            .relative()
            .replace(/^\.replaced-[^/]*/, 'ASIDE')
            .replace(/again-\w+/, 'again'),
          readFileSync(path.fullpath(), 'utf8'),
        ]),
    )
  return { at, send, all }
}

test('an input that the task changed replaces the original, and any other file is moved aside', async () => {
  const { at, send, all } = home({
    changed: 'old',
    edited: 'newer',
    kept: 'newer',
    other: 'mine',
    same: 'x',
    folder: 'file',
  })
  const inputs = { changed: 'old', edited: 'old', kept: 'old' }
  const outputs = { changed: 'new', edited: 'new', kept: 'old', other: 'new', same: 'x', 'folder/a': 'new' }
  const { notice } = await send(outputs, { inputs })
  expect(all()).toEqual({
    ...outputs,
    kept: 'newer',
    'ASIDE/edited': 'newer',
    'ASIDE/other': 'mine',
    'ASIDE/folder': 'file',
  })
  expect(notice).toMatch(/^moved .*edited.* to .*\.replaced-[-\d]+-job/)
  expect([statSync(at('changed')).mtimeMs, statSync(at('same')).mtimeMs]).toEqual([DATE_MS, DATE_MS])
})

test("of tasks that write one file, the last one's stays and none is lost, unless it is to be replaced", async () => {
  const { send, all } = home()
  for (const text of ['1', '2', '3']) await send({ out: text })
  expect(all()).toEqual({ out: '3', 'ASIDE/out': '1', 'ASIDE/again/out': '2' })
  expect(await send({ out: '4' }, { target: { replace: true } })).toEqual({ isPartial: false })
  expect(all()).toEqual({ out: '4', 'ASIDE/out': '1', 'ASIDE/again/out': '2' })
})

test('tasks that append to one file each add their part, once, wherever a crash cuts a delivery short', async () => {
  const parts = fc.array(fc.record({ line: fc.constantFrom('a\n', 'bb\n'), written: fc.option(fc.nat(3)) }), {
    minLength: 1,
    maxLength: 4,
  })
  const property = fc.asyncProperty(fc.constantFrom('', 'head\n'), parts, async (head, tasks) => {
    const inputs = head ? { log: head } : {}
    const { at, send, all } = home(inputs)
    for (const { line, written } of tasks) {
      const steps = []
      const run = (add) =>
        send({ log: head + line }, { inputs, target: { append: head ? [] : ['l*'] }, journal: { steps, add } })
      const crash = async (step) => {
        steps.push(step)
        if (existsSync(at('log'))) appendFileSync(at('log'), line.slice(0, written))
        throw new Error('crash')
      }
      if (written !== null) await expect(run(crash)).rejects.toThrow('crash')
      for (const _try of [1, 2]) await run(async (step) => void steps.push(step))
    }
    expect(all()).toEqual({ log: head + tasks.map(({ line }) => line).join('') })
  })
  await fc.assert(property, { seed: 1, numRuns: 8 })
})

test('a link is followed inside the target, and never out of it', async () => {
  const { at, send, all } = home({
    'real/a': 'a',
    inner: '-> real',
    outer: '-> ..',
    file: '-> ../notes',
    '../notes': 'mine',
  })
  await send({ 'inner/b': 'b', file: 'new' })
  await expect(send({ 'outer/notes': 'new' })).rejects.toThrow(`${at('outer')} is a link that leads out`)
  expect([all(), readFileSync(at('../notes'), 'utf8')]).toEqual([{ 'real/a': 'a', 'real/b': 'b', file: 'new' }, 'mine'])
})

test('a host can write no repository, software, site or hidden file of a home folder, not even through a link', async () => {
  const { at, send, all } = home({ '.ssh/config': 'mine', 'lab/site.key': 'key', keys: '-> .ssh' })
  const outputs = { '.bashrc': 'x', 'keys/authorized_keys': 'x', 'code/.git/hooks/pre-commit': 'x', 'code/.done': 'x' }
  expect(
    await send({ ...outputs, 'lab/site.yaml': 'x', 'env/bin/python': 'x' }, { homes: [at()], software: [at('env')] }),
  ).toEqual({
    isPartial: true,
    notice: expect.stringContaining('did not write'),
  })
  expect(all()).toEqual({ '.ssh/config': 'mine', 'lab/site.key': 'key', 'code/.done': 'x' })
})

test('a host can neither replace a key that it was not sent, nor leave a link to one', async () => {
  const keys = { '.env': 'mine', 'api.key': 'mine', 'secrets/db': 'mine', 'id.pem': 'mine' }
  const { at, send, all } = home({ ...keys, 'sent.pem': 'old', '.done': 'old' })
  const allowed = { 'sent.pem': 'new', 'made.pem': 'new', '.done': 'new' }
  const refused = {
    '.env': 'new',
    'api.key': '-> made',
    'secrets/db': 'new',
    'id.pem/a': 'new',
    'data/a': '-> ../.env',
  }
  const { notice } = await send({ ...allowed, ...refused }, { inputs: { 'sent.pem': 'old' } })
  expect(all()).toEqual({ ...keys, ...allowed, 'ASIDE/.done': 'old' })
  expect(existsSync(at('data/a'))).toBe(false)
  expect(notice).toMatch(/did not write .* and 2 more/)
})

test('with onlyNew, nothing at home is replaced, appended to, moved or dated anew, and `except` is not even added', async () => {
  const inputs = { changed: 'old', grown: 'old', same: 'x' }
  const { at, send, all } = home({ ...inputs, file: 'mine', 'folder/a': 'mine' })
  const outputs = { changed: 'new', grown: 'older', same: 'x', 'file/a': 'new', folder: 'new', 'in/a.py': 'new' }
  const target = { onlyNew: true, except: ['**/*.py'] }
  expect(await send({ ...outputs, 'in/index': 'new' }, { inputs: { changed: 'old', grown: 'old' }, target })).toEqual({
    isPartial: true,
    notice: expect.stringMatching(/^did not write .* and 2 more/),
  })
  expect(all()).toEqual({ ...inputs, file: 'mine', 'folder/a': 'mine', 'in/index': 'new' })
  expect(statSync(at('same')).mtimeMs).not.toBe(DATE_MS)
})

test('an output goes by the innermost target, and a link between targets still leads to its file', async () => {
  const { at, send, all } = home()
  const targets = [
    { from: '.', to: at('work') },
    { from: 'far', to: at('scratch/new') },
    { from: 'far/one', to: at('renamed') },
  ]
  await send({ a: 'a', 'far/b': 'b', 'far/one': '1', near: '-> a', across: '-> far/b' }, { targets })
  expect(all()).toEqual({ 'work/a': 'a', 'scratch/new/b': 'b', renamed: '1' })
  expect([readlinkSync(at('work/near')), readlinkSync(at('work/across'))]).toEqual(['a', at('scratch/new/b')])
})
