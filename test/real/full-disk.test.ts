/** The site's disk is a small tmpfs in a mount namespace of its own, which ends with the test's processes. */
import { type ChildProcess, execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Client, RPC_ERROR } from '../../node/app/client/index.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { linesOf, only, sha256, sharedFederation } from '../support/shared-testnet.ts'
import { PEERBATCH } from '../support/testnet.ts'

const federation = sharedFederation({ cpus: [2] })
const host = federation.site(1)

async function siteOnSmallDisk() {
  const disk = federation.scratch('disk')
  mkdirSync(disk)
  const mount = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo mounted && exec cat'
  const holder = spawn('unshare', ['--map-root-user', '--mount', 'sh', '-c', mount, disk])
  const [said] = await Promise.race([once(holder.stdout, 'data'), once(holder.stderr, 'data')])
  expect(String(said)).toBe('mounted\n')

  const seenFromHere = `/proc/${holder.pid}/root${disk}`
  const folder = siteFolder(join(seenFromHere, 'site'))
  const filler = join(seenFromHere, 'filler')
  const inside = [`--target=${holder.pid}`, '--user', '--mount', '--preserve-credentials']
  const peerbatch = [...inside, process.execPath, PEERBATCH, '--dir', join(disk, 'site')]
  const { invite } = await host.client.call('member.invite', { name: 'small' })
  const init = ['init', '--name', 'small', '--join', invite, '--listen', '127.0.0.1:0', '--rpc', '127.0.0.1:0']
  execFileSync('nsenter', [...peerbatch, ...init], { stdio: 'pipe' })

  let node: ChildProcess | undefined
  const stop = async (signal: NodeJS.Signals) => {
    if (node?.kill(signal)) await once(node, 'exit')
  }
  onTestFinished(async () => {
    await stop('SIGKILL')
    await endLocalWorker(folder)
    holder.kill()
  })
  return {
    stop,
    async start() {
      let log = ''
      node = spawn('nsenter', [...peerbatch, 'start'], { stdio: ['ignore', 'ignore', 'pipe'] })
      node.stderr?.on('data', (bytes) => {
        log += bytes
      })
      await expect.poll(() => log).toContain('the node is ready')
      return Client.fromFolder(folder.root)
    },
    fill() {
      expect(() => appendFileSync(filler, Buffer.alloc(64 * 2 ** 20))).toThrow(/ENOSPC/)
    },
    free: () => rmSync(filler),
    hasBallast: () => existsSync(`${folder.database}-ballast`),
  }
}

test('a full disk refuses new work, loses nothing, lets jobs be deleted, and recovers with space', async () => {
  const site = await siteOnSmallDisk()
  const client = await site.start()
  await expect.poll(site.hasBallast).toBe(true)
  const submit = async (script: string, more = {}) =>
    (await client.call('job.submit', { spec: { script, ...more } })).jobId
  const status = (jobId: string) => client.call('job.get', { jobId })
  const succeeds = async (jobId: string) =>
    expect(await client.call('job.wait', { jobId })).toMatchObject({ state: 'succeeded' })

  const [kept, spare, otherSpare] = [await submit('echo kept'), await submit('true'), await submit('true')] as const
  for (const jobId of [kept, spare, otherSpare]) await succeeds(jobId)
  const runs = federation.scratch('runs')
  const gate = federation.gate()
  const script = `echo "$PEERBATCH_TASK_INDEX" >> ${runs}; ${gate.wait}`
  const withOutput = await submit(`${script}; echo result > out`, { placement: only(host) })
  await expect.poll(() => linesOf(runs)).toHaveLength(1)
  const bag = await submit(script, { array: '1-300', placement: only(host) })
  await expect.poll(() => linesOf(runs)).toHaveLength(2)

  site.fill()
  const full = { code: RPC_ERROR.storageFull, message: expect.stringMatching(/disk .* full.*peerbatch delete/) }
  const input = federation.scratch('input')
  writeFileSync(input, 'an input')
  await expect(submit('true')).rejects.toMatchObject(full)
  await expect(client.upload(input)).rejects.toMatchObject(full)
  expect((await client.call('site.status', {})).warnings.join()).toContain('new jobs are refused')

  // Whatever filled the disk goes on, and takes all the room that the node makes for itself.
  gate.open()
  await expect
    .poll(async () => {
      site.fill()
      return (await status(withOutput)).reason
    })
    .toMatch(/outputs are waiting at site-1/)
  await client.call('job.delete', { jobId: spare })

  for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
    await site.stop(signal)
    site.fill()
    await site.start()
  }
  site.fill()
  await client.call('job.delete', { jobId: otherSpare })

  site.free()
  await succeeds(withOutput)
  await succeeds(bag)
  expect(linesOf(runs).length).toBe(301)
  expect(await client.call('job.outputs', { jobId: withOutput })).toMatchObject({
    tasks: [{ files: [{ sha256: sha256('result\n') }] }],
  })
  expect(await client.call('task.logs', { jobId: kept })).toMatchObject({ text: 'kept\n' })
  await succeeds(await submit('true', { placement: { sites: ['small'] } }))
  expect((await client.call('job.list', {})).jobs).toHaveLength(4)
})
