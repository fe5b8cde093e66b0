import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { siteFolder } from '../../../node/base/site-folder.ts'
import { MAX_REQUEST_BYTES, readFileFrames, sendFileFrame } from '../../../node/files/file-frames.ts'
import { StoredSources } from '../../../node/store/file-sources.ts'
import { openDatabase } from '../../../node/store/open-database.ts'
import { newAsker, newListener, newSource } from './sites.ts'
import { holds, MiB, recordingLog, scratchFolder, store } from './stores.ts'

const never = new AbortController().signal

/** A site that fetches from an owner of files, from one that has none, and from one that sends zeros for any. */
async function sites() {
  const [owner, lacking] = [await newSource(), await newSource()]
  const bluffer = await newListener(async (stream) => {
    try {
      for await (const { head } of readFileFrames(stream, MAX_REQUEST_BYTES, () => {})) {
        sendFileFrame(stream, { type: 'chunk' }, [Buffer.alloc(head.bytes ?? 0)])
      }
    } catch {
      // The test is over.
    }
  })
  const sql = openDatabase(siteFolder(scratchFolder()))
  const { log } = recordingLog()
  const sources = new StoredSources(sql, log)
  onTestFinished(() => {
    sources.flush()
    sql.close()
  })
  const asker = await newAsker([owner, lacking, bluffer], undefined, sources)
  const fetch = (from, file) => asker.client.fetch(from.id, 'job', [file.blob], never)
  return { owner, lacking, bluffer, asker, fetch, sources, reopened: () => new StoredSources(sql, log) }
}

test.each([100, 3 * MiB])(
  'a site that knows only the hash of %i bytes that are here gets no use of them',
  async (size) => {
    const { owner, lacking, bluffer, asker, fetch } = await sites()
    const file = await store(owner.blobs, size)
    await fetch(owner, file)
    for (const site of [lacking, bluffer])
      await expect(fetch(site, file)).rejects.toMatchObject({ kind: 'unavailable' })
    expect(await holds(asker.blobs, file)).toBe(true)
  },
)

test("nor of another site's download that stopped before its commit", async () => {
  const { owner, lacking, asker, fetch } = await sites()
  const file = await store(owner.blobs, 2 * MiB)
  writeFileSync(join(asker.dir, 'partial', file.sha256), file.bytes)
  await expect(fetch(lacking, file)).rejects.toMatchObject({ kind: 'unavailable' })
})

test('each site sends a file once, and that is remembered across a restart', async () => {
  const { owner, asker, fetch, sources, reopened } = await sites()
  const file = await store(asker.blobs, 'the same at both sites')
  await store(owner.blobs, 'the same at both sites')
  await Promise.all([fetch(owner, file), fetch(owner, file)])
  await fetch(owner, file)
  expect(owner.mayRead).toHaveBeenCalledOnce()
  sources.flush()
  expect(reopened().hasSent(owner.id, file.sha256)).toBe(true)
})

test('a download that one site began is still its own after a sweep, until another site adds to it', async () => {
  const { owner, lacking, sources, reopened } = await sites()
  const sha256 = 'a'.repeat(64)
  sources.continues(owner.id, sha256, 0)
  sources.prune()
  const verdicts = [owner, lacking, owner].map((site) => reopened().continues(site.id, sha256, MiB))
  expect(verdicts).toEqual([true, false, false])
})
