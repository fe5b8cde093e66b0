import fc from 'fast-check'
import { expect, test } from 'vitest'
import { logBytes, readStoredLog } from '../../../node/files/stored-log.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { content, newStore, store } from './stores.ts'

test('a page holds what the task wrote at its offset, up to the cut or the end', async () => {
  const { blobs } = await newStore()
  const part = fc.string({ maxLength: 8 })
  await fc.assert(
    fc.asyncProperty(part, part, part, fc.nat(30), async (start, cut, end, offset) => {
      const log = {
        content: { base64: btoa(start + end) },
        cut: cut ? { offset: start.length, bytes: cut.length } : undefined,
      }
      const written = start + cut + end
      const page = await readStoredLog(blobs, log, offset)
      const beforeCut = cut !== '' && offset < start.length
      expect(logBytes(log)).toBe(written.length)
      expect(page.offset).toBe(beforeCut || !cut ? offset : Math.max(offset, start.length + cut.length))
      expect(atob(page.base64)).toBe(written.slice(page.offset, beforeCut ? start.length : undefined))
    }),
    { seed: 1, numRuns: 300 },
  )
})

test('a long log comes in bounded pages', async () => {
  const { blobs } = await newStore()
  const half = LIMITS.logPageBytes + 10
  const { blob, bytes } = await store(blobs, 2 * half)
  const log = { content: blob, cut: { offset: half, bytes: 1000 } }
  const pages: Buffer[] = []
  for (let offset = 0; offset < logBytes(log); ) {
    const page = await readStoredLog(blobs, log, offset)
    pages.push(Buffer.from(page.base64, 'base64'))
    offset = page.offset + Buffer.byteLength(page.base64, 'base64')
  }
  expect(pages.map((page) => page.length)).toEqual([LIMITS.logPageBytes, 10, LIMITS.logPageBytes, 10])
  expect(Buffer.concat(pages).equals(bytes)).toBe(true)
})

test('no log reads as empty, and a lost one is an error', async () => {
  const { blobs } = await newStore()
  expect(logBytes(undefined)).toBe(0)
  expect(await readStoredLog(blobs, undefined, 0)).toEqual({ offset: 0, base64: '' })
  await expect(readStoredLog(blobs, { content: content(5).blob }, 0)).rejects.toThrow('missing')
})
