import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { encode } from 'it-length-prefixed'
import { expect, onTestFinished, test, vi } from 'vitest'
import '../../../../node/base/polyfill.ts'
import { BEAT_MS } from '../../../../node/net/overlay/keep-alive.ts'
import { Outbox } from '../../../../node/net/overlay/outbox.ts'
import { JobId, SiteId } from '../../../../protocols/ids.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import type { PeerMessage } from '../../../../protocols/peer.ts'
import { addressOf, rawLink } from './raw-peer.ts'
import { allConnected, federation, numbered, TestSite } from './sites.ts'

function large(placement: number, bytes = LIMITS.scriptLength): PeerMessage {
  return {
    type: 'assign',
    placement,
    floor: 1,
    job: JobId.parse('job'),
    user: 'owner',
    shape: { cpus: 1, memoryMiB: 0, gpus: 0 },
    template: { script: 'é'.repeat(bytes / 2), env: {}, inputs: [] },
    tasks: [{ task: 0, index: 0, attempt: 1 }],
    sites: {},
  }
}

test('messages arrive whole and in order, both ways, after onUp', async () => {
  const founder = await (await TestSite.found()).start()
  const a = await (await founder.invite('a')).start()
  a.overlay.send(founder.id, [numbered(0)])
  await expect.poll(() => founder.events).toEqual(['up a', 'messages a'])
  await allConnected([founder, a])

  const messages = Array.from({ length: 5_000 }, (_, at) => (at % 1_500 === 1 ? large(at) : numbered(at)))
  for (const message of messages) {
    a.overlay.send(founder.id, [message])
    founder.overlay.send(a.id, [message])
  }
  await expect.poll(() => [founder.received.length, a.received.length]).toEqual([5_001, 5_000])
  expect(a.received).toEqual(messages)
  expect(founder.received.slice(1)).toEqual(messages)
})

test('no frame passes the limit', () => {
  const outbox = new Outbox()
  const text = (bytes: number) => `"${'x'.repeat(bytes - 2)}"`
  expect(outbox.add(text(LIMITS.frameBytes - 1))).toBe(false)
  for (const json of ['1', '2', text(LIMITS.frameBytes - 2), '3']) outbox.add(json)
  const sizes = Array.from({ length: 4 }, () => outbox.takeFrame()?.byteLength)
  expect(sizes).toEqual(['[1,2]'.length, LIMITS.frameBytes, '[3]'.length, undefined])
  expect(outbox.bytes).toBe(0)
})

test('sites that dial each other at once come up once', async () => {
  const [founder, a] = await federation('a')
  await Promise.all([founder.overlay.stop(), a.overlay.stop()])
  for (const site of [founder, a]) site.events.length = 0
  await Promise.all([founder.start(), a.start()])
  // A dial that came before the other site listened drops the messages that wait for it.
  await allConnected([founder, a])
  founder.overlay.send(a.id, [numbered(1)])
  a.overlay.send(founder.id, [numbered(2)])
  await expect.poll(() => founder.events).toEqual(['up a', 'messages a'])
  await expect.poll(() => a.events).toEqual(['up founder', 'messages founder'])
})

test('a bad message costs only itself, and an oversized frame ends the link', async () => {
  const site = await (await TestSite.found()).start()
  const { id, stream } = await rawLink(site)
  const mixed = [numbered(1), { type: 'from-the-future' }, { type: 'decline' }, null, { ...numbered(2), extra: 1 }]
  for (const frame of ['not JSON', '{}', JSON.stringify(mixed)]) stream.send(encode.single(Buffer.from(frame)))
  await expect.poll(() => site.received).toEqual([numbered(1), numbered(2)])
  expect(site.logs.filter(({ msg }) => msg === 'dropped an invalid message')).toHaveLength(2)

  stream.send(Uint8Array.of(0xff, 0xff, 0xff, 0x7f))
  await expect.poll(() => site.events).toContain(`down ${id}`)
})

test('a peer that does not read has its link reset', async () => {
  const site = await (await TestSite.found()).start()
  const { id, stream } = await rawLink(site)
  stream.pause()
  const message = large(1)
  for (let sent = 0; sent <= 2 * LIMITS.frameBytes; sent += LIMITS.scriptLength) site.overlay.send(id, [message])
  expect(site.events).toEqual(['up raw'])
  await expect.poll(() => site.events).toContain(`down ${id}`)
})

test('sending to nobody does no harm', async () => {
  const [founder, a] = await federation('a')
  for (const id of [SiteId.parse('nobody'), founder.id]) founder.overlay.send(id, [numbered(0)])
  await expect(founder.overlay.openStream(SiteId.parse('nobody'), '/x', AbortSignal.timeout(60_000))).rejects.toThrow(
    /cannot reach nobody/,
  )
  founder.overlay.send(a.id, [numbered(1)])
  await expect.poll(() => a.received).toEqual([numbered(1)])
  expect(founder.overlay.peers().map(({ name }) => name)).toEqual(['a'])
})

test('a stream handler learns who is calling', async () => {
  const [founder, a] = await federation('a')
  await founder.overlay.handle('/who/1', async (stream, from) => {
    stream.send(Buffer.from(from.name))
    await stream.close()
  })
  let answer = ''
  for await (const chunk of await a.overlay.openStream(founder.id, '/who/1', AbortSignal.timeout(60_000))) {
    answer += Buffer.from(chunk.subarray())
  }
  expect(answer).toBe('a')
})

/** Two sites joined by a wire whose present connections can be made to swallow everything, closings included. */
async function overWire() {
  const founder = await (await TestSite.found()).start()
  const a = await founder.invite('a', { listen: 'none' })
  const port = Number(addressOf(founder).getComponents()[1]?.value)
  const sockets: Socket[] = []
  const wire = createServer((near) => {
    const far = connect(port, '127.0.0.1')
    near.pipe(far).pipe(near)
    for (const socket of [near, far]) sockets.push(socket.on('error', () => {}))
  })
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy()
    wire.close()
  })
  await new Promise<void>((resolve) => wire.listen(0, '127.0.0.1', resolve))
  const addresses = [`/ip4/127.0.0.1/tcp/${(wire.address() as AddressInfo).port}`]
  a.book.set(founder.id, { id: founder.id, name: 'founder', addresses })
  await allConnected([founder, await a.start()])
  return { founder, a, freeze: () => sockets.map((socket) => socket.unpipe()) }
}

test('a peer that restarts behind a dead connection comes up again at both ends', async () => {
  const { founder, a, freeze } = await overWire()
  freeze()
  await a.overlay.stop()
  expect(founder.events).toEqual(['up a'])
  await a.start()
  await expect.poll(() => founder.events).toEqual(['up a', `down ${a.id}`, 'up a'])
  founder.overlay.send(a.id, [numbered(1)])
  await expect.poll(() => a.events).toEqual(['up founder', 'up founder', 'messages founder'])
})

test('a connection that falls silent is replaced', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'], shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
  const { founder, a, freeze } = await overWire()
  freeze()
  await expect
    .poll(() => {
      vi.advanceTimersByTime(BEAT_MS)
      return a.events
    })
    .toContain(`down ${founder.id}`)
  await expect.poll(() => a.events.at(-1)).toBe('up founder')
})
