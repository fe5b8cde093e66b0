/** Where software is unpacked for batch jobs: on the disk that compute hosts share, and closed to others on the cluster. */

import { chmodSync, chownSync, mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { orElse } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'

const NAME = 'software'

/** Every folder in which this site may have unpacked trees. */
export function softwareFolders(site: SiteFolder, { runners }: Pick<SiteConfig, 'runners'>): string[] {
  const shared = runners.flatMap((runner) => ('folder' in runner && runner.folder) || [])
  const inShared = (folder: string): string[] =>
    orElse([], () => readdirSync(folder)).flatMap((name) => (name.startsWith(NAME) ? join(folder, name) : []))
  return [site.software, ...new Set(shared.flatMap(inShared))]
}

/** The one in a runner's `folder`. Jobs under another account than the node's have one for their group. */
export function makeSoftwareFolder(shared: string, gid: number | undefined): string {
  const folder = join(shared, gid === undefined ? NAME : `${NAME}-${gid}`)
  mkdirSync(folder, { recursive: true, mode: 0o700 })
  if (gid === undefined) return folder
  chownSync(folder, -1, gid)
  chmodSync(folder, 0o750)
  return folder
}
