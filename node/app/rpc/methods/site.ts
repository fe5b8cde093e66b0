/** site.status and blob.missing. */

import type { Sha256 } from '../../../../protocols/ids.ts'
import type { Result } from '../../../../protocols/rpc.ts'
import { EMPTY_SHA256 } from '../../../../protocols/tree.ts'
import { VERSION } from '../../../base/version.ts'
import type { Site } from '../../../site/site.ts'
import { UPLOADS } from '../../../site/storage.ts'

export function status(site: Site): Omit<Result<'site.status'>, 'user'> {
  const { overlay, storage } = site
  const isolation = site.isolation.terms.kind ?? null
  return { ...overlay.self, version: VERSION, storage: storage.blobs.usage(), isolation, warnings: site.warnings() }
}

export function missingBlobs({ storage }: Site, hashes: Sha256[], user: string): Result<'blob.missing'> {
  const present = new Set(
    hashes.filter((sha256) => storage.userFiles.has(user, sha256) && storage.blobs.touch(sha256) !== undefined),
  )
  storage.pin(UPLOADS, present)
  return { missing: [...new Set(hashes)].filter((sha256) => !present.has(sha256) && sha256 !== EMPTY_SHA256) }
}
