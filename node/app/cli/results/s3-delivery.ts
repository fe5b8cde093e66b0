/** Delivers a job's results to an S3 prefix, laid out as in a folder. They stream through this machine, and replace nothing. */

import { parseS3Address } from '../../../../protocols/addresses.ts'
import type { TreeEntry } from '../../../../protocols/files.ts'
import { barePath, foldersAbove, isFile, isFolder, targetOf } from '../../../../protocols/tree.ts'
import { firstFew } from '../../../../protocols/units.ts'
import { ActionError } from '../../../base/errors.ts'
import { blobOf } from '../../../files/hash-file.ts'
import { mapOrAbort } from '../../../remote-data/map-or-abort.ts'
import { explainS3Error, S3Bucket } from '../../../remote-data/s3-bucket.ts'
import { compareObject, putObject, type Upload } from '../../../remote-data/s3-upload.ts'
import type { Client } from '../../client/index.ts'
import { withReconnect } from '../connect.ts'
import { note } from '../output.ts'

const COMPARED_AT_ONCE = 16
const WRITTEN_AT_ONCE = 4
/** S3's own limit. */
const KEY_BYTES = 1024
/** Under this ending, `rclone copy --links` makes a link of an object again. */
const LINK_ENDING = '.rclonelink'

/** Refuses a bucket that is not there, and keys that are wrong. The right to list it is not needed. */
export async function checkPrefix(to: string): Promise<void> {
  const { bucket, prefix } = await open(to)
  await bucket.client.listObjectsV2({ Bucket: bucket.name, Prefix: prefix, MaxKeys: 1 }).catch((error: Error) => {
    if (error.name !== 'AccessDenied') throw explainS3Error(error, `--to: cannot use ${to}`)
  })
}

/** A second delivery writes only what the first did not. */
export async function deliver(client: Client, to: string, tree: TreeEntry[], interrupted: AbortSignal): Promise<void> {
  const { bucket, prefix } = await open(to)
  const uploads = uploadsOf(tree, prefix, client)
  const tooLong = uploads.find(({ key }) => Buffer.byteLength(key) > KEY_BYTES)
  if (tooLong)
    throw new ActionError(`S3 takes no key as long as ${tooLong.key}: fetch to a folder, or a shorter prefix`)
  const refuse = (taken: Upload[], outcome: string): ActionError => {
    const keys = firstFew(taken.map(({ key }) => key))
    return new ActionError(
      `s3://${bucket.name} has other content at ${keys}, so ${outcome}: choose another prefix with --to, or remove what is there`,
    )
  }

  const found = await mapOrAbort(uploads, COMPARED_AT_ONCE, interrupted, (upload, signal) =>
    compareObject(bucket, upload, signal),
  )
  const taken = uploads.filter((_, at) => found[at] === 'other')
  if (taken.length > 0) throw refuse(taken, 'nothing was delivered')
  const wanted = uploads.filter((_, at) => found[at] === 'nothing')
  await mapOrAbort(wanted, WRITTEN_AT_ONCE, interrupted, async (upload, signal) => {
    const isWritten = await withReconnect(() => putObject(bucket, upload, signal), { signal })
    if (!isWritten) throw refuse([upload], 'the delivery was stopped')
  })
}

async function open(to: string): Promise<{ bucket: S3Bucket; prefix: string }> {
  const { bucket, key } = parseS3Address(to)
  return { bucket: await S3Bucket.open(bucket), prefix: key === '' || key.endsWith('/') ? key : `${key}/` }
}

/** S3 has neither folders nor links. An empty folder becomes an empty object, and a link to a file a copy of it. */
function uploadsOf(tree: TreeEntry[], prefix: string, client: Client): Upload[] {
  const entries = new Map(tree.map((entry) => [entry.path, entry]))
  const filled = new Set(tree.flatMap(({ path }) => foldersAbove(path)))
  const small = (key: string, bytes: Buffer): Upload => ({ key, ...blobOf(bytes), content: () => [bytes] })
  const otherLinks: string[] = []
  const uploads = [...entries.values()].flatMap((entry): Upload[] => {
    const key = prefix + entry.path
    if (isFolder(entry)) return filled.has(barePath(entry)) ? [] : [small(key, Buffer.alloc(0))]
    const file = entry.link === undefined ? entry : entries.get(targetOf(entry) ?? '')
    if (file && isFile(file)) {
      return [
        {
          key,
          sha256: file.sha256,
          sizeBytes: file.sizeBytes,
          content: (signal) => client.read(file.sha256, { signal }),
        },
      ]
    }
    otherLinks.push(entry.path)
    return [small(key + LINK_ENDING, Buffer.from(entry.link ?? ''))]
  })
  if (otherLinks.length > 0) {
    note(
      `S3 has no links, so each of these becomes NAME${LINK_ENDING}, which holds its target: ${firstFew(otherLinks)}`,
    )
  }
  return uploads
}
