import { execFileSync } from 'node:child_process'
import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { keepCopies } from '../../../../node/execution/task-files/output-keeper.ts'
import { withOutputs } from '../../../../node/execution/task-files/outputs.ts'
import { launch } from '../../../support/processes.ts'
import { scratchFolder } from '../../runners/test-runner.ts'

function setUp(script = ':') {
  const dir = scratchFolder()
  const [from, outside] = [join(dir, 'task'), join(dir, 'outside')]
  for (const folder of [from, outside]) mkdirSync(folder)
  writeFileSync(join(outside, 'file'), 'secret')
  execFileSync('sh', ['-ec', script], { cwd: from })
  let exports = 0
  async function exported({ isOwn = () => true, ...options } = {}) {
    const to = join(dir, `copy-${exports++}`)
    mkdirSync(to)
    const order = { from, patterns: undefined, staged: new Map(), keeper: keepCopies(to, isOwn), ...options }
    const { reason: problem, outputs } = await withOutputs({ result: 'succeeded' }, order)
    const paths = readdirSync(to, { recursive: true }).filter((path) => statSync(join(to, path)).isFile())
    return {
      to,
      problem,
      outputs,
      files: Object.fromEntries(paths.map((path) => [path, readFileSync(join(to, path), 'utf8')])),
    }
  }
  return { dir, from, outside, exported }
}

describe.runIf(process.platform === 'linux')("an isolated task's outputs", () => {
  test('are its regular files, however it locked them, without their special bits', async () => {
    const { exported } = setUp(`mkdir a; printf 1 > a/é; printf 2 > run; chmod 6755 run; chmod 0 a/é a
      mkfifo pipe; ln -s ../outside folder; ln -s ../outside/file link`)
    const { to, files, problem, outputs } = await exported()
    expect({ files, problem }).toEqual({
      files: { 'a/é': '1', run: '2' },
      problem: expect.stringContaining('points to ../outside'),
    })
    expect(statSync(join(to, 'run')).mode & 0o7000).toBe(0)
    expect(outputs.map(({ mode }) => mode).sort()).toEqual([0, 0o755])
    expect((await exported({ patterns: ['a'] })).files).toEqual({ 'a/é': '1' })
  })

  test("leave out a file that is not the task's own, and a task folder that is a link", async () => {
    const { dir, outside, exported } = setUp('ln ../outside/file linked')
    expect((await exported({ isOwn: ({ nlink }) => nlink === 1 })).files).toEqual({})
    symlinkSync(outside, join(dir, 'link'))
    expect((await exported({ from: join(dir, 'link') })).files).toEqual({})
  })

  test('cannot outgrow the disk limit by being linked many times, or be nested without end', async () => {
    const linked = setUp('head -c 1000 /dev/zero > a; ln a b; ln a c')
    expect((await linked.exported({ maxBytes: 2_048 })).problem).toBe(
      'outputs: they come to more than the disk limit of 2 KiB',
    )
    expect((await setUp(`mkdir -p ${'d/'.repeat(1001)}`).exported({ patterns: [] })).problem).toContain(
      'nested more than 1000 deep',
    )
  })

  test('hold nothing from outside, while folders and files are being swapped for links', async () => {
    const { from, exported } = setUp(`mkdir folder; printf own > folder/file; printf own > file
      ln -s ../outside folder.link; ln -s ../outside/file file.link`)
    const swapping = `process.chdir(process.argv[1]); console.log('swapping')
      for (;;) for (const name of ['folder', 'file']) for (const [a, b] of [['', '.t'], ['.link', ''], ['.t', '.link']])
        fs.renameSync(name + a, name + b)`
    const accomplice = launch([process.execPath, '-e', swapping, from])
    onTestFinished(() => accomplice.end('SIGKILL'))
    await accomplice.says('swapping')
    const contents = new Set()
    for (let round = 0; round < 60; round++)
      for (const text of Object.values((await exported()).files)) contents.add(text)
    expect([...contents]).toEqual(['own'])
  })
})
