import { once } from 'node:events'
import { createServer } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { createLibp2p, multiaddr, tcp } from '../../../../node/base/libp2p.ts'
import { openSocket } from '../../../../node/net/relay/sockets.ts'
import { readHttpLine } from '../../../../node/net/relay/stream-headers.ts'

test('a socket outlives the time limit of its dial', async () => {
  const echo = createServer((socket) => socket.on('error', () => {}).pipe(socket)).listen(0, '127.0.0.1')
  onTestFinished(() => void echo.close())
  await once(echo, 'listening')
  const { logger } = await createLibp2p({ start: false })
  const dial = new AbortController()
  const socket = await openSocket(
    tcp()({ logger }),
    multiaddr(`/ip4/127.0.0.1/tcp/${echo.address().port}`),
    dial.signal,
  )
  dial.abort()
  socket.send(Buffer.from('still here\r\n\r\n'))
  expect(await readHttpLine(socket)).toBe('still here')
  await socket.close()
})
