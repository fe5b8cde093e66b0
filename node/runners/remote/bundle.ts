/** The one file that a rented machine downloads and runs, as scripts/bundle-worker.js built it. */
import { createHash } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { packagePath } from '../../base/package-path.ts'

interface Bundle {
  bytes: Buffer
  sha256: string
}

let loaded: Bundle | undefined

/** Read once, so that what is served matches the hash in user data even if peerbatch is upgraded meanwhile. */
export async function workerBundle(): Promise<Bundle> {
  if (loaded) return loaded
  const bytes = await readFile(packagePath('dist/worker.mjs'))
  loaded ??= { bytes, sha256: createHash('sha256').update(bytes).digest('hex') }
  return loaded
}
