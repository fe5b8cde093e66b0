/** The launcher of a kept sandbox, under each shell that a machine or an image may have as its /bin/sh. */

import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { canLaunch, LAUNCHER_COMMAND, ordersFor } from '../../node/execution/isolation/launcher.ts'

const PIECES = [
  '\n',
  ' ',
  '\t',
  '\\',
  '"',
  "'",
  '$(exit 9)',
  '`exit 9`',
  '$x',
  '*',
  '=',
  '+',
  '-',
  'r',
  'é',
  'ā',
  '\x01',
  '\x7f',
  '\r',
]
const text = fc.array(fc.constantFrom(...PIECES), { maxLength: 6 }).map((pieces) => pieces.join(''))
const task = fc.record({
  words: fc.array(text, { maxLength: 3 }),
  env: fc.dictionary(fc.constantFrom('A', 'b_1', '_CONDA', 'PATH', 'HOME', 'LANG', 'x'), text),
})
/** It prints its own arguments and variables. */
const CAT = ['/usr/bin/cat', '/proc/self/cmdline', '/proc/self/environ', '--']

test.each(['dash', 'bash', 'busybox'])('under %s, each task gets exactly its own words and variables', (shell) => {
  const tasks = fc.sample(task, { numRuns: 60, seed: 20 }).map(({ words, env }) => ({
    command: [...CAT, ...words.map((word) => `/${word}x`), ...words.map((word) => `/x${word}`)],
    env,
  }))
  const end = { command: ['/usr/bin/printf', 'END'], env: {} }
  const orders = tasks.flatMap((each) => [each, end]).map((each, at, all) => ordersFor(each, all[at - 1]))
  const system = ['/usr', '/lib', '/lib64'].filter(existsSync).flatMap((path) => ['--ro-bind', path, path])
  const sandbox = [
    'bwrap',
    '--unshare-pid',
    '--unshare-ipc',
    '--as-pid-1',
    ...system,
    '--proc',
    '/proc',
    '--dev',
    '/dev',
  ]
  const launcher = [
    '--dir',
    '/peerbatch/task',
    '--ro-bind',
    `/bin/${shell}`,
    LAUNCHER_COMMAND[0],
    '/usr/bin/env',
    '-i',
    ...LAUNCHER_COMMAND,
  ]
  const { stdout } = spawnSync(
    'sh',
    ['-c', '"$@" 4<&0 < /dev/null 2> /dev/null | cat', 'sh', ...sandbox, ...launcher],
    {
      input: orders.join(''),
      encoding: 'utf8',
    },
  )
  const expected = tasks.map(({ command, env }) => [
    command,
    Object.entries(env)
      .map((pair) => pair.join('='))
      .sort(),
  ])
  const found = stdout
    .split('END')
    .slice(0, -1)
    .map((printed, at) => {
      const words = printed.split('\0').slice(0, -1)
      return [words.splice(0, tasks[at].command.length), words.sort()]
    })
  expect(found).toEqual(expected)
})

test('what a shell would change or act on is left to a sandbox of its own', () => {
  const names = ['IFS', 'RANDOM', 'BASH_ENV', 'PWD', 'a.b', 'a[$(x)]', 'peerbatch_word', 'LD_PRELOAD']
  expect(names.filter((name) => canLaunch({ command: ['true'], env: { [name]: '' } }))).toEqual(['LD_PRELOAD'])
  expect(
    [['-a'], ['x'.repeat(1e5)], Array(1000).fill('x')].filter((command) => canLaunch({ command, env: {} })),
  ).toEqual([])
})
