import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { type AddressInfo, connect, createServer } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { SlowLink } from '../../../testnet/links/slow-link.ts'

test('bytes cross whole and are counted, no sooner than the shared rate and the delay allow', async () => {
  const echo = createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket))
  await once(echo.listen(0, '127.0.0.1'), 'listening')
  const link = await SlowLink.open((echo.address() as AddressInfo).port, { latencyMs: 50, bytesPerSecond: 2e6 })
  onTestFinished(() => {
    link.close()
    echo.close()
  })
  const sent = [randomBytes(400_000), randomBytes(400_000)]
  const sinceMs = performance.now()
  const back = await Promise.all(sent.map((bytes) => buffer(connect(link.port, '127.0.0.1').end(bytes))))
  expect(performance.now() - sinceMs).toBeGreaterThan(400 + 50)
  expect(Buffer.concat(back).equals(Buffer.concat(sent))).toBe(true)
  expect([link.bytesToTarget, link.bytesFromTarget]).toEqual([800_000, 800_000])
})
