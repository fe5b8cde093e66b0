import { cpSync, existsSync, rmSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { RPC_ERROR } from '../../node/app/client/index.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { identify } from '../../node/execution/processes/process-table.ts'
import { runningWorker } from '../../node/runners/local/worker-process.ts'
import { linesOf, only, sha256, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [1, 2] })
const home = federation.site(1)
const host = federation.site(2)

test('tasks outlive a SIGTERM to both nodes, whether they end meanwhile or afterwards', async () => {
  const runs = federation.scratch('runs')
  const [meanwhile, afterwards] = [federation.gate(), federation.gate()]
  const submit = (wait: string, site: typeof home) =>
    home.submit({ script: `echo start >> ${runs}; ${wait}; echo end | tee out >> ${runs}`, placement: only(site) })
  const jobs = await Promise.all([
    submit(meanwhile.wait, host),
    submit(afterwards.wait, host),
    submit(afterwards.wait, home),
  ])
  await expect.poll(() => linesOf(runs)).toHaveLength(3)

  await Promise.all([home.stop(), host.stop()])
  expect(existsSync(home.folder.endpoint)).toBe(false)
  meanwhile.open()
  await expect.poll(() => linesOf(runs)).toHaveLength(4)
  await Promise.all([home.start(), host.start()])
  afterwards.open()

  for (const job of jobs) {
    await job.ends()
    expect(await job.tasks()).toMatchObject([{ attempts: 1 }])
    expect(await job.outputs()).toMatchObject([{ sha256: sha256('end\n') }])
  }
  expect(linesOf(runs).sort()).toEqual(['end', 'end', 'end', 'start', 'start', 'start'])
  expect(await home.warnings()).toBe('')
})

test("a killed worker's task is ended and run again, at no cost in retries", async () => {
  const pid = federation.scratch('pid')
  const script = `test "$PEERBATCH_ATTEMPT" = 2 && exit; echo $$ > ${pid}; exec sleep 600`
  const job = await home.submit({ script, placement: only(host) })
  await job.reaches({ running: 1 })
  await expect.poll(() => linesOf(pid)).toHaveLength(1)

  process.kill(runningWorker(host.folder)?.pid ?? expect.unreachable(), 'SIGKILL')
  await job.ends()
  expect(await job.tasks()).toMatchObject([{ attempts: 2 }])
  expect(await job.history()).toContain('this costs no retry')
  expect(identify(Number(linesOf(pid)[0]))).toBeUndefined()
})

describe('a restore', () => {
  /** Puts back the database's one file and the stored files, as docs/operations.md says. */
  async function restore(dir: string) {
    await home.stop()
    const { database, blobs } = home.folder
    for (const path of [`${database}-wal`, `${database}-shm`, blobs]) rmSync(path, { recursive: true, force: true })
    for (const part of ['database', 'blobs'] as const) {
      cpSync(siteFolder(dir)[part], home.folder[part], { recursive: true })
    }
    await home.start()
  }

  test('from a backup of a running node keeps its results, and holds a job that must not run twice', async () => {
    const ended = await home.run({ script: 'echo kept > out', placement: only(host) })
    const gate = federation.gate()
    const spec = { script: gate.wait, array: '1-3%1', placement: only(host) }
    const [rerun, wait] = await Promise.all([home.submit(spec), home.submit({ ...spec, whenUnreachable: 'wait' })])
    for (const job of [rerun, wait]) await job.reaches({ running: 1 })

    const backup = federation.scratch('backup')
    expect(await home.cli('backup', '--to', backup)).toMatchObject({ code: 0 })
    expect(await home.cli('backup', '--to', backup)).toMatchObject({ code: 2 })
    await ended.delete()
    await restore(backup)

    expect(await home.warnings()).toContain('restored from a backup')
    await home.client.download((await ended.outputs())[0]?.sha256 ?? '', federation.scratch('out'))
    gate.open()
    await rerun.ends()
    await wait.reaches({ succeeded: 1, pending: 2 })
    expect((await wait.status()).reason).toContain('peerbatch retry')
    await home.client.call('job.retry', { jobId: wait.id })
    await wait.ends()
  })

  test("from a plain old copy is noticed from a peer's numbers", async () => {
    const before = await home.run({ script: 'echo before', placement: only(host) })
    await home.stop()
    const copy = federation.scratch('copy')
    for (const part of ['database', 'blobs'] as const) {
      cpSync(home.folder[part], siteFolder(copy)[part], { recursive: true })
    }
    await home.start()
    const after = await home.run({ command: ['true'], placement: only(host) })
    expect(await home.warnings()).toBe('')

    await restore(copy)
    await expect.poll(() => home.warnings()).toMatch(/restored from a backup: site-2 has had placements/)
    expect(await before.log()).toBe('before\n')
    await expect(after.status()).rejects.toMatchObject({ code: RPC_ERROR.notFound })
    await home.run({ command: ['true'], placement: only(host) })
  })
})
