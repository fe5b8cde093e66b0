/** The real JSON-RPC server and blob store, with a test's own answers in place of a scheduler. */
import { createHash } from 'node:crypto'
import { Readable } from 'node:stream'
import { pino } from 'pino'
import { onTestFinished } from 'vitest'
import type { Handlers } from '../../../../node/app/rpc/json-rpc.ts'
import { startRpcServer } from '../../../../node/app/rpc/server.ts'
import { BlobStore } from '../../../../node/files/blob-store.ts'
import { scratch } from '../../documents/scratch.ts'

export const sha256Of = (content: string | Buffer) => createHash('sha256').update(content).digest('hex')

export async function scriptedNode(handlers: Partial<Handlers> = {}, quotaBytes?: number) {
  const dir = scratch()
  const blobs = await BlobStore.open(dir, { quotaBytes })
  const uploaded: string[] = []
  const start = (port: number) =>
    startRpcServer({
      address: { host: '127.0.0.1', port },
      log: pino({ level: 'silent' }),
      authenticate: (token) => (token === 'secret' ? { user: 'owner' } : undefined),
      handlers: {
        'blob.missing': ({ sha256s }) => ({ missing: sha256s.filter((hash) => blobs.sizeOf(hash) === undefined) }),
        ...handlers,
      } as Handlers,
      blobs,
      onUploaded: (_caller, blob) => uploaded.push(blob.sha256),
      mayDownload: () => true,
    })
  let server = await start(0)
  onTestFinished(() => server.close())
  const { url } = server
  return {
    dir,
    url,
    token: 'secret',
    flags: ['--url', url, '--token', 'secret'],
    uploaded,
    store: (content: string) => blobs.put(sha256Of(content), Readable.from([Buffer.from(content)])),
    stop: () => server.close(),
    async restart() {
      await server.close()
      server = await start(Number(new URL(url).port))
    },
  }
}
