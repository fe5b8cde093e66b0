import { statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { blobPath } from '../../../node/files/blob-path.ts'
import { BlobStore } from '../../../node/files/blob-store.ts'
import { MAX_REPLY_BYTES, readFileFrames, sendFileFrame } from '../../../node/files/file-frames.ts'
import { IncomingFile, lengthOf } from '../../../node/files/incoming-file.ts'
import { FILES_PROTOCOL, type FileRequest } from '../../../protocols/files.ts'
import { JobId } from '../../../protocols/ids.ts'
import { newAsker, newListener, newSource } from './sites.ts'
import { content, filesIn, holds, MiB, newStore, store } from './stores.ts'

const job = JobId.parse('job-1')
const otherJob = JobId.parse('job-2')
const never = new AbortController().signal

async function pair() {
  const source = await newSource()
  const asker = await newAsker([source])
  const fetch = (...files: ReturnType<typeof content>[]) =>
    asker.client.fetch(
      source.id,
      job,
      files.map((file) => file.blob),
      never,
    )
  return { source, asker, fetch }
}

/** Holds back every write of a chunk of a large file, as a slow disk would. */
function stallDisk() {
  const freed = Promise.withResolvers<void>()
  const { append } = IncomingFile.prototype
  const spy = vi.spyOn(IncomingFile.prototype, 'append').mockImplementation(async function (
    this: IncomingFile,
    pieces,
  ) {
    if (lengthOf(pieces) > 1000) await freed.promise
    return append.call(this, pieces)
  })
  onTestFinished(() => spy.mockRestore())
  return freed.resolve
}

describe('fetch', () => {
  test('brings files of every size, and nothing the second time', async () => {
    const { source, asker, fetch } = await pair()
    const files = await Promise.all([0, 1, 200_000, MiB, 3 * MiB + 1].map((size) => store(source.blobs, size)))
    await fetch(...files, ...files)
    for (const file of files.slice(1)) expect(await holds(asker.blobs, file)).toBe(true)
    expect([asker.blobs.sizeOf(files[0].sha256), filesIn(asker.dir).length]).toEqual([0, files.length - 1])
    expect(asker.traffic.receivedBytes).toBeLessThan(4 * MiB + 210_000)
    expect(source.mayRead).toHaveBeenCalledWith(asker.id, job, files[1].sha256)

    await source.node.stop()
    await fetch(...files)
    expect(asker.traffic.streams).toHaveLength(2)
  })

  test('a file that came with a message is not asked for, unless another site sent it', async () => {
    const { source, asker, fetch } = await pair()
    const [enclosed, other] = [content('enclosed'), await store(source.blobs, 'other')]
    asker.client.enclosed.add(source.id, enclosed.bytes)
    asker.client.enclosed.add(asker.id, other.bytes)
    await fetch(enclosed, other)
    expect(await holds(asker.blobs, enclosed)).toBe(true)
    expect(source.mayRead.mock.calls).toEqual([[asker.id, job, other.sha256]])
  })

  test('many small files share one stream', async () => {
    const { source, asker, fetch } = await pair()
    const files = await Promise.all(Array.from({ length: 200 }, (_, n) => store(source.blobs, `file ${n}`)))
    await fetch(...files)
    expect(filesIn(asker.dir).sort()).toEqual(files.map((file) => file.sha256).sort())
    expect(asker.traffic.streams).toHaveLength(1)
  })

  test("a slow disk holds back the source, and a large file holds up no other job's small one", async () => {
    const { source, asker, fetch } = await pair()
    const [large, small] = [await store(source.blobs, 30 * MiB), await store(source.blobs, 10)]
    const freeDisk = stallDisk()
    const fetching = fetch(large)
    await expect.poll(() => asker.traffic.receivedBytes).toBeGreaterThan(MiB / 8)
    await asker.client.fetch(source.id, otherJob, [small.blob], never)
    expect(asker.traffic.receivedBytes).toBeLessThan(20 * MiB)
    freeDisk()
    await fetching
    expect(await holds(asker.blobs, large)).toBe(true)
  })

  test('large files take turns', async () => {
    const { source, asker, fetch } = await pair()
    const [huge, modest] = [await store(source.blobs, 33 * MiB), await store(source.blobs, 2 * MiB)]
    await Promise.all([fetch(huge), asker.client.fetch(source.id, otherJob, [modest.blob], never)])
    expect(source.mayRead.mock.lastCall?.[2]).toBe(huge.sha256)
  })

  test('a file past the quota is not asked for, and comes once there is room', async () => {
    const source = await newSource()
    const asker = await newAsker([source], await newStore(1000))
    const [old, file] = [await store(asker.blobs, 600), await store(source.blobs, 600)]
    const fetch = () => asker.client.fetch(source.id, job, [file.blob], never)
    await expect(fetch()).rejects.toMatchObject({ kind: 'no-space', message: expect.stringContaining('storage.quota') })
    expect(filesIn(asker.dir)).toEqual([old.sha256])
    expect(asker.traffic.streams).toEqual([])
    asker.blobs.remove(old.sha256)
    await fetch()
    expect(await holds(asker.blobs, file)).toBe(true)
  })
})

describe('resuming', () => {
  test('after a cut and a restart, only the rest is sent', async () => {
    const { source, asker, fetch } = await pair()
    const file = await store(source.blobs, 24 * MiB)
    const partial = join(asker.dir, 'partial', file.sha256)
    source.mayRead.mockImplementation(() => {
      if (statSync(partial).size >= 2 * MiB) source.node.getConnections()[0]?.abort(new Error('cut'))
      return true
    })
    await expect(fetch(file)).rejects.toMatchObject({ name: 'TransferError', kind: 'unreachable' })
    expect(asker.blobs.sizeOf(file.sha256)).toBeUndefined()
    const offset = statSync(partial).size
    expect(offset).toBeGreaterThanOrEqual(2 * MiB)

    source.mayRead.mockReturnValue(true)
    const restarted = await newAsker([source], { dir: asker.dir, blobs: await BlobStore.open(asker.dir) })
    await restarted.client.fetch(source.id, job, [file.blob], never)
    expect(await holds(restarted.blobs, file)).toBe(true)
    expect(restarted.lines).toMatchObject([{ level: 30, msg: 'resuming', sha256: file.sha256, offset }])
    expect(restarted.traffic.receivedBytes).toBeLessThan(24 * MiB - offset + 20_000)
  })

  test.each([
    ['ends inside a chunk', (bytes: Buffer) => bytes.subarray(0, MiB + 5), 1],
    ['is complete', (bytes: Buffer) => bytes, 0],
    ['is damaged', () => Buffer.alloc(MiB), 3],
    ['is too long', () => Buffer.alloc(3 * MiB), 2],
  ])('a partial file that %s', async (_, kept, sentMiB) => {
    const { source, asker, fetch } = await pair()
    const file = await store(source.blobs, 2 * MiB)
    writeFileSync(join(asker.dir, 'partial', file.sha256), kept(file.bytes))
    await fetch(file)
    expect(await holds(asker.blobs, file)).toBe(true)
    expect(asker.traffic.receivedBytes / MiB).toBeCloseTo(sentMiB, 1)
  })
})

describe('a source that fails', () => {
  test('refusing a file and lacking it look the same', async () => {
    const { source, asker, fetch } = await pair()
    const missing = await fetch(content('secret')).catch((error) => error)
    const file = await store(source.blobs, 'secret')
    source.mayRead.mockReturnValue(false)
    await expect(fetch(file)).rejects.toMatchObject({ kind: 'unavailable', message: missing.message })
    expect(missing.kind).toBe('unavailable')
    expect(filesIn(asker.dir)).toEqual([])
  })

  test.each([
    ['altered', (path: string) => writeFileSync(path, Buffer.alloc(2 * MiB))],
    ['truncated', (path: string) => truncateSync(path, MiB + 1)],
  ])('a copy that was %s is final, and the source drops it', async (_, damage) => {
    const { source, asker, fetch } = await pair()
    const file = await store(source.blobs, 2 * MiB)
    damage(blobPath(source.dir, file.sha256))
    await expect(fetch(file)).rejects.toMatchObject({ kind: 'unavailable', message: expect.stringMatching('damaged') })
    expect(filesIn(asker.dir)).toEqual([])
    await expect.poll(() => source.blobs.sizeOf(file.sha256)).toBeUndefined()
  })

  test('a false size costs neither site its good copy', async () => {
    const { source, asker, fetch } = await pair()
    const file = await store(source.blobs, 'abc')
    const falsely = { ...file, blob: { ...file.blob, sizeBytes: 2 } }
    await expect(fetch(falsely)).rejects.toMatchObject({ kind: 'unavailable' })
    await fetch(file)
    await expect(fetch(falsely)).rejects.toMatchObject({ kind: 'unavailable' })
    expect(await holds(asker.blobs, file)).toBe(true)
  })

  test('a passing fault is logged there, and is not final', async () => {
    const { source, asker, fetch } = await pair()
    const file = await store(source.blobs, 10)
    source.mayRead.mockImplementationOnce(() => {
      throw new Error('database is busy')
    })
    await expect(fetch(file)).rejects.toMatchObject({ kind: 'unreachable' })
    expect(source.lines).toMatchObject([{ err: { message: 'database is busy' } }])
    await fetch(file)
    expect(await holds(asker.blobs, file)).toBe(true)
  })

  test('a stopped source is unreachable', async () => {
    const { source, fetch } = await pair()
    await source.node.stop()
    await expect(fetch(content(10), content(MiB))).rejects.toMatchObject({ kind: 'unreachable' })
  })

  test('more bytes than were asked for are not kept', async () => {
    const source = await newListener(async (stream) => {
      for await (const _ of stream) sendFileFrame(stream, { type: 'chunk' }, [Buffer.from('abcdef')])
    })
    const asker = await newAsker([source])
    const fetching = asker.client.fetch(source.id, job, [content('abc').blob], never)
    await expect(fetching).rejects.toMatchObject({ kind: 'unavailable' })
    expect(filesIn(asker.dir)).toEqual([])
  })
})

describe('idle streams', () => {
  function fakeTimeouts() {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
    onTestFinished(() => void vi.useRealTimers())
  }

  test('a silent source is given up', async () => {
    const heard = Promise.withResolvers()
    const source = await newListener((stream) => stream.addEventListener('message', heard.resolve))
    const asker = await newAsker([source])
    fakeTimeouts()
    const fetching = asker.client.fetch(source.id, job, [content(10).blob], never)
    await heard.promise
    vi.advanceTimersByTime(30_000)
    await expect(fetching).rejects.toMatchObject({ kind: 'unreachable', message: expect.stringMatching('30 s') })
  })

  test('an unused stream closes, and the next fetch opens another', async () => {
    const { source, asker, fetch } = await pair()
    const [first, second] = [await store(source.blobs, 10), await store(source.blobs, 10)]
    fakeTimeouts()
    await fetch(first)
    vi.advanceTimersByTime(60_000)
    vi.useRealTimers()
    await fetch(second)
    await expect.poll(() => asker.traffic.streams.map((stream) => stream.status)).toEqual(['closed', 'open'])
  })
})

describe('fetches of one hash', () => {
  test('share a download', async () => {
    const { source, asker, fetch } = await pair()
    const file = await store(source.blobs, 2 * MiB)
    await Promise.all(Array.from({ length: 50 }, () => fetch(file)))
    expect(asker.traffic.receivedBytes / MiB).toBeCloseTo(2, 1)
  })

  test("outlive one caller's abort, and carry on where it stopped", async () => {
    const { source, asker, fetch } = await pair()
    const file = await store(source.blobs, 16 * MiB)
    const leaving = new AbortController()
    source.mayRead.mockImplementation(() => {
      if (source.mayRead.mock.calls.length === 10) leaving.abort(new Error('cancelled'))
      return true
    })
    const owner = asker.client.fetch(source.id, otherJob, [file.blob], leaving.signal)
    const waiter = fetch(file)
    await expect(owner).rejects.toThrow('cancelled')
    await waiter
    expect(await holds(asker.blobs, file)).toBe(true)
    expect(asker.lines).toMatchObject([{ msg: 'resuming' }])
  })

  test("outlive another source's or another job's refusal", async () => {
    const [lacking, source] = [await newSource(), await newSource()]
    const asker = await newAsker([lacking, source])
    const file = await store(source.blobs, 10)
    source.mayRead.mockImplementation((_, asking) => asking === job)
    const fetches = await Promise.allSettled([
      asker.client.fetch(lacking.id, job, [file.blob], never),
      asker.client.fetch(source.id, otherJob, [file.blob], never),
      asker.client.fetch(source.id, job, [file.blob], never),
    ])
    expect(fetches.map((fetch) => fetch.status)).toEqual(['rejected', 'rejected', 'fulfilled'])
  })

  test("outlive the failure of another file in the first caller's fetch", async () => {
    const { source, asker, fetch } = await pair()
    const file = await store(source.blobs, 12 * MiB)
    const fetches = await Promise.allSettled([fetch(file, content('missing')), fetch(file)])
    expect(fetches.map((fetch) => fetch.status)).toEqual(['rejected', 'fulfilled'])
    expect(await holds(asker.blobs, file)).toBe(true)
  })
})

test('a running log is read in pages, or is absent', async () => {
  const { source, asker } = await pair()
  const request = { type: 'log', job, placement: 1, task: 0, log: 'stdout', offset: 7 } as const
  const page = { offset: 7, base64: content(MiB / 4).bytes.toString('base64') }
  source.readLog.mockResolvedValueOnce(page)
  expect(await asker.client.readLog(source.id, request, never)).toEqual(page)
  expect(await asker.client.readLog(source.id, request, never)).toBeUndefined()
  expect(source.readLog).toHaveBeenCalledWith(asker.id, request)
})

test("a later release's request is declined, and the stream goes on", async () => {
  const { source, asker } = await pair()
  const { sha256 } = await store(source.blobs, 'abc')
  const stream = await asker.openStream(source.id, FILES_PROTOCOL, never)
  sendFileFrame(stream, { type: 'delta' } as unknown as FileRequest)
  sendFileFrame(stream, { type: 'blob', job, sha256, offset: 1, bytes: 100 })
  const replies = []
  const closing = stream.close()
  for await (const { head, body } of readFileFrames(stream, MAX_REPLY_BYTES, () => {})) {
    replies.push([head, Buffer.concat(body).toString()])
  }
  await closing
  expect(replies).toEqual([
    [{ type: 'unavailable' }, ''],
    [{ type: 'chunk' }, 'bc'],
  ])
})
