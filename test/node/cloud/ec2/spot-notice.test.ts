import { once } from 'node:events'
import { createServer } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { awaitSpotNotice } from '../../../../node/cloud/ec2/spot-notice.ts'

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
