/** moto, an independent emulator of AWS, on loopback. The addresses that it hands out look real: never dial them. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'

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
  return {
    endpoint,
    async stop() {
      server.kill('SIGKILL')
      await closed
    },
  }
}
