import { mkdtempSync, readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { BoundedLog } from '../../../node/worker/bounded-log.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { newAttempt, scratchFolder, startRunner } from '../runners/test-runner.ts'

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

test('a long log keeps its start and its end', async () => {
  const site = await startRunner()
  const half = LIMITS.logHalfBytes
  const { stdout } = await site.run({ script: `printf start; head -c ${10 * half} /dev/zero; printf end` })
  expect(stdout?.cut).toEqual({ offset: half, bytes: 8 * half + 8 })
  const text = site.text(stdout)
  expect([text.length, text.slice(0, 5), text.slice(-3)]).toEqual([2 * half, 'start', 'end'])
})

test('many tasks at once each get their own log, whole', async () => {
  const site = await startRunner()
  for (const round of [0, 1]) {
    const attempts = Array.from({ length: 20 }, (_, at) => site.launch({ command: ['echo', `${round}.${at}`] }))
    const outcomes = await Promise.all(attempts.map((attempt) => site.ended(attempt)))
    expect(outcomes.map(({ stdout }) => site.text(stdout))).toEqual(attempts.map((_, at) => `${round}.${at}\n`))
  }
})

test('however it is written, a log stays bounded and reads back the same, in another worker too', () => {
  const scratch = scratchFolder()
  const chunks = fc.array(fc.uint8Array({ maxLength: 40 }), { maxLength: 8 })
  const property = fc.property(fc.integer({ min: 4, max: 24 }), chunks, (half, written) => {
    const dir = mkdtempSync(join(scratch, 'log-'))
    const log = new BoundedLog(join(dir, 'stdout'), half)
    for (const chunk of written) log.append(Buffer.from(chunk))
    const all = Buffer.concat(written)
    const kept = all.filter((_, at) => at < half || at >= all.length - half)
    expect(readdirSync(dir).reduce((sum, name) => sum + statSync(join(dir, name)).size, 0)).toBeLessThanOrEqual(
      3 * half,
    )

    for (const reader of [log, BoundedLog.reopen(join(dir, 'stdout'), half)]) {
      const pages = []
      for (let page = reader.page(0); page.base64 !== ''; ) {
        const bytes = Buffer.from(page.base64, 'base64')
        expect(bytes).toEqual(all.subarray(page.offset, page.offset + bytes.length))
        pages.push(bytes)
        page = reader.page(page.offset + bytes.length)
      }
      expect(Buffer.concat(pages)).toEqual(kept)
      const cut = all.length > kept.length ? { offset: half, bytes: all.length - kept.length } : undefined
      const content = { base64: Buffer.from(kept).toString('base64') }
      expect(reader.finish()).toEqual(all.length > 0 ? { content, cut } : undefined)
    }
  })
  fc.assert(property, { seed: 1 })
})
