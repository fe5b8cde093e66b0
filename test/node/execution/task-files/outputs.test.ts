import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startRunner } from '../../runners/test-runner.ts'

test('by default every new or changed file is an output, and nothing else is', async () => {
  const site = await startRunner()
  const outcome = await site.run({
    inputs: ['kept', 'touched', 'changed'].map((path) => site.input(path, 'old')),
    script: `printf new > changed; touch touched "$HOME/.rc" "$TMPDIR/t"
      mkdir -p a/b; printf 1 > a/b/.hidden; printf 2 > tool; chmod +x tool; printf 3 > a/locked; chmod 0 a/locked a
      echo outside > "$OUT/secret"; ln -s "$OUT/secret" link; ln -s "$OUT" folder-link; mkfifo pipe`,
  })
  expect(site.files(outcome)).toEqual({ changed: 'new', 'a/b/.hidden': '1', tool: '2', 'a/locked': '3' })
  expect(outcome.outputs?.filter((file) => file.executable).map((file) => file.path)).toEqual(['tool'])
})

test('patterns take globs, folders and literal names', async () => {
  const site = await startRunner()
  const script = `mkdir -p out/sub; touch a.bin .b.bin c.txt out/sub/d 'e[1](x).csv' '!f'`
  for (const [outputs, paths] of [
    [['*.bin'], ['.b.bin', 'a.bin']],
    [['./out/', 'out'], ['out/sub/d']],
    [
      ['**/d', '{c,z}.txt'],
      ['c.txt', 'out/sub/d'],
    ],
    [
      ['e[1](x).csv', '!f'],
      ['!f', 'e[1](x).csv'],
    ],
    [['.'], ['!f', '.b.bin', 'a.bin', 'c.txt', 'e[1](x).csv', 'out/sub/d']],
    [[], []],
  ]) {
    const outcome = await site.run({ script, outputs })
    expect([outcome.result, Object.keys(site.files(outcome)).sort()]).toEqual(['succeeded', paths])
  }
})

test('outputs that cannot come home fail a task, but never hide an earlier cause', async () => {
  const site = await startRunner()
  const missing = await site.run({ script: 'touch a', outputs: ['a', '*.bin'] })
  expect(missing).toMatchObject({ result: 'failed', reason: expect.stringMatching(/^outputs: "\*\.bin" matches no/) })
  expect(site.files(missing)).toEqual({ a: '' })
  expect(await site.run({ script: 'exit 2', outputs: ['a'] })).toMatchObject({ reason: 'exit code 2' })

  const long = Array(6).fill('x'.repeat(200)).join('/')
  expect((await site.run({ script: `mkdir -p ${long}; touch ${long}/f` })).reason).toMatch(/^outputs: .*longer than/)
})

test.runIf(process.platform === 'linux')('a name that is not UTF-8 is reported, and can be deleted', async () => {
  const site = await startRunner()
  const attempt = site.launch({ script: String.raw`touch "$(printf 'a\377')"; chmod 500 .` })
  expect((await site.ended(attempt)).reason).toMatch(/^outputs: .*not UTF-8/)
  site.runner.send([{ type: 'forget', attempt }])
  await expect.poll(() => readdirSync(site.folder.work)).toEqual([])
})

test('no link leads out of the folder', async () => {
  const site = await startRunner()
  const secret = 'echo s > "$OUT/secret"'
  for (const [script, pattern] of [
    [`${secret}; ln -s "$OUT" out`, 'out/secret'],
    [`${secret}; cd ..; rmdir task; ln -s "$OUT" task`, 'secret'],
  ] as const) {
    expect(await site.run({ script, outputs: [pattern] })).toMatchObject({ result: 'failed', outputs: [] })
  }
  expect(site.files(await site.run({ script: 'ln "$OUT/secret" hard' }))).toEqual({ hard: 's\n' })
  expect(statSync(join(site.scratch, 'secret')).nlink).toBe(1)
})

test('failed and cancelled attempts keep their outputs, with what they saved on SIGTERM', async () => {
  const site = await startRunner()
  expect(site.files(await site.run({ script: 'echo half > f; exit 1' }))).toEqual({ f: 'half\n' })

  const attempt = site.launch({
    script: `trap 'echo saved > checkpoint; exit 0' TERM; sleep 600 & echo > "$OUT/ready"; wait`,
  })
  await expect.poll(() => site.lines('ready')).toHaveLength(1)
  site.runner.send([{ type: 'kill', attempt }])
  const outcome = await site.ended(attempt)
  expect([outcome.result, site.files(outcome)]).toEqual(['cancelled', { checkpoint: 'saved\n' }])
})
