/** A packed tree's index: the blob that lists its packs, and by whose hash a job names the tree. */

import type { Blob } from '../../../protocols/files.ts'
import { type Pack, type PackedTree, TreeIndex } from '../../../protocols/software.ts'
import { orElse } from '../../base/errors.ts'
import type { BlobStore } from '../blob-store.ts'
import { blobOf } from '../hash-file.ts'
import { TransferError } from '../transfer-error.ts'

export function indexOf(packs: Pack[]): { tree: PackedTree; bytes: Buffer } {
  const bytes = Buffer.from(JSON.stringify({ version: 1, packs } satisfies TreeIndex))
  return { tree: { ...blobOf(bytes), ...sizesOf(packs) }, bytes }
}

/** Undefined unless the stored blob is an index, and its packs have the sizes that `tree` says. */
export async function readIndex(blobs: Pick<BlobStore, 'readPart'>, tree: PackedTree): Promise<Pack[] | undefined> {
  const text = String(await blobs.readPart(tree.sha256, 0, tree.sizeBytes + 1))
  const packs = TreeIndex.safeParse(orElse(undefined, () => JSON.parse(text))).data?.packs
  const { packedBytes, unpackedBytes } = sizesOf(packs ?? [])
  const isAsSaid = packedBytes === tree.packedBytes && unpackedBytes === tree.unpackedBytes
  return isAsSaid && Buffer.byteLength(text) === tree.sizeBytes ? packs : undefined
}

interface TreeFetch {
  blobs: BlobStore
  fetch(blobs: Blob[]): Promise<void>
  /** Called before the packs are asked for, so that they are kept as they arrive. */
  hold(packs: Pack[]): void
}

/** Brings the index, and then those of its packs that are not here yet. Rejects as `fetch` does. */
export async function fetchTree(tree: PackedTree, { blobs, fetch, hold }: TreeFetch): Promise<void> {
  await fetch([tree])
  const packs = await readIndex(blobs, tree)
  if (!packs) throw new TransferError('unavailable', `file ${tree.sha256} is not the index that the job says it is`)
  hold(packs)
  await fetch(packs)
}

function sizesOf(packs: Pack[]): Pick<PackedTree, 'packedBytes' | 'unpackedBytes'> {
  return {
    packedBytes: packs.reduce((sum, pack) => sum + pack.sizeBytes, 0),
    unpackedBytes: packs.reduce((sum, pack) => sum + pack.unpackedBytes, 0),
  }
}
