/** Checks that a new job's software and image are here whole, and are its user's. Knowing their hashes is not enough. */

import type { Blob } from '../../../../protocols/files.ts'
import { allTrees } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { InputError } from '../../../base/errors.ts'
import { readIndex } from '../../../files/packs/tree-index.ts'
import type { Storage } from '../../../site/storage.ts'
import { UPLOADS } from '../../../site/storage.ts'

export interface SoftwareComponents {
  storage: Pick<Storage, 'blobs' | 'software' | 'sizeFor' | 'pin' | 'unpin'>
}

/** From here on the packs are held through their index. */
export async function takeSoftware({ storage }: SoftwareComponents, user: string, spec: JobSpec): Promise<void> {
  const assertUploaded = ({ sha256, sizeBytes }: Blob): void => {
    if (storage.sizeFor(user, sha256) === sizeBytes) return
    throw new InputError(
      `spec: a part of the software or image has not been uploaded: PUT it to /blobs/${sha256} first`,
    )
  }
  for (const tree of allTrees(spec)) {
    assertUploaded(tree)
    storage.pin(UPLOADS, [tree.sha256])
    const packs = await readIndex(storage.blobs, tree)
    if (!packs) throw new InputError(`spec: ${tree.sha256} is not the index of a tree with these sizes: pack it again`)
    packs.forEach(assertUploaded)
    storage.software.add(tree, packs)
    storage.unpin(
      UPLOADS,
      packs.map(({ sha256 }) => sha256),
    )
  }
}
