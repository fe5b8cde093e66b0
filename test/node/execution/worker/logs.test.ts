import { createHash } from 'node:crypto'
import { mkdtempSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { TaskLog } from '../../../../node/execution/worker/task-log.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { newAttempt, PLAIN_LAUNCH, scratchFolder, startRunner } from '../../runners/test-runner.ts'

test('logs can be opened by name, and an empty one is left out', async () => {
  const site = await startRunner()
  const outcome = await site.run({ script: 'echo a >&2; echo b > /dev/stderr' })
  expect([outcome.stdout, outcome.stderr]).toEqual([undefined, { content: { base64: btoa('a\nb\n') } }])
})

test('a log can be read while its task runs', async () => {
  const site = await startRunner()
  const attempt = site.launch({ script: 'printf hello; sleep 600' })
  await expect.poll(() => site.runner.readLog(attempt, 'stdout', 1)).toEqual({ offset: 1, base64: btoa('ello') })
  expect(await site.runner.readLog(attempt, 'stderr', 0)).toEqual({ offset: 0, base64: '' })
  expect(await site.runner.readLog(newAttempt(), 'stdout', 0)).toBeUndefined()
})

test('a task that prints without end is stopped at its disk limit, and keeps the start and the end', async () => {
  const site = await startRunner()
  const resources = { ...PLAIN_LAUNCH.resources, diskMiB: 20 }
  const { result, reason, stdout } = await site.run({ script: 'printf start; yes', resources })
  expect([result, reason]).toEqual(['failed', expect.stringMatching(/^(disk|log) limit of 20 MiB reached/)])
  expect(stdout.cut.offset).toBe(LIMITS.logHalfBytes)
  const text = site.text(stdout)
  expect([text.length, text.slice(0, 6)]).toEqual([2 * LIMITS.logHalfBytes, 'starty'])
})

test('many tasks at once each get their own log, whole', async () => {
  const site = await startRunner()
  for (const round of [0, 1]) {
    const attempts = Array.from({ length: 20 }, (_, at) => site.launch({ command: ['echo', `${round}.${at}`] }))
    const outcomes = await Promise.all(attempts.map((attempt) => site.ended(attempt)))
    expect(outcomes.map(({ stdout }) => site.text(stdout))).toEqual(attempts.map((_, at) => `${round}.${at}\n`))
  }
})

test('however it is written, a log reads back the same, in another worker too', async () => {
  const scratch = scratchFolder()
  const chunks = fc.array(fc.uint8Array({ maxLength: 2_000, size: 'max' }), { maxLength: 8 })
  const property = fc.asyncProperty(chunks, async (written) => {
    const path = join(mkdtempSync(join(scratch, 'log-')), 'stdout')
    const log = new TaskLog(path)
    for (const chunk of written) log.append(Buffer.from(chunk))
    const all = Buffer.concat(written)
    const base64 = all.toString('base64')
    const blob = { sha256: createHash('sha256').update(all).digest('hex'), sizeBytes: all.length }
    for (const reader of [log, TaskLog.reopen(path)]) {
      expect(reader.page(0)).toEqual({ offset: 0, base64 })
      const content = all.length > LIMITS.inlineLogBytes ? blob : { base64 }
      expect(await reader.finish()).toEqual(all.length > 0 ? { content } : undefined)
    }
  })
  await fc.assert(property, { seed: 1, numRuns: 40 })
})
