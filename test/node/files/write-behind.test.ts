import { setImmediate as nextTurn } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { WriteBehind } from '../../../node/files/write-behind.ts'
import { content, holds, MiB, newStore } from './stores.ts'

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
  const piece = fc
    .tuple(fc.nat(MiB), fc.oneof(fc.nat(2 * MiB), fc.constantFrom(0, 1, MiB)))
    .map(([start, length]) => bytes.subarray(start, start + length))
  const file = fc.array(fc.array(piece, { maxLength: 2 }), { maxLength: 3 })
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

test('nothing is written after a failure, and the buffers serve other files', async () => {
  const { bytes } = content(20 * MiB)
  let writes = 0
  const failing = new WriteBehind(async () => {
    if (writes++ === 0) throw new Error('the disk is full')
  })
  await failing.append([bytes])
  await expect(failing.flush()).rejects.toThrow('the disk is full')
  await expect(failing.append([bytes])).rejects.toThrow('the disk is full')
  expect(writes).toBe(1)

  const { writer, written } = slowDisk()
  await writer.append([bytes])
  await writer.flush()
  expect(Buffer.concat(written).equals(bytes)).toBe(true)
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
