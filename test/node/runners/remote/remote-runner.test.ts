import { rmSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import { globSync } from 'glob'
import { expect, test } from 'vitest'
import { signText } from '../../../../node/net/trust/site-key.ts'
import { leaseText } from '../../../../protocols/remote-worker.ts'
import { keepsTheRunnerContract } from '../contract.ts'
import { newAttempt } from '../test-runner.ts'
import { TestRemoteRunner } from './test-runner.ts'

const startRunner = () => new TestRemoteRunner().start()

keepsTheRunnerContract(startRunner)

test('a worker is not believed about an attempt that is on another', async () => {
  const site = await startRunner()
  const [foreign, own] = [newAttempt(), newAttempt()]
  site.elsewhere.add(foreign)
  site.send([foreign, own].map((attempt) => ({ type: 'kill', attempt })))
  await site.ended(own)
  expect(site.outcomes.has(foreign)).toBe(false)
})

test('a result that its worker loses is a fault, unless the task had failed already', async () => {
  const site = await startRunner()
  site.beforeFetch = async () => {
    for (const file of globSync('**', { cwd: site.workerFolder.blobs, nodir: true, absolute: true })) rmSync(file)
  }
  const lost = await site.run({ script: 'echo 1 > f' })
  expect(lost).toMatchObject({ result: 'fault', reason: expect.stringContaining('its worker lost a result') })
  const failed = await site.run({ script: 'echo 2 > f; exit 3' })
  expect([failed.result, failed.reason, failed.outputs]).toEqual(['failed', 'exit code 3', undefined])
})

test('what a worker says of its attempts waits until its coming up is committed', async () => {
  const site = await startRunner()
  const attempt = site.launch({ command: ['true'] })
  await site.ended(attempt)
  site.elsewhere.add(attempt)
  site.commit = () => delay(300).then(() => site.elsewhere.clear())
  site.events.length = 0
  site.runner.reconnect()
  expect(site.events).toEqual([])
  await expect.poll(() => site.events, { timeout: 20_000 }).toEqual(['down', `up ${attempt}`, `ended ${attempt}`])
})

test("a lease reaches its worker in whole seconds, signed with the site's key", async () => {
  const site = await startRunner()
  site.send([{ type: 'lease', seconds: 9.5 }])
  await expect.poll(() => site.leases, { timeout: 20_000 }).toEqual([[10, signText(site.key, leaseText(site.id, 10))]])
})
