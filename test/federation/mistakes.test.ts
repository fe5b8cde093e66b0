import { writeFileSync } from 'node:fs'
import { afterEach, expect, test } from 'vitest'
import { RPC_ERROR } from '../../node/app/client/index.ts'
import { sha256, sharedFederation } from '../support/shared-testnet.ts'
import type { Ran } from '../support/testnet.ts'

const federation = sharedFederation({ cpus: [1] })
const site = federation.site(1)

afterEach(async () => void (await site.run({ command: ['true'] })))

function expectRefusal({ code, stderr }: Ran, status: number, message: RegExp) {
  expect(stderr).toMatch(message)
  expect(stderr).not.toMatch(/^\s+at /m)
  expect(code).toBe(status)
}

test('a malformed job file', async () => {
  const file = federation.scratch('job.yaml')
  writeFileSync(file, 'command: [echo]\nresources:\n  memory: lots\n')
  expectRefusal(await site.cli('submit', file), 2, /job\.yaml:3.*resources\.memory.*512M/)
})

test('a missing input', async () => {
  expectRefusal(await site.cli('submit', '--inputs', 'absent.csv', '--', 'true'), 2, /absent\.csv/)
  await expect(site.submit({ command: ['true'], inputs: [{ path: 'a', sha256: sha256('a') }] })).rejects.toMatchObject({
    code: RPC_ERROR.invalidParams,
    message: expect.stringContaining('has not been uploaded'),
  })
})

test('an unknown program', async () => {
  expectRefusal(await site.cli('submit', '--wait', '--', 'no-such-program'), 1, /cannot start.*no-such-program/)
})

test('a job that fits no site', async () => {
  const why = /no known site can run it: site-1 has no machine with 64 CPUs/
  const submitted = await site.cli('submit', '--cpus', '64', '--', 'true')
  expectRefusal(submitted, 0, why)
  expectRefusal(await site.cli('wait', submitted.stdout.trim(), '--timeout', '0.1s'), 1, why)
})

test('an unknown job', async () => {
  expectRefusal(await site.cli('status', 'nosuchjob'), 2, /site-1 has no job nosuchjob/)
})

test('an unknown site', async () => {
  expectRefusal(await site.cli('revoke', 'nosuchsite'), 2, /no site named nosuchsite/)
})

test('a hangup of a node that has no terminal, as under nohup', async () => {
  process.kill(site.pid, 'SIGHUP')
  expect(await site.cli('jobs')).toMatchObject({ code: 0 })
})

test('a wrong token', async () => {
  expectRefusal(await site.cli('jobs', '--url', site.url, '--token', 'wrong'), 3, /token/)
})

test('a second node on the folder', async () => {
  expectRefusal(await site.cli('start'), 1, new RegExp(`already running .*process ${site.pid}`))
  expect(await site.cli('jobs')).toMatchObject({ code: 0 })
})

test('a stopped node', async () => {
  await site.stop()
  expectRefusal(await site.cli('jobs'), 3, /is not running: start it with/)
  await site.start()
})
