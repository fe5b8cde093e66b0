import { open } from 'node:fs/promises'
import { setImmediate as nextTurn } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import { WriteBehind } from '../../../node/files/write-behind.ts'
import { content, filesIn, holds, MiB, newStore } from './stores.ts'

const never = new AbortController().signal

/** Reads what it is given only after a turn, as a disk does. */
function slowDisk() {
  const written: Buffer[] = []
  const writer = new WriteBehind(async (parts) => {
    await nextTurn()
    written.push(Buffer.concat(parts))
  })
  return { writer, written }
}

test('any number of files, in pieces of any size, are written whole and in order', async () => {
  const { bytes } = content(3 * MiB)
  const append = fc
    .tuple(fc.nat(MiB), fc.oneof(fc.constant(MiB), fc.nat(2 * MiB)))
    .map(([start, length]) => bytes.subarray(start, start + length))
    .map((whole) => [whole.subarray(0, 1000), whole.subarray(1000)])
  const file = fc.array(append, { maxLength: 4 })
  const writesAll = fc.asyncProperty(fc.array(file, { maxLength: 30, size: 'max' }), async (files) => {
    const writing = files.map(async (appends) => {
      const { writer, written } = slowDisk()
      for (const pieces of appends) await writer.append(pieces)
      await writer.flush()
      expect(Buffer.concat(written).equals(Buffer.concat(appends.flat()))).toBe(true)
    })
    await Promise.all(writing)
  })
  await fc.assert(writesAll, { seed: 1, numRuns: 15 })
})

test('nothing is written after a failure, and no buffer is lost to it', async () => {
  const { bytes } = content(MiB)
  for (let file = 0; file < 20; file++) {
    const write = vi.fn().mockRejectedValueOnce(new Error('the disk is full'))
    const writer = new WriteBehind(write)
    await writer.append([bytes])
    await expect(writer.flush()).rejects.toThrow('the disk is full')
    await expect(writer.append([bytes])).rejects.toThrow('the disk is full')
    await expect(writer.append([bytes.subarray(1)])).rejects.toThrow('the disk is full')
    expect(write).toHaveBeenCalledOnce()
  }
})

test.for(['sync', 'datasync'] as const)('a download whose %s failed is not continued', async (call) => {
  const { blobs, dir } = await newStore()
  const file = content(33 * MiB)
  const handle = await open(dir)
  const spy = vi.spyOn(Object.getPrototypeOf(handle), call).mockRejectedValueOnce(new Error('EIO'))
  onTestFinished(() => spy.mockRestore())
  await handle.close()
  const receiving = blobs.receive(file.blob, never, async (partial) => {
    await partial.append([file.bytes])
    if (call === 'sync') await partial.commit()
    else throw new Error('the link broke')
  })
  await expect(receiving).rejects.toThrow(call === 'sync' ? 'EIO' : 'the link broke')
  expect(filesIn(dir)).toEqual([])
})

test.for([0, 1000])('a download that tries both ways to the disk is whole, continued after %i bytes', async (kept) => {
  const { blobs } = await newStore()
  const file = content(70 * MiB + 1)
  await blobs.receive(file.blob, never, (partial) => partial.append([file.bytes.subarray(0, kept)]))
  await blobs.receive(file.blob, never, async (partial) => {
    expect(partial.lengthBytes).toBe(kept)
    for (let at = kept; at < file.bytes.length; at += MiB) await partial.append([file.bytes.subarray(at, at + MiB)])
    await partial.commit()
  })
  expect(await holds(blobs, file)).toBe(true)
})
