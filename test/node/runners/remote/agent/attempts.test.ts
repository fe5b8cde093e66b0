import '../../../../../node/base/polyfill.ts'
import { mkdtempSync, readFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pino } from 'pino'
import { expect, onTestFinished, test } from 'vitest'
import { siteFolder } from '../../../../../node/base/site-folder.ts'
import { removeTree } from '../../../../../node/execution/task-files/remove-tree.ts'
import { Attempts } from '../../../../../node/runners/remote/agent/attempts.ts'
import { FileCache } from '../../../../../node/runners/remote/agent/file-cache.ts'
import { PLAIN_LAUNCH } from '../../test-runner.ts'

test('whatever happens while inputs are on their way, an attempt starts at most once', async () => {
  const folder = siteFolder(mkdtempSync(join(tmpdir(), 'peerbatch-')))
  const runs = join(folder.root, 'runs')
  const inputs = Promise.withResolvers()
  const told = []
  const attempts = new Attempts({
    folder,
    cache: await FileCache.open(folder),
    log: pino({ level: 'silent' }),
    fetch: () => inputs.promise,
    send: (message) => told.push(message),
    onDown() {},
  })
  onTestFinished(() => attempts.stop().then(() => removeTree(folder.root)))
  await attempts.start()
  const run = (attempt) =>
    attempts.handle({
      type: 'run',
      launch: { ...PLAIN_LAUNCH, attempt, script: `echo ${attempt} >> ${runs}` },
    })

  for (const attempt of ['dropped', 'resent']) run(attempt)
  attempts.dropStaging()
  expect(attempts.held).toEqual([])
  for (const attempt of ['killed', 'forgotten', 'resent', 'resent']) run(attempt)
  attempts.handle({ type: 'kill', attempt: 'killed' })
  attempts.handle({ type: 'forget', attempt: 'forgotten' })
  run('killed')
  inputs.resolve()

  await expect.poll(() => told).toHaveLength(3)
  expect(told).toMatchObject([
    { attempt: 'killed', outcome: { result: 'cancelled' } },
    { attempt: 'resent', type: 'started' },
    { attempt: 'resent', outcome: { result: 'succeeded' } },
  ])
  expect(attempts.held).toEqual(['resent'])
  expect(readFileSync(runs, 'utf8')).toBe('resent\n')
})
