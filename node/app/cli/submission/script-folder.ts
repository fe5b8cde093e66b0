/** What of a script's folder travels without being asked for. A script reads files that it never names, so that is nearly all. */
import { accessSync, constants, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename } from 'node:path'
import { LIMITS } from '../../../../protocols/limits.ts'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { formatSize } from '../../../../protocols/units.ts'
import { InputError, orElse } from '../../../base/errors.ts'
import { kindOf } from '../../software/environments.ts'
import { isSiteFolder, realPathOf } from '../../software/optional-files.ts'
import { type LocalEntry, localTree } from './local-tree.ts'

const KEY_FILE = /^(id_(rsa|dsa|ecdsa|ed25519)|credentials(\.json)?|kaggle\.json|.*\.(pem|p12|keytab))$/
const EARLIER_LOG = /^slurm-\d[\d_]*\.out$/
/** Everybody's files lie in these. */
export const COMMON_FOLDERS = ['/tmp', '/var/tmp', '/dev/shm']

/** Entries by their absolute paths, or why there are none. */
export type FolderListing = { entries: LocalEntry[]; bytes: number } | { why: string }

/** Hidden files, keys and sites' folders travel only if the user says so. */
export function isPrivate(path: string): boolean {
  const name = basename(path)
  return name.startsWith('.') || KEY_FILE.test(name) || isSiteFolder(path)
}

export function whyNeverWhole(folder: string): string | undefined {
  const real = realPathOf(folder) ?? folder
  if (isWithin(realPathOf(homedir()) ?? homedir(), real)) return 'is your home folder, or holds it'
  if (isSiteFolder(folder)) return "is a site's folder"
  return COMMON_FOLDERS.includes(real) ? "holds everybody's files" : undefined
}

/** `isLeftOut` is asked of each file and folder, beyond the rules here. */
export function listUnasked(tops: string[], isLeftOut: (path: string) => boolean): FolderListing {
  const takes = (path: string): boolean =>
    !isPrivate(path) && !EARLIER_LOG.test(basename(path)) && !isLeftOut(path) && isOrdinary(path)
  const entries: LocalEntry[] = []
  let bytes = 0
  try {
    for (const top of tops) {
      for (const entry of localTree(top, top, (message) => new InputError(message), takes)) {
        bytes += entry.source ? statSync(entry.source).size : 0
        if (bytes > LIMITS.scriptFolderBytes) return { why: `holds more than ${formatSize(LIMITS.scriptFolderBytes)}` }
        if (entries.push(entry) > LIMITS.scriptFolderEntries)
          return { why: `holds more than ${LIMITS.scriptFolderEntries} files` }
      }
    }
  } catch (error) {
    if (error instanceof InputError) return { why: `cannot be listed (${error.message})` }
    throw error
  }
  return { entries, bytes }
}

/** The script could not read the others at home either, and an environment travels as software. */
function isOrdinary(path: string): boolean {
  return orElse(false, () => {
    accessSync(path, constants.R_OK)
    const stats = statSync(path)
    return stats.isFile() || (stats.isDirectory() && kindOf(path) === 'folder' && !whyNeverWhole(path))
  })
}
