import { existsSync, readdirSync } from 'node:fs'
import { homedir, userInfo } from 'node:os'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startRunner } from '../../runners/test-runner.ts'

test('a command gets its arguments as they are, a clean environment and no input', async () => {
  const site = await startRunner()
  const words = ['$HOME', '*', 'a b', '', '--locks=1', '\u2028é']
  expect(site.text((await site.run({ command: ['printf', '%s|', ...words] })).stdout)).toBe(`${words.join('|')}|`)
  expect(await site.run({ command: ['cat'] })).toMatchObject({ result: 'succeeded', exitCode: 0, outputs: [] })

  const environment = async (launch: object) => {
    const { stdout } = await site.run({ command: ['env'], ...launch })
    return Object.fromEntries(
      site
        .text(stdout)
        .trim()
        .split('\n')
        .map((line) => line.split('=')),
    )
  }
  expect(await environment({ env: { CUDA_VISIBLE_DEVICES: '0' } })).toEqual({
    PATH: process.env.PATH,
    HOME: expect.stringContaining(site.folder.work),
    TMPDIR: expect.stringMatching(/^\/tmp\/pb-\w+\/tmp$/),
    USER: userInfo().username,
    CUDA_VISIBLE_DEVICES: '',
    OUT: site.scratch,
  })
  const own = { PATH: '/usr/bin', HOME: '/h', TMPDIR: '/t' }
  expect(await environment({ env: own, gpuDevices: ['1', '3'] })).toMatchObject({ ...own, CUDA_VISIBLE_DEVICES: '1,3' })
  expect(await environment({ workdir: site.scratch })).toMatchObject({ HOME: homedir() })
})

test('a script runs under its #! line or else sh, however it was saved', async () => {
  const site = await startRunner()
  for (const script of [
    'echo hi',
    '\uFEFF#!/bin/sh -e\r\nif true; then\r\necho hi\r\nfi\r\n',
    `#! ${process.execPath}\nconsole.log('hi')`,
    '#!/usr/bin/env bash\n[[ 1 ]] && echo hi',
  ]) {
    const outcome = await site.run({ script })
    expect([site.text(outcome.stdout), outcome.outputs]).toEqual(['hi\n', []])
  }
})

test('a failure tells an exit code from a signal and a time limit', async () => {
  const site = await startRunner()
  expect(await site.run({ script: 'exit 3' })).toMatchObject({ result: 'failed', reason: 'exit code 3', exitCode: 3 })
  expect(await site.run({ script: 'kill -9 $$' })).toMatchObject({ result: 'failed', reason: 'signal SIGKILL' })
  expect(await site.run({ command: ['sleep', '600'], timeSeconds: 0.1 })).toMatchObject({
    result: 'failed',
    reason: 'time limit of 0.1s reached',
  })
  expect(await site.run({ command: ['sleep', '0.05'], timeSeconds: 60 * 86_400 })).toMatchObject({
    result: 'succeeded',
  })
})

test('a program that cannot start fails the task, and the reason gives the fix', async () => {
  const site = await startRunner()
  const inputs = [
    site.input('plain', 'echo'),
    site.input('tool', 'echo', true),
    site.input('dos', '#!/bin/sh\r\necho', true),
    site.input('odd', '#!/no/such/python\n', true),
  ]
  for (const [launch, exitCode, reason] of [
    [{ command: ['no-such-program'] }, 127, /^cannot start no-such-program: .*--software/],
    [{ command: ['tool'] }, 127, /^cannot start tool: .*write \.\/tool/],
    [{ command: ['echo hi'] }, 127, /no shell/],
    [{ command: ['./missing'] }, 127, /add it to inputs/],
    [{ command: ['./plain'] }, 126, /^cannot start \.\/plain: .*chmod \+x/],
    [{ command: ['./dos'] }, 127, /Windows line endings/],
    [{ command: ['./odd'] }, 127, /interpreter \/no\/such\/python/],
    [{ script: '#!/no/such/perl\n' }, 127, /^cannot start \/no\/such\/perl/],
    [{ command: ['true', 'x'.repeat(3_000_000)] }, 126, /too long/],
    [{ command: ['true'], workdir: '/no/such/folder' }, 126, /workdir \/no\/such\/folder/],
  ] as [object, number, RegExp][]) {
    expect(await site.run({ inputs, ...launch })).toEqual({
      result: 'failed',
      exitCode,
      reason: expect.stringMatching(reason),
    })
  }
})

test('inputs are private copies with their run bits, and a missing one is the fault of the site', async () => {
  const site = await startRunner()
  const data = site.input('deep/er/data', 'abc')
  const inputs = [data, site.input('run', 'cat deep/er/data; echo x > deep/er/data; ls -d empty', true)]
  const outcome = await site.run({ command: ['./run'], inputs: [...inputs, site.input('empty/', '')] })
  expect(site.text(outcome.stdout)).toBe('abcempty\n')
  expect(String(site.blob(data.sha256))).toBe('abc')

  expect(await site.run({ command: ['true'], inputs: [{ ...data, sha256: '0'.repeat(64) }] })).toEqual({
    result: 'fault',
    reason: expect.stringContaining('cannot stage an input: deep/er/data'),
  })
})

test('a task with a workdir runs in place, and forgetting it leaves that folder alone', async () => {
  const site = await startRunner()
  const attempt = site.launch({ script: 'echo made > here', workdir: site.scratch })
  expect(await site.ended(attempt)).toEqual({
    result: 'succeeded',
    exitCode: 0,
    ranMs: expect.any(Number),
    usage: expect.any(Object),
  })
  site.runner.send([{ type: 'forget', attempt }])
  await expect.poll(() => readdirSync(site.folder.work)).toEqual([])
  expect(existsSync(join(site.scratch, 'here'))).toBe(true)
})
