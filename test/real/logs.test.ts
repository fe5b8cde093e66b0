import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { type Job, only, sharedFederation } from '../support/shared-testnet.ts'
import { PEERBATCH } from '../support/testnet.ts'

const federation = sharedFederation({ cpus: [1, 1] })
const home = federation.site(1)
const host = federation.site(2)

function follow(job: Job) {
  const child = spawn(process.execPath, [PEERBATCH, 'logs', job.id, '--follow', '--dir', home.folder.root])
  onTestFinished(() => void child.kill())
  const seen = { stdout: '', stderr: '', code: once(child, 'close').then(([code]) => code) }
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      seen[stream] += text
    })
  }
  return seen
}

test('a long log is kept whole, while it runs and afterwards', async () => {
  const gate = federation.gate()
  const job = await home.submit({ script: `seq 1500000; ${gate.wait}`, placement: only(host) })
  const whole = Array.from({ length: 1_500_000 }, (_, at) => `${at + 1}\n`).join('')
  const isKept = async () => (await job.log()) === whole
  await expect.poll(isKept).toBe(true)
  gate.open()
  await job.ends()
  expect(await isKept()).toBe(true)
})

test('no page splits a character', async () => {
  const gate = federation.gate()
  const script = `printf x; yes 'é€😀é' | head -n 90000; ${gate.wait}`
  const job = await home.submit({ script, placement: only(host) })
  const isWhole = async () => (await job.log()) === `x${'é€😀é\n'.repeat(90_000)}`
  await expect.poll(isWhole).toBe(true)
  gate.open()
  await job.ends()
  expect(await isWhole()).toBe(true)
})

test('logs --follow keeps up with a remote task and outwaits its host, where plain logs fails', async () => {
  const gate = federation.gate()
  const job = await home.submit({ script: `echo first; ${gate.wait}; echo last`, placement: only(host) })
  const seen = follow(job)
  await expect.poll(() => seen.stdout).toBe('first\n')

  await host.stop()
  const notice = 'the log is at site-2, which cannot be reached'
  expect(await home.cli('logs', job.id)).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(notice) })
  await expect.poll(() => seen.stderr).toMatch(/the log is at site-2.*waiting for it/)

  gate.open()
  await host.start()
  expect(await seen.code).toBe(0)
  expect(seen.stdout).toBe('first\nlast\n')
})
