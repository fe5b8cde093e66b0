/** Refuses a `deliver` to a folder that the node's machine lacks. `peerbatch submit` then keeps it, and delivers by itself. */

import { stat } from 'node:fs/promises'
import { dirname } from 'node:path'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { errorCode, InputError } from '../../../base/errors.ts'

export async function assertDeliveryFolders(spec: JobSpec, home: string): Promise<void> {
  const folders = new Set([spec, ...Object.values(spec.steps ?? {})].flatMap(folderNeededBy))
  // The job may come from a machine with other folders. One that the node may not look into may be open to its user.
  for (const folder of folders) {
    if (
      await stat(folder).then(
        () => false,
        (error) => errorCode(error) === 'ENOENT',
      )
    ) {
      throw new InputError(`spec.deliver: there is no folder ${folder} at ${home}: create it, or name another`)
    }
  }
}

/** The folder that the job runs in, if outputs go back there. Else the one that its first target is made in. */
function folderNeededBy({ deliver = [], cwd }: Pick<JobSpec, 'deliver' | 'cwd'>): string[] {
  const own = deliver.find(({ to }) => to === cwd)
  return own ? [own.to] : deliver.slice(0, 1).map(({ to }) => dirname(to))
}
