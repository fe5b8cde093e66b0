import { readFileSync, writeFileSync } from 'node:fs'
import type { ConnectionEncrypter, MessageStream } from '@libp2p/interface'
import { expect, onTestFinished, test } from 'vitest'
import { createLibp2p, noise, tcp, yamux } from '../../../../node/base/libp2p.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { converse } from '../../../../node/net/overlay/handshake.ts'
import { Answer, HANDSHAKE_PROTOCOL } from '../../../../protocols/membership.ts'
import { addressOf, rawPeer } from './raw-peer.ts'
import { TestSite } from './sites.ts'

/** A libp2p node with a key of its own. Given `speak`, it runs Noise under the federation's protocol id. */
async function stranger(speak?: (channel: MessageStream) => Promise<void>) {
  const wrap = (inner: ConnectionEncrypter): ConnectionEncrypter => ({
    protocol: HANDSHAKE_PROTOCOL,
    secureInbound: () => Promise.reject(),
    secureOutbound: async (socket, options) => {
      await speak?.((await inner.secureOutbound(socket, options)).connection)
      throw new Error('done')
    },
  })
  const node = await createLibp2p({
    transports: [tcp()],
    connectionEncrypters: [(components) => (speak ? wrap(noise()(components)) : noise()(components))],
    streamMuxers: [yamux()],
  })
  onTestFinished(() => node.stop())
  return node
}

function expectUntouched(site: TestSite) {
  expect([site.events, site.overlay.peers(), site.saves]).toEqual([[], [], 0])
}

test('a plain libp2p node gets no connection', async () => {
  const site = await (await TestSite.found()).start()
  await expect((await stranger()).dial(addressOf(site))).rejects.toThrow(/protocol selection failed/i)
  expectUntouched(site)
})

test('a member of another federation gets no connection', async () => {
  const site = await (await TestSite.found()).start()
  const foreigner = await rawPeer(await TestSite.found())
  await expect(foreigner.dial(addressOf(site))).rejects.toThrow(/refused this site's certificate/)
  expectUntouched(site)
})

test("a member's certificate is of no use without its key", async () => {
  const site = await (await TestSite.found()).start()
  const { chain } = JSON.parse(readFileSync(siteFolder((await site.invite('a')).dir).membership, 'utf8'))
  let answer: unknown
  const node = await stranger(async (channel) => {
    const conversation = converse(channel)
    await conversation.say({ type: 'hello', chain, boot: '', addresses: [] })
    answer = await conversation.hear(Answer)
  })
  await expect(node.dial(addressOf(site))).rejects.toThrow('done')
  expect(answer).toEqual({ type: 'refused', reason: 'not-a-member' })
  expectUntouched(site)
})

test('an oversized greeting ends the connection', async () => {
  const site = await (await TestSite.found()).start()
  const node = await stranger(async (channel) => {
    channel.send(Uint8Array.of(0xff, 0xff, 0x7f))
    await expect.poll(() => channel.status).toBe('aborted')
  })
  await expect(node.dial(addressOf(site))).rejects.toThrow('done')
  expectUntouched(site)
})

test('damaged or foreign membership files are explained', async () => {
  const [site, other] = await Promise.all([TestSite.found(), TestSite.found()])
  const { membership, key } = siteFolder(site.dir)
  writeFileSync(membership, readFileSync(siteFolder(other.dir).membership))
  await expect(site.start()).rejects.toThrow(/no valid certificate for the key/)
  writeFileSync(membership, '{"version": 2}')
  await expect(site.start()).rejects.toThrow(/upgrade peerbatch/)
  writeFileSync(membership, '{"ver')
  await expect(site.start()).rejects.toThrow(/membership.json.*backup/)
  writeFileSync(key, '')
  await expect(site.start()).rejects.toThrow(/site.key.*backup/)
})
