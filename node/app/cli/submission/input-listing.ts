/** Lists a job's inputs among this machine's files. */

import { existsSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { globSync } from 'glob'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { isFile as isRegularFile, isSiteFolder } from '../../../base/optional-files.ts'
import {
  type InputFiles,
  type ListedInput as Listed,
  listInputsAmong,
} from '../../../documents/drafts/input-listing.ts'
import type { InputRequest } from '../../../documents/drafts/job-draft.ts'
import type { RemoteFile } from '../../../remote-data/downloader.ts'
import { withHome } from '../home-path.ts'
import { mayBeKey } from '../script-body/private-data.ts'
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

/** Only a file inside the folder travels without being asked for, and none that may be a key, is hidden or is a site's. */
export function isImpliable(path: string, folder: string): boolean {
  const file = resolve(folder, path)
  return !/^[/~]|(^|\/)\.(?!\/)/.test(path) && isRegularFile(file) && !isSiteFolder(dirname(file)) && !mayBeKey(file)
}
