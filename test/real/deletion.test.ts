/** After `delete`, nothing of a job can be read at its home, its hosts or their workers. */
import { spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { freePort } from '../../node/app/setup/free-port.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { newLab, released } from '../support/lab.ts'
import { launch } from '../support/processes.ts'
import { PEERBATCH } from '../support/testnet.ts'

const filesWith = (secret, dir) => String(spawnSync('grep', ['-rlaF', '-D', 'skip', secret, dir]).stdout)

/** The secret is in an input, a variable, an output and a log. */
async function runSecret(lab, home, flags) {
  const secret = randomUUID()
  const cwd = lab.folder(`echo input ${secret} > in`)
  const script = 'cat in; echo "$TOKEN" > out'
  const jobId = await home.submit(`${flags} --inputs in --env TOKEN=${secret} --wait`, script, cwd)
  return { jobId, secret }
}

test('a deleted job leaves nothing at its home or its hosts, one that was away included', async () => {
  const lab = newLab()
  const [home, host, away] = [await lab.add('home'), await lab.add('host'), await lab.add('away')]
  const kept = await runSecret(lab, home, '--site host')
  for (const site of [home, host]) {
    const { jobId, secret } = await runSecret(lab, home, `--site ${site.name} --array 1-200`)
    expect(filesWith(secret, site.dir)).not.toBe('')
    expect(await home.cli(['delete', jobId])).toMatchObject({ code: 0 })
    for (const { dir } of [home, host]) await expect.poll(() => filesWith(secret, dir)).toBe('')
  }
  expect(filesWith(kept.secret, host.folder.blobs)).not.toBe('')
  expect(await home.cli(['delete', kept.jobId])).toMatchObject({ code: 0, stderr: '' })

  const { jobId, secret } = await runSecret(lab, home, '--site away')
  await away.node.end('SIGKILL')
  expect((await home.cli(['delete', jobId])).stderr).toContain('not yet confirmed by away')
  await home.node.end('SIGKILL')
  await Promise.all([home.start(), away.start()])
  for (const { dir } of [home, away]) await expect.poll(() => filesWith(secret, dir)).toBe('')
})

test("nor at a host's remote worker", async () => {
  const lab = newLab()
  const home = await lab.add('home')
  const port = await freePort('127.0.0.1', { owner: lab.dir })
  const host = await lab.add('host', { settings: `workers: { listen: "127.0.0.1:${port}" }\n` })
  const dir = join(lab.dir, 'spare')
  const { token } = await host.call('worker.token')
  const worker = launch([process.execPath, PEERBATCH, 'worker', '--join', token, '--dir', dir, '--label', 'room=b'])
  onTestFinished(() => worker.end().then(() => endLocalWorker(siteFolder(dir))))
  await worker.says('working for the node')
  const { jobId, secret } = await runSecret(lab, home, '--require room=b')
  expect(filesWith(secret, dir)).not.toBe('')
  await home.cli(['delete', jobId])
  await expect.poll(() => filesWith(secret, dir)).toBe('')
})

test('nor at a host of the last release, once that has upgraded', async () => {
  const lab = newLab()
  const [home, host] = [await lab.add('home'), await lab.add('host', { program: released() })]
  const { jobId, secret } = await runSecret(lab, home, '--site host --array 1-20')
  expect((await home.cli(['delete', jobId])).stderr).toContain('not yet confirmed by host')
  await host.node.end()
  host.program = PEERBATCH
  await host.start()
  await expect.poll(() => filesWith(secret, host.dir)).toBe('')
})
