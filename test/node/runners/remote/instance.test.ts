import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { awaitSpotNotice } from '../../../../node/cloud/ec2/spot-notice.ts'
import { generateSiteKey } from '../../../../node/net/trust/site-key.ts'
import { ticketFor } from '../../../../node/runners/remote/token-issuer.ts'
import { WorkerRegistry } from '../../../../node/runners/remote/worker-registry.ts'

test("an instance's ticket is always the same, and admits one key while the instance is expected", async () => {
  const folder = siteFolder(mkdtempSync(join(tmpdir(), 'peerbatch-')))
  onTestFinished(() => rmSync(folder.root, { recursive: true }))
  const key = await generateSiteKey()
  let expected = false
  const registry = () => new WorkerRegistry(folder, key, () => expected)
  const ticket = ticketFor(key, 'i-1')
  const admit = (peer) => registry().admit(peer, ticket, Date.now())

  expect(ticketFor(key, 'i-1')).toEqual(ticket)
  expect(admit('first')).toMatchObject({ type: 'refused', final: false })
  expected = true
  expect(admit('first')).toEqual({ type: 'admitted', worker: 'i-1' })
  expect(admit('second')).toMatchObject({ type: 'refused', final: true })
  expect(admit('first')).toEqual({ type: 'admitted', worker: 'i-1' })
  expected = false
  expect(admit('first')).toMatchObject({ type: 'refused' })
})

test('the spot notice is asked for with a session token', async () => {
  const server = createServer(({ method, url, headers }, response) => {
    const opens = method === 'PUT' && url === '/latest/api/token' && headers['x-aws-ec2-metadata-token-ttl-seconds']
    const asks = url === '/latest/meta-data/spot/instance-action' && headers['x-aws-ec2-metadata-token'] === 'session'
    response.writeHead(opens || asks ? 200 : 401, { connection: 'close' }).end(opens ? 'session' : '{}')
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  expect(await awaitSpotNotice(`http://127.0.0.1:${server.address().port}/`, AbortSignal.timeout(30_000))).toBe(true)
})
