import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { attemptFolder, SOCKET_NAME, workerFolder } from '../../../../node/execution/worker/layout.ts'
import { spawnWorker } from '../../../../node/runners/local/worker-process.ts'
import { SHORT_PEAK } from '../gnu-time.ts'
import { newAttempt, PLAIN_LAUNCH, startRunner, TestRunner } from '../test-runner.ts'

const GATED = 'echo ran >> "$OUT/runs"; until [ -e "$OUT/go" ]; do sleep 0.01; done; echo done > result'

test('a task outlives its node, and runs once however often it is sent', async () => {
  const site = await startRunner()
  const attempt = site.launch({ script: GATED })
  site.launch({ attempt, script: GATED })
  await expect.poll(() => site.events).toContain(`started ${attempt}`)
  const worker = site.worker()

  await site.runner.stop()
  await site.start()
  site.launch({ attempt, script: GATED })
  await expect.poll(() => site.events).toEqual(['up', `started ${attempt}`, `up ${attempt}`, `started ${attempt}`])
  expect(site.worker()).toBe(worker)

  await site.runner.stop()
  writeFileSync(join(site.scratch, 'go'), '')
  await expect.poll(() => site.worker()).toBeUndefined()
  await site.start()
  site.launch({ attempt, script: GATED })
  expect(site.files(await site.ended(attempt))).toEqual({ result: 'done\n' })
  await site.run({ command: ['true'] })
  expect(site.lines('runs')).toEqual(['ran'])
})

test('a new worker drops what never started, and distrusts files that changed', async () => {
  const site = await startRunner()
  const attempt = site.launch({ script: 'echo whole > result' })
  await site.ended(attempt)
  await site.runner.stop()
  await expect.poll(() => site.worker()).toBeUndefined()
  writeFileSync(join(attemptFolder(site.folder, attempt).task, 'result'), '\0\0\0\0\0\0')
  mkdirSync(attemptFolder(site.folder, newAttempt()).task, { recursive: true })

  site.outcomes.clear()
  await site.start()
  expect(site.events).toContain(`up ${attempt}`)
  expect(await site.ended(attempt)).toMatchObject({ result: 'fault', reason: expect.stringContaining('changed') })
  await expect.poll(() => readdirSync(site.folder.work)).toEqual([attempt])
})

test('a kill ends an attempt that is unknown, or has not started', async () => {
  const site = await startRunner()
  const [unknown, attempt] = [newAttempt(), newAttempt()]
  site.runner.send([
    { type: 'kill', attempt: unknown },
    { type: 'run', launch: { ...PLAIN_LAUNCH, attempt, command: ['true'] } },
    { type: 'kill', attempt },
  ])
  expect([await site.ended(unknown), await site.ended(attempt)]).toEqual(Array(2).fill({ result: 'cancelled' }))
})

test('a result waits until the store takes it, and is a fault if its file vanishes', async () => {
  const site = await startRunner()
  let refusals = 0
  site.beforeStore = async () => {
    if (++refusals <= 2) throw new Error('the disk is full')
  }
  expect(site.files(await site.run({ script: 'echo 1 > f' }))).toEqual({ f: '1\n' })

  site.beforeStore = async (file) => rmSync(file)
  const outcome = await site.run({ script: 'echo 1 > f; echo said' })
  expect(outcome).toMatchObject({ result: 'fault', reason: expect.stringContaining('vanished') })
  expect([outcome.outputs, site.text(outcome.stdout)]).toEqual([undefined, 'said\n'])
})

test('results that cannot be stored are warned of, until they are stored', async () => {
  const site = await startRunner()
  site.beforeStore = () => Promise.reject(new Error('the disk is full'))
  const attempts = [site.launch({ script: 'echo 1 > f' }), site.launch({ script: 'echo 2 > f' })]
  await expect.poll(() => site.runner.warnings().join()).toMatch(/2 finished tasks cannot be stored.*disk is full/)
  site.beforeStore = async () => {}
  for (const attempt of attempts) await site.ended(attempt)
  expect(site.runner.warnings()).toEqual([])
})

test('after a reconnect, a result that was being stored is told once, after the new hello', async () => {
  const site = await startRunner()
  const waiting: (() => void)[] = []
  site.beforeStore = () => new Promise((resolve) => waiting.push(resolve))
  const attempt = site.launch({ script: 'touch f' })
  await expect.poll(() => waiting).toHaveLength(1)
  site.runner.reconnect()
  site.launch({ script: 'dropped while down' })
  await expect.poll(() => waiting).toHaveLength(2)
  for (const resume of waiting) resume()
  await site.ended(attempt)
  expect(site.events).toEqual(['up', `started ${attempt}`, 'down', `up ${attempt}`, `ended ${attempt}`])
})

test('of several workers started at once on a folder, one stays', async () => {
  const site = await startRunner()
  site.signalWorker('SIGKILL')
  const rivals = [1, 2, 3].map(() => spawnWorker(site.folder))
  await expect.poll(() => site.events).toEqual(['up', 'down', 'up'])
  const losers = rivals.filter((rival) => rival.pid !== site.worker())
  await expect.poll(() => losers.map((loser) => loser.exitCode)).toEqual(losers.map(() => 0))
  expect(site.events).toEqual(['up', 'down', 'up'])
})

test('the socket is private, and works in a folder deeper than a socket path may be', async () => {
  const site = await startRunner(`a folder/${'deep'.repeat(40)}`)
  const { root } = workerFolder(site.folder)
  expect([statSync(root).mode & 0o777, existsSync(join(root, SOCKET_NAME))]).toEqual([0o700, true])
  expect(await site.run({ command: ['true'] })).toMatchObject({ result: 'succeeded' })
})

test('a worker that cannot start is reported with its log', async () => {
  const site = new TestRunner()
  mkdirSync(site.folder.root)
  writeFileSync(site.folder.work, 'not a folder')
  await expect(site.start()).rejects.toThrow(/the local worker cannot start .*worker\.log/)
})

test("a task's short peak is measured though the node that started its worker holds more", async () => {
  const held = Buffer.alloc(220 * 2 ** 20, 1)
  const site = await startRunner()
  const { usage } = await site.run({ script: SHORT_PEAK })
  expect(usage.peakMemoryMiB).toBeGreaterThan(200)
  expect(usage.peakMemoryMiB).toBeLessThan(held.length / 2 ** 20)
})
