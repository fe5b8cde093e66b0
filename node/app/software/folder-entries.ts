/** Lists a folder of software, or an image's root, in the order in which it is packed. It reads no file's content. */
import { accessSync, constants, lstatSync, readdirSync, readlinkSync, type Stats } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, resolve } from 'node:path'
import { LIMITS } from '../../../protocols/limits.ts'
import { isWithin } from '../../../protocols/mount-rules.ts'
import { formatSize } from '../../../protocols/units.ts'
import { errorCode, InputError } from '../../base/errors.ts'
import { isFile, isFolder, isSiteFolder, realPathOf, SITE_KEY } from '../../base/optional-files.ts'
import { mayBeKey } from '../../base/private-files.ts'
import { sizeOf } from '../../files/packs/pack-format.ts'
import type { SourceEntry } from '../../files/packs/pack-tree.ts'
import { modifiedMsOf } from '../../files/tree-entry.ts'
import { kindOf } from './environments.ts'
import type { Filter, Selection } from './selection.ts'

const READABLE_BY_ALL = 0o444
/** What Node makes of bytes that are not UTF-8. */
const REPLACEMENT = '\uFFFD'
/** Python never changes these in place, so their folder's time stands for them. */
const BYTE_CODE = /__pycache__\/[^/]+\.pyc$/
const PYTHON_CODE = /\.(py|so)$/
/** Every host has its own of these. */
const HOSTS_OWN = /^\/(dev|proc|sys|run)(\/|$)|^\/(tmp|var\/tmp|s?bin|lib\d*|(usr|etc)(\/[^/]+)?)$/

/** The installers' settings at the top of an environment. They hold the logins of private channels and indexes. */
const INSTALLER_SETTINGS = /^(\.?condarc|\.mambarc|pip\.conf)$/

/** While these are as they were, so is the listing. */
export interface Observed {
  files: string[]
  /** The ctime of each. A folder's moves whenever an entry comes or goes. */
  changedMs: number[]
  /** The links that lead out of the folder, each with where it ends. */
  links: [link: string, real: string | null][]
}

interface FolderEntries {
  entries: SourceEntry[]
  observed: Observed
  leftOut: string[]
  followed: string[]
}

export interface ListingOptions {
  /** The flag, or the line of a file. */
  place: string
  takes?: Filter
  /** All that travels with this folder. An image has none, and its links stay as they are written. */
  selection?: Selection
}

/** Pipes, sockets and devices are left out. Stops as soon as a limit is passed. */
export function folderEntries(root: string, { place, takes, selection }: ListingOptions): FolderEntries {
  const observed: Observed = { files: [root], changedMs: [lstatSync(root).ctimeMs], links: [] }
  const listing: FolderEntries = { entries: [], observed, leftOut: [], followed: [] }
  const firstNames = new Map<string, string>()
  /** The real paths of the root, and of the folders that links were followed to, with their paths in the tree. */
  const tops = new Map([[root, '']])
  const isUnnamedProject = takes && selection?.folders.some((folder) => folder.root === root && folder.isEdited)
  let bytes = 0

  function isKeptBack(file: string): boolean {
    return isUnnamedProject === true && !PYTHON_CODE.test(file) && isFile(file) && mayBeKey(file)
  }

  function visitAll(folder: string, prefix: string, names: string[]): void {
    if (selection && names.includes(SITE_KEY) && isSiteFolder(folder)) {
      throw new InputError(`${place}: ${folder} is a site's folder, whose keys must not travel: move it out of ${root}`)
    }
    for (const name of names.sort()) {
      if (takes && !takes(prefix + name)) continue
      const file = `${folder}/${name}`
      try {
        if (isKeptBack(file)) listing.leftOut.push(`${file} (it may be a key: --software ${folder} sends it)`)
        else visit(file, prefix + name, false)
      } catch (error) {
        const code = errorCode(error)
        if (code === 'EACCES') listing.leftOut.push(`${file} (you may not read it)`)
        else if (code !== 'ENOENT') throw error
        else if (name.includes(REPLACEMENT)) listing.leftOut.push(`${file} (its name is not UTF-8)`)
      }
    }
  }

  function visit(file: string, path: string, isFollowed: boolean): void {
    const stats = lstatSync(file)
    if (!BYTE_CODE.test(path)) {
      observed.files.push(file)
      observed.changedMs.push(stats.ctimeMs)
    }
    if (stats.isFile()) {
      if ((stats.mode & READABLE_BY_ALL) !== READABLE_BY_ALL) accessSync(file, constants.R_OK)
      const inode = stats.nlink > 1 || isFollowed ? `${stats.dev} ${stats.ino}` : undefined
      const to = inode && firstNames.get(inode)
      if (inode && !to) firstNames.set(inode, path)
      add(to ? { entry: { path, kind: 'hardlink', to } } : fileEntry(path, file, stats))
    } else if (stats.isDirectory()) {
      // A folder that is a tree of its own needs only its mount point here.
      const names = selection?.isRoot(file) ? [] : readdirSync(file)
      add({ entry: { path, kind: 'folder', modifiedMs: modifiedMsOf(stats) } })
      visitAll(file, `${path}/`, names)
    } else if (stats.isSymbolicLink()) {
      const written = readlinkSync(file)
      const to = selection ? linkText(file, path, written, selection) : written
      if (to !== undefined) return add({ entry: { path, kind: 'link', modifiedMs: modifiedMsOf(stats), to } })
      const real = realPathOf(file) ?? file
      if (isFolder(real)) {
        tops.set(real, path)
        listing.followed.push(real)
      }
      visit(real, path, true)
    }
  }

  /** What the link must say to lead to the same content at a host. Undefined if that content must take its place. */
  function linkText(file: string, path: string, written: string, travelling: Selection): string | undefined {
    const next = resolve(dirname(file), written)
    const isDirect =
      !written.includes('/') || (realPathOf(dirname(next)) === dirname(next) && !climbsOut(path, written))
    if (file === `${root}/${path}` && isDirect && isWithin(next, root) && travelling.travels(next)) return written
    const real = realPathOf(file)
    observed.links.push([file, real ?? null])
    if (real === undefined) return written
    if (travelling.travels(real) || HOSTS_OWN.test(real)) return real
    // To follow a link to a folder above would send the user's whole project, or home.
    if ([homedir(), ...tops.keys()].some((top) => top !== real && isWithin(top, real)) || real === homedir())
      return real
    for (const [top, at] of tops) if (at !== '' && isWithin(real, top)) return `${root}/${at}${real.slice(top.length)}`
    return undefined
  }

  function add(found: SourceEntry): void {
    bytes += sizeOf(found.entry)
    const excess =
      (listing.entries.push(found) > LIMITS.softwareEntries && `${LIMITS.softwareEntries} files, folders and links`) ||
      (bytes > LIMITS.softwareBytes && formatSize(LIMITS.softwareBytes))
    if (!excess) return
    throw new InputError(`${place}: ${root} holds more than ${excess}, which is the limit: move data out of it`)
  }

  const isEnvironment = selection !== undefined && kindOf(root) !== 'folder'
  visitAll(
    root,
    '',
    readdirSync(root).filter((name) => !(isEnvironment && INSTALLER_SETTINGS.test(name))),
  )
  return listing
}

export function fileEntry(path: string, file: string, stats: Stats): SourceEntry {
  const executable = (stats.mode & 0o111) !== 0
  return {
    entry: { path, kind: 'file', modifiedMs: modifiedMsOf(stats), executable, sizeBytes: stats.size },
    source: { file, changedMs: stats.ctimeMs },
  }
}

/** A link that leaves its tree and comes back depends on the folders around it. */
function climbsOut(path: string, written: string): boolean {
  return written.split('/').filter((part) => part === '..').length >= path.split('/').length
}
