/** What a plain TCP connection gets of a slow link: the yardstick of the wide-area benchmark. */
import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { type LinkConditions, SlowLink } from '../links/slow-link.ts'
import { elapsedMs } from './figures.ts'

const BLOCK = Buffer.alloc(2 ** 20)

export interface BareTcp {
  /** From asking for the bytes until the last has come. */
  transferMs: number
  roundTripMs: number
}

/** The caller sends a line with a number, and gets that many bytes. */
export async function bareTcp(conditions: LinkConditions, bytes: number): Promise<BareTcp> {
  const server = createServer({ noDelay: true }, (socket) => {
    socket.on('error', () => {})
    socket.on('data', (line) => void send(socket, Number(String(line))))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const link = await SlowLink.open((server.address() as AddressInfo).port, conditions)
  const caller = connect({ port: link.port, host: '127.0.0.1', noDelay: true })
  const arriving = caller[Symbol.asyncIterator]()
  const fetch = async (count: number): Promise<void> => {
    caller.write(`${count}\n`)
    for (let left = count; left > 0; ) left -= (await arriving.next()).value.length
  }
  try {
    // The first exchange includes TCP's handshake.
    await fetch(1)
    return { roundTripMs: await elapsedMs(() => fetch(1)), transferMs: await elapsedMs(() => fetch(bytes)) }
  } finally {
    caller.destroy()
    link.close()
    server.close()
  }
}

async function send(socket: Socket, bytes: number): Promise<void> {
  for (let left = bytes; left > 0; left -= BLOCK.length) {
    await new Promise((resolve) => socket.write(BLOCK.subarray(0, left), resolve))
  }
}
