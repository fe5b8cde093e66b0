/** Where a blob lies in a store. The local worker reads its inputs straight from there. */
import { join } from 'node:path'
import type { Sha256 } from '../../protocols/ids.ts'

export function blobPath(store: string, sha256: Sha256): string {
  return join(store, sha256.slice(0, 2), sha256)
}
