import { rmSync } from 'node:fs'
import { globSync } from 'glob'
import { expect, test } from 'vitest'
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
