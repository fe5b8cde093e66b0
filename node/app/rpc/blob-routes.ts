/** PUT and GET /blobs/SHA256, and POST /blobs for a file whose hash is not known. All stream. A blob that the caller may not read looks absent. */

import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import type { Blob } from '../../../protocols/files.ts'
import { Sha256 } from '../../../protocols/ids.ts'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
import { InputError } from '../../base/errors.ts'
import type { BlobStore } from '../../files/blob-store.ts'
import { assertMayChange, type Call, type Caller } from '../service/access.ts'
import { declaredBytes, streamBody } from './request-body.ts'

export interface BlobRouteOptions {
  blobs: BlobStore
  /** The caller has shown that it has these bytes. Runs before the upload is acknowledged. */
  onUploaded: (caller: Caller, blob: Blob) => void
  mayDownload: (caller: Caller, sha256: Sha256) => boolean
}

type BlobRoute = { Params: { '*': string } }

/** A user's file may be a web page. A browser must only ever save it, as it would run with the dashboard's rights. */
export const NEVER_SHOWN = {
  'content-disposition': 'attachment',
  'content-security-policy': "default-src 'none'; sandbox allow-downloads",
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
}

export function addBlobRoutes(app: FastifyInstance, { blobs, onUploaded, mayDownload }: BlobRouteOptions): void {
  async function upload(request: FastifyRequest, reply: FastifyReply, sha256?: Sha256): Promise<FastifyReply> {
    const { caller, signal } = request.getDecorator<Call>('call')
    assertMayChange(caller)
    const [content, sizeBytes] = [streamBody(request.raw, reply.raw), declaredBytes(request.raw)]
    const blob = await (sha256 ? blobs.put(sha256, content, sizeBytes) : blobs.putUnhashed(content, sizeBytes))
    // The node may be stopping, and have closed what `onUploaded` writes to.
    signal.throwIfAborted()
    onUploaded(caller, blob)
    return reply.code(201).send(blob)
  }
  app.put<BlobRoute>('/blobs/*', (request, reply) => upload(request, reply, hashOf(request)))
  app.post('/blobs', (request, reply) => upload(request, reply))

  app.route<BlobRoute>({
    method: ['GET', 'HEAD'],
    url: '/blobs/*',
    handler: async (request, reply) => {
      const sha256 = hashOf(request)
      const { caller } = request.getDecorator<Call>('call')
      const sizeBytes = mayDownload(caller, sha256) ? blobs.sizeOf(sha256) : undefined
      if (sizeBytes === undefined) {
        throw new RpcError(RPC_ERROR.notFound, `you have no file ${sha256} here: job.outputs lists a job's files`)
      }
      reply.type('application/octet-stream').headers({ ...NEVER_SHOWN, 'content-length': sizeBytes })
      return reply.send(
        request.method === 'GET' && sizeBytes > 0 ? blobs.read(sha256, { end: sizeBytes - 1 }) : undefined,
      )
    },
  })
}

function hashOf(request: FastifyRequest<BlobRoute>): Sha256 {
  const hash = Sha256.safeParse(request.params['*'])
  if (hash.success) return hash.data
  throw new InputError("after /blobs/ comes the file's SHA-256 as 64 lower-case hex digits, as sha256sum prints it")
}
