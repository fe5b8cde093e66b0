import { createHash, randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { connect, createServer, type Socket } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { readSiteConfig } from '../../../../node/documents/site-file.ts'
import { issuePass } from '../../../../node/net/trust/relay-pass.ts'
import { allConnected, numbered, TestSite } from '../overlay/sites.ts'

const MiB = 2 ** 20
/** Far more than the windows and socket buffers on the way can hold. */
const FLOOD_BLOCKS = 128

test('a caller that does not read holds up its sender, not the relay, and then gets every byte', async () => {
  const hub = await (await TestSite.found('hub')).start()
  const hidden = await (await hub.invite('hidden', { listen: 'none', workers: '127.0.0.1:0' })).start()
  await allConnected([hub, hidden])
  const workersPort = createServer().listen(readSiteConfig(siteFolder(hidden.dir)).workers.listen)
  onTestFinished(() => void workersPort.close())
  await once(workersPort, 'listening')

  const caller = connect(readSiteConfig(siteFolder(hub.dir)).listen)
  caller.write(`GET /relay/${issuePass(hidden.overlay.membership.key, 'workers')}/worker.mjs HTTP/1.1\r\n\r\n`)
  const [sender]: Socket[] = await once(workersPort, 'connection')
  const block = randomBytes(MiB)
  const sent = createHash('sha1')
  let sentBlocks = 0
  const sending = (async () => {
    for (sender.resume(); sentBlocks < FLOOD_BLOCKS; sentBlocks++) {
      sent.update(block)
      if (!sender.write(block)) await once(sender, 'drain')
    }
    sender.end()
  })()

  let before: number
  const hasStalled = () => {
    const stalled = before === sentBlocks
    before = sentBlocks
    return stalled
  }
  await expect.poll(hasStalled, { interval: 500 }).toBe(true)
  expect(sentBlocks).toBeLessThan(FLOOD_BLOCKS)
  hidden.overlay.send(hub.id, [numbered(1)])
  await expect.poll(() => hub.received).toEqual([numbered(1)])

  const received = createHash('sha1')
  for await (const bytes of caller) received.update(bytes)
  await sending
  expect(received.digest('hex')).toBe(sent.digest('hex'))
})
