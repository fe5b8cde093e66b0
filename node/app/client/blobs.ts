/** Files to and from a node. They stream, and a download gets its name only once it is whole and checked. */

import { createHash, randomUUID } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { open, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { text } from 'node:stream/consumers'
import type { Blob } from '../../../protocols/files.ts'
import { ActionError } from '../../base/errors.ts'
import { blobOf, hashFile } from '../../files/hash-file.ts'
import type { Exchange, Transport } from './transport.ts'

/** Long enough for a node to sync a large file to a slow disk. */
const SILENCE_MS = 10 * 60_000

export async function upload(transport: Transport, file: string, known?: Blob): Promise<Blob> {
  const { sha256, sizeBytes } = known ?? (await hashFile(file))
  const changed = new ActionError(`${file} changed while it was being sent: wait until it is written, and try again`)
  async function* content(): AsyncGenerator<Buffer> {
    let left = sizeBytes
    for await (const chunk of createReadStream(file)) {
      left -= chunk.length
      if (left < 0) break
      yield chunk
    }
    if (left !== 0) throw changed
  }
  return put(transport, { sha256, sizeBytes }, content(), changed)
}

export function uploadBytes(transport: Transport, bytes: Uint8Array, known: Blob = blobOf(bytes)): Promise<Blob> {
  return put(transport, known, bytes, new ActionError(`the bytes do not have the hash ${known.sha256}`))
}

async function put(
  transport: Transport,
  { sha256, sizeBytes }: Blob,
  body: Exchange['body'],
  mismatch: Error,
): Promise<Blob> {
  const answer = await transport.send({
    method: 'PUT',
    path: `/blobs/${sha256}`,
    headers: { 'content-type': 'application/octet-stream', 'content-length': sizeBytes },
    body,
    silenceMs: SILENCE_MS,
  })
  if (![200, 201, 400].includes(answer.status)) await transport.resultOf(answer)
  await text(answer.body)
  if (answer.status === 400) throw mismatch
  return { sha256, sizeBytes }
}

export async function download(
  transport: Transport,
  sha256: string,
  toFile: string,
  signal?: AbortSignal,
): Promise<void> {
  const partial = join(dirname(toFile), `.peerbatch-${randomUUID()}.part`)
  const file = await open(partial, 'wx')
  try {
    for await (const chunk of read(transport, sha256, toFile, signal)) await file.appendFile(chunk)
    await file.sync()
    await rename(partial, toFile)
  } catch (error) {
    await rm(partial, { force: true })
    throw error
  } finally {
    await file.close()
  }
}

/** `name` is what an error calls the file. */
export async function* read(
  transport: Transport,
  sha256: string,
  name: string,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const path = `/blobs/${encodeURIComponent(sha256)}`
  const answer = await transport.send({ method: 'GET', path, silenceMs: SILENCE_MS, signal })
  if (answer.status !== 200) await transport.resultOf(answer)
  const hash = createHash('sha256')
  for await (const chunk of answer.body) {
    hash.update(chunk)
    yield chunk
  }
  if (hash.digest('hex') !== sha256) {
    throw new ActionError(
      `what ${transport.url} sent for ${name} does not match its hash: try again, and if it recurs check the node's disk`,
    )
  }
}
