/** moto, an independent emulator of AWS, on loopback. The addresses that it hands out look real: never dial them. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { expect } from 'vitest'

export interface Moto {
  endpoint: string
  stop(): Promise<void>
}

export async function startMoto(): Promise<Moto> {
  const server = spawn('moto_server', ['-H', '127.0.0.1', '-p', '0'], {
    stdio: ['ignore', 'ignore', 'pipe'],
    env: { ...process.env, AWS_EC2_METADATA_DISABLED: 'true' },
  })
  const closed = once(server, 'close')
  const endpoint = await new Promise<string>((resolve, reject) => {
    let said = ''
    server.stderr.on('data', (chunk) => {
      said += chunk
      const url = /Running on (http:\/\/127\.0\.0\.1:\d+)\s/.exec(said)?.[1]
      if (url) resolve(url)
    })
    closed.then(() => reject(new Error(`moto_server ended: ${said}`)), reject)
  })
  // moto loads EC2 at the first call, which on a busy machine takes longer than the product waits for an answer.
  const authorization =
    'AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/ec2/aws4_request, SignedHeaders=host, Signature=0'
  const body = new URLSearchParams({ Action: 'DescribeVpcs', Version: '2016-11-15' })
  expect((await fetch(endpoint, { method: 'POST', headers: { authorization }, body })).status).toBe(200)
  return {
    endpoint,
    async stop() {
      server.kill('SIGKILL')
      await closed
    },
  }
}
