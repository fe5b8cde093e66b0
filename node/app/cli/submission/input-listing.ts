/** Lists a job's inputs among this machine's files. */

import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { globSync } from 'glob'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { firstFew } from '../../../../protocols/units.ts'
import { isFile as isRegularFile, isSiteFolder } from '../../../base/optional-files.ts'
import { isPrivate } from '../../../base/private-files.ts'
import {
  type InputFiles,
  type ListedInput as Listed,
  listInputsAmong,
} from '../../../documents/drafts/input-listing.ts'
import type { InputRequest } from '../../../documents/drafts/job-draft.ts'
import type { RemoteFile } from '../../../remote-data/downloader.ts'
import { withHome } from '../home-path.ts'
import { localTree } from './local-tree.ts'

export interface ListedInput extends Listed {
  /** Where the content lies, if at an address. `sha256` then only stands in for its hash. */
  remote?: RemoteFile
}

const LOCAL_FILES: InputFiles = {
  expand: withHome,
  has: existsSync,
  matching: (glob, folder) => globSync(glob, { cwd: folder }),
  isImpliable,
  treeAt: localTree,
}

export function listInputs(requests: InputRequest[], spec: JobSpec): ListedInput[] {
  return listInputsAmong(LOCAL_FILES, requests, spec)
}

/** Only a file inside the folder travels without being asked for, and no private one. */
export function isImpliable(path: string, folder: string): boolean {
  return isFileInside(path, folder) && !isPrivate(resolve(folder, path), folder) && !isSiteFolder(folder)
}

export function isFileInside(path: string, folder: string): boolean {
  return !/^[/~]|(^|\/)\.\.\//.test(path) && isRegularFile(resolve(folder, path))
}

export function remarkOnPrivate(paths: string[]): string {
  return `these may be private, and stay behind: ${firstFew(paths)} (if the job reads one, name it with --inputs)`
}
