import { linkSync, statSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { PassThrough, Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { describe, expect, test } from 'vitest'
import { blobPath } from '../../../node/files/blob-path.ts'
import { BlobStore } from '../../../node/files/blob-store.ts'
import { SpaceAccount } from '../../../node/files/space-account.ts'
import { MismatchError, StorageFullError } from '../../../node/files/storage-errors.ts'
import { content, filesIn, holds, MiB, newStore, scratchFolder, store } from './stores.ts'

const listed = (blobs: BlobStore) => Readable.from(blobs.list()).toArray()

describe('put', () => {
  test('stores, reads and removes a blob, and counts it across a restart', async () => {
    const { blobs, dir } = await newStore(1000)
    const { sha256 } = await store(blobs, 'hello, world')
    const empty = await store(blobs, '')
    expect(await text(blobs.read(sha256, { end: 4 }))).toBe('hello')
    expect(blobs.sizeOf(empty.sha256)).toBe(0)

    const reopened = await BlobStore.open(dir, { quotaBytes: 1000 })
    await expect.poll(() => reopened.usage()).toMatchObject({ usedBytes: 12, quotaBytes: 1000 })
    reopened.remove(sha256)
    reopened.remove(sha256)
    expect(reopened.sizeOf(sha256)).toBeUndefined()
    expect(reopened.usage().usedBytes).toBe(0)
  })

  test.each([
    ['other bytes', 'abd', 3],
    ['too few bytes', 'ab', 3],
    ['too many bytes', 'abcd', 3],
    ['a false size', 'abc', 4],
    ['other bytes of no stated size', 'x', undefined],
  ])('refuses %s and keeps nothing', async (_, sent, sizeBytes) => {
    const { blobs, dir } = await newStore()
    const put = blobs.put(content('abc').sha256, Readable.from([Buffer.from(sent)]), sizeBytes)
    await expect(put).rejects.toThrow(MismatchError)
    expect(filesIn(dir)).toEqual([])
  })

  test('concurrent puts of one hash leave one blob, and a bad one among them harms nothing', async () => {
    const { blobs, dir } = await newStore()
    const file = content(100_000)
    const sources = [file.bytes, file.bytes, Buffer.alloc(100_000), file.bytes]
    const puts = await Promise.allSettled(sources.map((bytes) => blobs.put(file.sha256, Readable.from([bytes]))))
    expect(puts.map((put) => put.status)).toEqual(['fulfilled', 'fulfilled', 'rejected', 'fulfilled'])
    expect(await holds(blobs, file)).toBe(true)
    expect(filesIn(dir)).toEqual([file.sha256])
    expect(blobs.usage().usedBytes).toBe(100_000)
  })

  test('a second put heals a damaged copy, even with the quota used up', async () => {
    const { blobs, dir } = await newStore(3)
    const file = await store(blobs, 'abc')
    writeFileSync(blobPath(dir, file.sha256), 'xyz')
    await store(blobs, 'abc')
    expect(await holds(blobs, file)).toBe(true)
  })

  test('a put that a crash cut short is cleared at the next start', async () => {
    const { dir } = await newStore()
    writeFileSync(join(dir, 'incoming', 'left-over'), 'abc')
    await BlobStore.open(dir)
    expect(filesIn(dir)).toEqual([])
  })
})

describe('space', () => {
  test('the quota binds files of unknown size too', async () => {
    const { blobs, dir } = await newStore(100)
    const kept = await store(blobs, 60)
    const file = content(41)
    await expect(store(blobs, 41)).rejects.toThrow(/quota of 100 B.*raise storage\.quota/)
    const pieces = [file.bytes.subarray(0, 30), file.bytes.subarray(30)]
    await expect(blobs.put(file.sha256, Readable.from(pieces))).rejects.toThrow(StorageFullError)
    expect(filesIn(dir)).toEqual([kept.sha256])
    await store(blobs, 40)
    expect(blobs.usage().usedBytes).toBe(100)
  })

  test('a file on its way holds its share of the quota until it fails', async () => {
    const { blobs } = await newStore(100)
    const source = new PassThrough()
    const put = blobs.put(content(80).sha256, source, 80)
    await expect.poll(() => source.listenerCount('readable')).toBe(1)
    expect(() => blobs.assertRoom(21)).toThrow(StorageFullError)
    source.destroy(new Error('cut'))
    await expect(put).rejects.toThrow('cut')
    expect(() => blobs.assertRoom(100)).not.toThrow()
  })

  test('more than the disk holds is refused', async () => {
    const { blobs } = await newStore()
    expect(() => blobs.assertRoom(2 * blobs.usage().freeBytes)).toThrow(/too full.*free some space/)
  })

  test("the system's own refusal becomes StorageFullError, and leaves nothing", async () => {
    const { blobs, dir } = await newStore()
    const file = content(MiB)
    const receiving = blobs.receive(file.blob, new AbortController().signal, async (partial) => {
      await partial.append([file.bytes.subarray(0, 1000)])
      throw Object.assign(new Error('write failed'), { code: 'EDQUOT' })
    })
    await expect(receiving).rejects.toThrow(StorageFullError)
    expect(filesIn(dir)).toEqual([])
  })

  test('blobs that change during the first count are counted once', async () => {
    const { blobs, dir } = await newStore()
    const [early, late, removed] = [await store(blobs, 1), await store(blobs, 10), await store(blobs, 100)]
    const space = new SpaceAccount(dir)
    await space.count(
      (async function* () {
        yield early.blob
        space.book(early.sha256, () => blobs.remove(early.sha256))
        space.book(removed.sha256, () => blobs.remove(removed.sha256))
        space.book(late.sha256, (path) => writeFileSync(path, late.bytes))
        yield* [late.blob, removed.blob]
      })(),
    )
    expect(space.usage().usedBytes).toBe(10)
  })
})

describe('adopt', () => {
  function output(text: string) {
    const path = join(scratchFolder(), 'out')
    writeFileSync(path, text)
    return { path, ...content(text) }
  }

  test('links an output in, past the quota, as stored just now', async () => {
    const { blobs, dir } = await newStore(1)
    const file = output('result')
    utimesSync(file.path, 1, 1)
    await Promise.all([blobs.adopt(file.path, file.blob), blobs.adopt(file.path, file.blob)])
    await blobs.adopt(file.path, file.blob)
    expect(await holds(blobs, file)).toBe(true)
    expect(filesIn(dir)).toEqual([file.sha256])
    expect(blobs.usage().usedBytes).toBe(6)
    expect((await listed(blobs))[0].storedAtMs).toBeGreaterThan(1000)
    expect(() => blobs.assertRoom(0)).toThrow(StorageFullError)

    const other = output('another')
    await blobs.adopt(other.path, other.blob)
    expect(statSync(blobPath(dir, other.sha256)).ino).toBe(statSync(other.path).ino)
  })

  test('copies a file that another link could change', async () => {
    const { blobs } = await newStore(1)
    const file = output('result')
    linkSync(file.path, `${file.path}-too`)
    await blobs.adopt(file.path, file.blob)
    writeFileSync(`${file.path}-too`, 'edited')
    expect(await holds(blobs, file)).toBe(true)
  })

  test('refuses a symbolic link, and a file whose size has changed', async () => {
    const { blobs, dir } = await newStore()
    const file = output('result')
    symlinkSync(file.path, `${file.path}-link`)
    await expect(blobs.adopt(`${file.path}-link`, file.blob)).rejects.toThrow(MismatchError)
    await expect(blobs.adopt(file.path, { ...file.blob, sizeBytes: 5 })).rejects.toThrow(MismatchError)
    expect(filesIn(dir)).toEqual([])
  })
})

test('verify removes only a damaged blob', async () => {
  const { blobs, dir } = await newStore()
  const [good, bad] = [await store(blobs, 'good'), await store(blobs, 'bad')]
  writeFileSync(blobPath(dir, bad.sha256), 'BAD')
  expect(await blobs.verify(good.sha256)).toBe(true)
  expect(await blobs.verify(bad.sha256)).toBe(false)
  expect(await blobs.verify(bad.sha256)).toBe(false)
  expect(await listed(blobs)).toEqual([{ ...good.blob, storedAtMs: expect.any(Number) }])
  expect(blobs.usage().usedBytes).toBe(4)
})

test('only partial files that are old and not in use are dropped', async () => {
  const { blobs, dir } = await newStore()
  const [stale, fresh, inUse] = [content(10), content(10), content(10)]
  for (const { sha256 } of [stale, fresh, inUse]) writeFileSync(join(dir, 'partial', sha256), 'a')
  for (const { sha256 } of [stale, inUse]) utimesSync(join(dir, 'partial', sha256), 1, 1)
  await blobs.receive(inUse.blob, new AbortController().signal, () => blobs.dropStalePartials(3_600_000))
  expect(filesIn(dir).sort()).toEqual([fresh.sha256, inUse.sha256].sort())
})
