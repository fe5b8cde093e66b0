/** Writes an object from a stream, a large one in parts. It appears whole or not at all. */
import { createHash } from 'node:crypto'
import pMap from 'p-map'
import type { Blob } from '../../protocols/files.ts'
import { explainS3Error, type S3Bucket, statusOf } from './s3-bucket.ts'

const PART_BYTES = 8 * 2 ** 20
/** S3's own limit. */
const MOST_PARTS = 10_000
const PARTS_AT_ONCE = 3

export interface Upload extends Blob {
  key: string
  /** Otherwise another object at the key stays. */
  replaces?: boolean
  /** It must throw before it ends, if what it gave was not the file. */
  content(signal: AbortSignal): AsyncIterable<Uint8Array> | Iterable<Uint8Array>
}

/** What lies at the key. One who may write but not read is told of nothing, and relies on the write's condition. */
export async function compareObject(
  { client, name }: S3Bucket,
  { key, sha256, sizeBytes }: Upload,
  abortSignal: AbortSignal,
): Promise<'nothing' | 'same' | 'other'> {
  const object = { Bucket: name, Key: key }
  try {
    const { ContentLength, Metadata } = await client.headObject(object, { abortSignal })
    if (ContentLength !== sizeBytes) return 'other'
    if (Metadata?.sha256) return Metadata.sha256 === sha256 ? 'same' : 'other'
    const hash = createHash('sha256')
    const { Body } = await client.getObject(object, { abortSignal })
    for await (const chunk of Body as AsyncIterable<Uint8Array>) hash.update(chunk)
    return hash.digest('hex') === sha256 ? 'same' : 'other'
  } catch (error) {
    if (statusOf(error) === 404 || statusOf(error) === 403) return 'nothing'
    throw explainS3Error(error, `cannot look at s3://${name}/${key}`)
  }
}

/** False if another object has taken the key. What `content` throws passes unchanged. */
export async function putObject(bucket: S3Bucket, upload: Upload, abortSignal: AbortSignal): Promise<boolean> {
  const { client, name } = bucket
  const object = { Bucket: name, Key: upload.key }
  const Metadata = { sha256: upload.sha256 }
  const IfNoneMatch = upload.replaces ? undefined : '*'
  const partBytes = Math.max(PART_BYTES, Math.ceil(upload.sizeBytes / MOST_PARTS))
  const fail = (error: unknown): never => {
    throw explainS3Error(error, `cannot write s3://${name}/${upload.key}`)
  }
  // A write that is repeated because its answer was lost finds its own object in the way.
  const isWritten = (write: Promise<unknown>): Promise<boolean> =>
    write.then(
      () => true,
      async (error: unknown) =>
        (await compareObject(bucket, upload, abortSignal)) === 'same' || (statusOf(error) !== 412 && fail(error)),
    )

  if (upload.sizeBytes <= partBytes) {
    const chunks: Uint8Array[] = []
    for await (const chunk of upload.content(abortSignal)) chunks.push(chunk)
    const whole = { ...object, ...bodyOf(Buffer.concat(chunks)), Metadata, IfNoneMatch }
    return isWritten(client.putObject(whole, { abortSignal }))
  }

  const { UploadId } = await client.createMultipartUpload({ ...object, Metadata }).catch(fail)
  let isComplete = false
  let sent: Promise<unknown> = Promise.resolve()
  try {
    const sendPart = async (part: Buffer, at: number): Promise<{ PartNumber: number; ETag?: string }> => {
      const numbered = { ...object, ...bodyOf(part), UploadId, PartNumber: at + 1 }
      const sending = client.uploadPart(numbered, { abortSignal })
      sent = Promise.allSettled([sent, sending])
      return { PartNumber: at + 1, ETag: (await sending.catch(fail)).ETag }
    }
    const Parts = await pMap(partsOf(upload.content(abortSignal), partBytes), sendPart, { concurrency: PARTS_AT_ONCE })
    const completion = { ...object, UploadId, MultipartUpload: { Parts }, IfNoneMatch }
    return await isWritten(client.completeMultipartUpload(completion, { abortSignal }).then(() => (isComplete = true)))
  } finally {
    // Parts that are left behind show in no listing, and are paid for. One that is still on its way could outlive the abort.
    await sent
    if (!isComplete) await client.abortMultipartUpload({ ...object, UploadId }).catch(() => {})
  }
}

function bodyOf(Body: Buffer): { Body: Buffer; ContentMD5: string } {
  return { Body, ContentMD5: createHash('md5').update(Body).digest('base64') }
}

/** All but the last are of the same size, as some servers require. */
async function* partsOf(content: ReturnType<Upload['content']>, partBytes: number): AsyncGenerator<Buffer> {
  let [held, heldBytes]: [Uint8Array[], number] = [[], 0]
  for await (const chunk of content) {
    held.push(chunk)
    heldBytes += chunk.length
    while (heldBytes >= partBytes) {
      const joined = Buffer.concat(held)
      held = [joined.subarray(partBytes)]
      heldBytes -= partBytes
      yield joined.subarray(0, partBytes)
    }
  }
  if (heldBytes > 0) yield Buffer.concat(held)
}
