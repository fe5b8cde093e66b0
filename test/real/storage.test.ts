import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { beforeAll, describe, expect, test } from 'vitest'
import { RPC_ERROR } from '../../node/app/client/index.ts'
import { Sql } from '../../node/store/sql.ts'
import { only, sha256, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [1, 1] })
const home = federation.site(1)
const host = federation.site(2)

const KiB = 1024
const full = { code: RPC_ERROR.storageFull, message: expect.stringMatching(/quota of 1 MiB.*peerbatch delete/) }

describe('a quota', () => {
  beforeAll(async () => {
    await host.reconfigure({ storage: { quota: '1M' } })
    await home.meet(host)
  })

  test("makes guests' cached inputs give way", async () => {
    const first = await home.upload('in', 'a'.repeat(700 * KiB))
    const second = await home.upload('in', 'b'.repeat(700 * KiB))
    await home.run({ command: ['true'], inputs: [first], placement: only(host) })
    expect(host.has(first.sha256)).toBe(true)
    await home.run({ command: ['true'], inputs: [second], placement: only(host) })
    expect([host.has(first.sha256), host.has(second.sha256)]).toEqual([false, true])
  })

  test('never drops a result, but refuses files and jobs until one is deleted', async () => {
    const job = await host.run({ script: 'head -c 2000000 /dev/zero > out', placement: only(host) })
    expect(host.has(sha256(Buffer.alloc(2_000_000)))).toBe(true)
    await expect(host.upload('in', 'more')).rejects.toMatchObject(full)
    await expect(host.submit({ command: ['true'] })).rejects.toMatchObject(full)
    expect(await host.warnings()).toContain('new jobs are refused')

    await job.delete()
    await host.run({ command: ['true'], inputs: [await host.upload('in', 'more')] })
    expect(await host.warnings()).toBe('')
  })

  test('keeps outputs waiting at their host until there is room', async () => {
    const make = (bytes: number) => ({ script: `head -c ${bytes} /dev/zero > out`, placement: only(home) })
    const first = await host.run(make(700_000))
    const second = await host.submit(make(700_001))
    await expect.poll(async () => (await second.status()).reason).toMatch(/outputs are waiting at site-1: .*quota/)
    await first.delete()
    expect(await second.ends()).toMatchObject({ reason: null })
    expect(await second.tasks()).toMatchObject([{ attempts: 1 }])
  })
})

test('retention deletes ended jobs with their files, and no others', async () => {
  const ended = await home.run({ script: 'echo old > out' })
  const pending = await home.submit({ command: ['true'], resources: { cpus: 64 } })
  await home.client.call('job.markFetched', { jobId: ended.id, endedAt: (await ended.status()).endedAt })
  await home.reconfigure({ storage: { retention: '1s' } })
  await expect.poll(() => home.client.call('job.list', {})).toMatchObject({ jobs: [{ jobId: pending.id }] })
  await expect(ended.status()).rejects.toMatchObject({ code: RPC_ERROR.notFound })
  expect(home.has(sha256('old\n'))).toBe(false)
})

describe('a node refuses to start, and changes nothing, on a database that is', () => {
  let sound: Buffer

  beforeAll(async () => {
    await host.stop()
    sound = readFileSync(host.folder.database)
  })

  const write = (bytes: Buffer | string) => writeFileSync(host.folder.database, bytes)
  const content = () => (existsSync(host.folder.database) ? sha256(readFileSync(host.folder.database)) : 'none')
  const tooNew = () => {
    write(sound)
    const sql = new Sql(host.folder.database)
    sql.exec('PRAGMA user_version = 999; PRAGMA journal_mode = DELETE')
    sql.close()
  }

  test.each([
    ['overwritten', () => write('not a database '.repeat(999)), /is damaged.*To recover/s],
    ['damaged inside', () => write(Buffer.from(sound).fill(7, 16 * KiB, 40 * KiB)), /is damaged.*To recover/s],
    ['truncated', () => write(sound.subarray(0, sound.length / 2)), /is damaged.*To recover/s],
    ['empty', () => write(''), /is empty.*To recover/s],
    ['missing', () => rmSync(host.folder.database), /is missing.*To recover/s],
    ['too new', tooNew, /has format 999.*upgrade peerbatch/],
  ])('%s', async (_, spoil, message) => {
    spoil()
    const before = content()
    expect(await host.cli('start')).toMatchObject({ code: 1, stderr: expect.stringMatching(message) })
    expect(content()).toBe(before)
  })

  test('and starts afresh, still a member, once that is moved away as the message says', async () => {
    for (const path of [host.folder.database, host.folder.blobs]) renameSync(path, federation.scratch('old'))
    await host.start()
    expect(await host.client.call('job.list', {})).toMatchObject({ jobs: [] })
    await host.run({ command: ['true'], placement: only(home) })
  })
})
