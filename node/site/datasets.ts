/** Checks the folders that site.yaml names as datasets. Tasks are shown all that is in them. */

import { isWithin } from '../../protocols/mount-rules.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import { InputError } from '../base/errors.ts'
import { realPathOf } from '../base/optional-files.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { hasEntries } from '../execution/task-files/attachments.ts'

export function assertNoSecretInDatasets(config: SiteConfig, site: SiteFolder, secrets: string[]): void {
  const real = (path: string): string => realPathOf(path) ?? path
  const jobFolders = config.runners.flatMap((runner) => ('folder' in runner && runner.folder) || [])
  for (const [name, folder] of Object.entries(config.datasets)) {
    const overlaps = (path: string): boolean => isWithin(real(path), real(folder)) || isWithin(real(folder), real(path))
    const secret = [...secrets, ...jobFolders].find(overlaps)
    if (!secret) continue
    throw new InputError(
      `${site.config}: datasets.${name}: tasks would see into ${secret}: name a folder that is apart from it`,
    )
  }
}

/** The folder may be on a disk that is mounted later, so this does not keep the node from starting. */
export async function troubleWithDatasets({ datasets }: SiteConfig): Promise<string[]> {
  const troubles: string[] = []
  for (const [name, folder] of Object.entries(datasets)) {
    if (!(await hasEntries(folder)))
      troubles.push(`datasets.${name}: ${folder} was missing or empty when the node started`)
  }
  return troubles
}
