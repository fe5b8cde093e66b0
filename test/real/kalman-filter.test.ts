import { execFile } from 'node:child_process'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { parseDocument } from 'yaml'
import { startTestnet } from '../support/testnet.ts'

const EXAMPLE = resolve('examples/kalman-filter')
const PATIENT = { interval: 200 }

/** Loaded into each task. It holds the stages that have a `.gate` file, and marks their arrival and their end. */
const gateIn = (dir: string) => `
  const fs = require('node:fs')
  const stage = ${JSON.stringify(dir)} + '/' + process.env.PEERBATCH_STEP + process.env.PEERBATCH_ROUND
  if (fs.existsSync(stage + '.gate')) {
    fs.writeFileSync(stage + '.reached', '')
    while (!fs.existsSync(stage + '.open')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100)
    process.on('exit', () => fs.writeFileSync(stage + '.ended', ''))
  }`

test('the filter converges as a serial run does, though its home is killed between stages and an instance is lost', async () => {
  const testnet = await startTestnet({ cpus: [1], cloud: true })
  onTestFinished(() => testnet.down())
  const { dir, cloud } = testnet
  const { client, dir: siteDir } = testnet.sites[0] ?? expect.unreachable()
  const config = parseDocument(readFileSync(join(siteDir, 'site.yaml'), 'utf8'))
  config.setIn(['cloud', 'spot'], true)
  config.setIn(['cloud', 'maxInstances'], 2)
  writeFileSync(join(siteDir, 'site.yaml'), config.toString())
  await testnet.stop(0)
  await testnet.start(0)
  const touch = (name: string) => writeFileSync(join(dir, name), '')
  const appears = (name: string) => expect.poll(() => existsSync(join(dir, name)), PATIENT).toBe(true)
  const serial = promisify(execFile)('sh', [join(EXAMPLE, 'serial.sh'), join(dir, 'serial')])
  writeFileSync(join(dir, 'gate.cjs'), gateIn(dir))
  for (const stage of ['analyse2', 'forecast4']) touch(`${stage}.gate`)

  // Tasks of two CPUs fit only instances.
  const flags = ['--cpus', '2', '--time', '10m', '--budget', '20', '--env', `NODE_OPTIONS=--require=${dir}/gate.cjs`]
  const jobId = (await testnet.cli(0, ['submit', ...flags, join(EXAMPLE, 'job.yaml')])).stdout.trim()
  await appears('analyse2.reached')
  await testnet.kill(0)
  touch('analyse2.open')
  await appears('analyse2.ended')
  await testnet.start(0)

  await appears('forecast4.reached')
  for (const { id, state } of (await cloud.state()).instances) {
    if (state === 'running') await cloud.interrupt(id, 0).catch(() => {})
  }
  const rerun = async () => (await client.call('job.explain', { jobId })).events.some(({ type }) => type === 'fault')
  await expect.poll(rerun, PATIENT).toBe(true)
  touch('forecast4.open')

  expect(await testnet.cli(0, ['wait', jobId])).toMatchObject({ code: 0 })
  expect(await testnet.cli(0, ['fetch', jobId, '--step', 'analyse', '--to', 'results'])).toMatchObject({ code: 0 })
  const estimates = readFileSync(join(dir, 'results/analyse/0/estimate.csv'), 'utf8')
  expect(estimates).toBe((await serial).stdout)
  const member = (run: string) => readFileSync(join(dir, run, 'analyse/0/member-12.json'), 'utf8')
  expect(member('results')).toBe(member('serial'))
  const [round, birth, , death] = `${estimates.trim().split('\n').at(-1)}`.split(',').map(Number)
  expect([round, birth, death]).toEqual([8, expect.closeTo(1.1, 1), expect.closeTo(0.7, 1)])

  const { tasks } = await client.call('job.tasks', { jobId, step: 'analyse' })
  expect(tasks.map(({ attempts }) => attempts)).toEqual(Array(8).fill(1))
  expect((await client.call('job.get', { jobId })).costUsd).toBeGreaterThan(0)
})
