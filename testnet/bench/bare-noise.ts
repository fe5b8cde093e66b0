/** The yardstick of transfers: zeros from one process to another over libp2p's TCP, Noise and yamux. No disk, no hash. */
import { execFile, fork } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import type { Libp2p, Stream } from '@libp2p/interface'
import { createLibp2p, multiaddr, noise, tcp, yamux } from '../../node/base/libp2p.ts'
import { widenWindow } from '../../node/base/stream-window.ts'
import { elapsedMs } from './figures.ts'

const PROTOCOL = '/zeros/1'
const CHUNK = Buffer.alloc(2 ** 20)
const SCRIPT = fileURLToPath(import.meta.url)
/** They spare the stream full collections, as a node spares its transfers. */
const V8_FLAGS = ['--heap-growing-percent=1000', '--no-allocation-site-pretenuring']

/** A transfer widens its window. That can speed a bare stream up or slow it down, so the quicker way counts. */
export async function bareNoiseMs(bytes: number): Promise<number> {
  return Math.min(await streamMs(bytes, { widens: false }), await streamMs(bytes, { widens: true }))
}

/** Both ends are new processes, which nothing that was measured before can have slowed down. */
async function streamMs(bytes: number, { widens }: { widens: boolean }): Promise<number> {
  const sender = fork(SCRIPT, ['send', String(bytes)], { execArgv: V8_FLAGS })
  try {
    const [address] = await once(sender, 'message')
    const args = [...V8_FLAGS, SCRIPT, widens ? 'receive-wide' : 'receive', String(bytes), address]
    return Number((await promisify(execFile)(process.execPath, args)).stdout)
  } finally {
    sender.kill()
  }
}

async function receiveMs(address: string, bytes: number, widens: boolean): Promise<number> {
  const receiver = await createNode([])
  try {
    const connection = await receiver.dial(multiaddr(address))
    return await elapsedMs(async () => {
      let received = 0
      const stream = await connection.newStream(PROTOCOL)
      if (widens) widenWindow(stream)
      for await (const piece of stream) received += piece.byteLength
      if (received < bytes) throw new Error(`the bare stream ended after ${received} bytes`)
    })
  } finally {
    await receiver.stop()
  }
}

function createNode(listen: string[]): Promise<Libp2p> {
  return createLibp2p({
    addresses: { listen },
    transports: [tcp()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    connectionMonitor: { enabled: false },
  })
}

async function sendZeros(stream: Stream, bytes: number): Promise<void> {
  for (let sent = 0; sent < bytes; sent += CHUNK.length) {
    stream.send(CHUNK)
    while (stream.writableNeedsDrain) await once(stream, 'drain')
  }
  await stream.close()
}

const [, script, role, bytes, address = ''] = process.argv
if (script === SCRIPT && role === 'send') {
  const node = await createNode(['/ip4/127.0.0.1/tcp/0'])
  await node.handle(PROTOCOL, (stream) => sendZeros(stream, Number(bytes)))
  process.on('disconnect', () => process.exit()).send?.(String(node.getMultiaddrs()[0]))
} else if (script === SCRIPT) {
  process.stdout.write(String(await receiveMs(address, Number(bytes), role === 'receive-wide')))
}
