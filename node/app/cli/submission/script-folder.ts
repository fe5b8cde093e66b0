/** What of a script's folder travels without being asked for. A script reads files that it never names, so that is nearly all. */
import { accessSync, constants, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, relative } from 'node:path'
import { LIMITS } from '../../../../protocols/limits.ts'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { counted, firstFew, formatSize } from '../../../../protocols/units.ts'
import { InputError, orElse } from '../../../base/errors.ts'
import { isFile, isSiteFolder, realPathOf, textOf } from '../../../base/optional-files.ts'
import { isHiddenOrInSite, isPrivate } from '../../../base/private-files.ts'
import { kindOf } from '../../software/environments.ts'
import type { Mention, Obstacle, Place } from '../script-body/findings.ts'
import { isKnown } from '../script-body/shell-state.ts'
import { importsIn, modulesUnder } from '../software/python-imports.ts'
import { remarkOnPrivate } from './input-listing.ts'
import { type LocalEntry, localTree } from './local-tree.ts'

const EARLIER_LOG = /^slurm-\d[\d_]*\.out$/
/** Everybody's files lie in these. */
export const COMMON_FOLDERS = ['/tmp', '/var/tmp', '/dev/shm']

/** Entries and the keys that were left out, by their absolute paths, or why there are none. */
type FolderListing = { entries: LocalEntry[]; keys: string[]; bytes: number } | { why: string }

/** A file or folder that exists, and that a word of the script may name. */
export type NamedFile = Mention & { file: string }

interface FolderUse {
  named: NamedFile[]
  isLeftOut(path: string): boolean
  /** --inputs has chosen among its files. */
  isChosen: boolean
  /** Where the script starts a program that may read any file of the folder. */
  program?: Place
}

interface FolderContent {
  entries: LocalEntry[]
  remarks: string[]
  obstacle?: Obstacle
}

/** All of a folder travels if it can. If it cannot, or if --inputs has chosen, the files that the script names do. */
export function contentOf(folder: string, { named, isLeftOut, isChosen, program }: FolderUse): FolderContent {
  const remarksOn = (keys: string[]): string[] =>
    keys.length > 0 ? [remarkOnPrivate(keys.map((key) => relative(folder, key)))] : []
  const never = whyNeverWhole(folder)
  const whole = isChosen || never ? { why: never } : listUnasked([folder], isLeftOut)
  if ('entries' in whole) {
    const logs = listUnasked(
      named.map(({ file }) => file).filter((file) => EARLIER_LOG.test(basename(file))),
      isLeftOut,
    )
    const size = `${counted(whole.entries.filter(({ source }) => source).length, 'file')}, ${formatSize(whole.bytes)}`
    return {
      entries: [...whole.entries, ...('entries' in logs ? logs.entries : [])],
      remarks: [
        `${folder} travels, without hidden files and keys: ${size} (--inputs chooses among them)`,
        ...remarksOn(whole.keys),
      ],
    }
  }

  const isLiteral = ({ path, use, file }: NamedFile): boolean => isKnown(path) && use !== 'test' && isFile(file)
  const wanted = named.filter((each) => !isChosen || isLiteral(each)).map(({ file }) => file)
  const imported = wanted.flatMap((file) =>
    file.endsWith('.py') ? modulesUnder(dirname(file), importsIn(textOf(file))) : [],
  )
  const files = [...new Set([...wanted, ...imported.filter((file) => !isLeftOut(file))])]
  const some = files.includes(folder) ? { why: whole.why } : listUnasked(files, isLeftOut)
  if (program || !('entries' in some)) {
    const why = whole.why
      ? `${folder} ${whole.why}, so it does not travel`
      : `what it names in ${folder} is too much to travel`
    const reason = `${why} unasked: name what the script reads with --inputs or --shared`
    return { entries: [], remarks: [], obstacle: { place: program ?? named[0]?.place ?? { line: 1 }, reason } }
  }
  const list = firstFew(files.map((file) => relative(folder, file)))
  const remark = isChosen
    ? `of ${folder}, only the --inputs travel${list && `, and what the script names: ${list}`}`
    : `${folder} ${whole.why}, so only what the script names travels: ${list || 'nothing'}`
  return { entries: some.entries, remarks: [remark, ...remarksOn(some.keys)] }
}

function whyNeverWhole(folder: string): string | undefined {
  const real = realPathOf(folder) ?? folder
  if (isWithin(realPathOf(homedir()) ?? homedir(), real)) return 'is your home folder, or holds it'
  if (isSiteFolder(folder)) return "is a site's folder"
  return COMMON_FOLDERS.includes(real) ? "holds everybody's files" : undefined
}

/** `isLeftOut` is asked of each file and folder, beyond the rules here. */
function listUnasked(tops: string[], isLeftOut: (path: string) => boolean): FolderListing {
  const keys: string[] = []
  const takes = (path: string): boolean => {
    if (EARLIER_LOG.test(basename(path)) || isLeftOut(path)) return false
    if (!isPrivate(path)) return isOrdinary(path)
    if (!isHiddenOrInSite(path)) keys.push(path)
    return false
  }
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
  return { entries, keys, bytes }
}

/** The script could not read the others at home either, and an environment travels as software. */
function isOrdinary(path: string): boolean {
  return orElse(false, () => {
    accessSync(path, constants.R_OK)
    const stats = statSync(path)
    return stats.isFile() || (stats.isDirectory() && kindOf(path) === 'folder' && !whyNeverWhole(path))
  })
}
