import { randomBytes } from 'node:crypto'
import { brotliCompressSync } from 'node:zlib'
import { expect, onTestFinished, test } from 'vitest'
import { compress, decompress } from '../../../node/files/compression.ts'
import { MAX_REQUEST_BYTES, readFileFrames, sendFileFrame } from '../../../node/files/file-frames.ts'
import type { FileRequest } from '../../../protocols/files.ts'
import { JobId } from '../../../protocols/ids.ts'
import { SlowLink } from '../../../testnet/links/slow-link.ts'
import { newAsker, newListener, newSource } from './sites.ts'
import { content, filesIn, holds, MiB, store } from './stores.ts'

const job = JobId.parse('job-1')
const never = new AbortController().signal
const text = (bytes: number) =>
  Array.from({ length: bytes / 16 }, (_, n) => `${n}`.padStart(16, 'the row of ')).join('')

async function thinLinkTo({ node }: Awaited<ReturnType<typeof newListener>>) {
  const port = Number(node.getMultiaddrs()[0].getComponents()[1].value)
  const link = await SlowLink.open(port, { latencyMs: 10, bytesPerSecond: 1.5e6 })
  onTestFinished(() => link.close())
  return link
}

test('text crosses a thin link compressed, and arrives whole', async () => {
  const source = await newSource()
  const link = await thinLinkTo(source)
  const asker = await newAsker([{ ...source, link }])
  const file = await store(source.blobs, text(4 * MiB))
  await asker.client.fetch(source.id, job, [file.blob], never)
  expect(await holds(asker.blobs, file)).toBe(true)
  expect(link.bytesFromTarget).toBeLessThan(2 * MiB)
})

test('a source of the first release ignores the wish, and sends the bytes as they are', async () => {
  const file = content(text(3 * MiB))
  const wishes: unknown[] = []
  const source = await newListener(async (stream) => {
    for await (const { head } of readFileFrames(stream, MAX_REQUEST_BYTES, () => {})) {
      const { offset, bytes, compress } = head as FileRequest & { type: 'blob' }
      wishes.push(compress)
      sendFileFrame(stream, { type: 'chunk' }, [file.bytes.subarray(offset, offset + bytes)])
    }
  })
  const asker = await newAsker([{ ...source, link: await thinLinkTo(source) }])
  await asker.client.fetch(source.id, job, [file.blob], never)
  expect(await holds(asker.blobs, file)).toBe(true)
  expect(wishes).toContain(true)
})

test('what does not shrink is left as it is', async () => {
  const chunk = Buffer.from(text(MiB))
  expect(await compress(randomBytes(MiB))).toBeUndefined()
  expect((await decompress([await compress(chunk)], MiB)).equals(chunk)).toBe(true)
})

test.for([
  ['grows past what was asked for', brotliCompressSync(Buffer.alloc(MiB))],
  ['is not compressed at all', Buffer.from('abc')],
] as const)('a compressed chunk that %s is not kept', async ([, body]) => {
  const source = await newListener(async (stream) => {
    for await (const _ of stream) sendFileFrame(stream, { type: 'chunk', brotli: { tookMs: 0 } }, [body])
  })
  const asker = await newAsker([source])
  const fetching = asker.client.fetch(source.id, job, [content('abc').blob], never)
  await expect(fetching).rejects.toMatchObject({ kind: 'unavailable', message: expect.stringMatching('damaged') })
  expect(filesIn(asker.dir)).toEqual([])
})
