/** Whether a job's text, inputs or software spell out a variable's name, and so may read it. */
import type { JobSpec } from '../../../../../protocols/job-spec.ts'
import { treesOf } from '../../../../../protocols/software-rules.ts'
import type { BlobStore } from '../../../../files/blob-store.ts'
import { decodePack } from '../../../../files/packs/pack-format.ts'
import { readIndex } from '../../../../files/packs/tree-index.ts'

const CHUNK_BYTES = 4 * 2 ** 20
/** A larger file is taken for data, unless it can be run. */
export const LARGEST_PROGRAM_BYTES = 64 * 2 ** 20

type Blobs = Pick<BlobStore, 'readPart' | 'sizeOf'>

/** `others` is the content of further files. */
export async function mentions(
  blobs: Blobs,
  spec: JobSpec,
  others: AsyncIterable<Buffer>,
  names: string[],
): Promise<boolean> {
  const overlap = Math.max(...names.map(({ length }) => length))
  let before: Buffer = Buffer.alloc(0)
  for (const source of [contentOf(blobs, spec), others]) {
    for await (const chunk of source) {
      const seam = Buffer.concat([before, chunk.subarray(0, overlap)])
      if (names.some((name) => chunk.includes(name) || seam.includes(name))) return true
      before = chunk.subarray(-overlap)
    }
  }
  return false
}

async function* contentOf(blobs: Blobs, spec: JobSpec): AsyncGenerator<Buffer> {
  yield Buffer.from(JSON.stringify(spec))
  for (const { sha256, mode = 0, executable } of spec.inputs) {
    const size = blobs.sizeOf(sha256) ?? 0
    if (size > LARGEST_PROGRAM_BYTES && !executable && !(mode & 0o100)) continue
    for (let at = 0; at < size; at += CHUNK_BYTES) yield blobs.readPart(sha256, at, Math.min(CHUNK_BYTES, size - at))
  }
  for (const tree of treesOf(spec)) {
    for (const pack of (await readIndex(blobs, tree)) ?? []) {
      yield (await decodePack(await blobs.readPart(pack.sha256, 0, pack.sizeBytes), pack)).content
    }
  }
}
