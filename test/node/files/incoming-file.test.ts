import { type FileHandle, open } from 'node:fs/promises'
import { Readable } from 'node:stream'
import { expect, onTestFinished, test, vi } from 'vitest'
import { content, filesIn, holds, MiB, newStore } from './stores.ts'

const never = new AbortController().signal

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

test.for([0, 1000])('a download that is synced as it grows is whole, continued after %i bytes', async (kept) => {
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

test('the rest of a short write is written too', async () => {
  const { blobs, dir } = await newStore()
  const file = content(1000)
  const handle = await open(dir)
  const spy = vi.spyOn(Object.getPrototypeOf(handle), 'writev').mockImplementationOnce(function (this: FileHandle) {
    return this.write(file.bytes.subarray(0, 10))
  })
  onTestFinished(() => spy.mockRestore())
  await handle.close()
  await blobs.put(file.sha256, Readable.from([file.bytes]))
  expect(await holds(blobs, file)).toBe(true)
})
