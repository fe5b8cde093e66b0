/**
 * Readies a folder for a job's results. What they would overwrite, and what would be mistaken for one of them, is
 * moved to a hidden folder there. Nothing is deleted, and no link is followed.
 */

import {
  chmodSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  renameSync,
  type Stats,
  statSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join, posix } from 'node:path'
import { z } from 'zod'
import type { TreeEntry } from '../../../../protocols/files.ts'
import { barePath, foldersAbove, isFolder, isInsidePath, isLink } from '../../../../protocols/tree.ts'
import { readJson } from '../../../base/durable-file.ts'
import { orElse } from '../../../base/errors.ts'
import { foldersOf } from '../../../files/build-tree.ts'
import { holds, sha256Of } from '../../../files/hash-file.ts'
import { userCache } from '../user-cache.ts'

/** INDEX or STEP/INDEX. */
const TASK_FOLDER = /^([^/]+\/)?\d+$/

export interface Results {
  jobId: string
  tree: TreeEntry[]
  /** One for each task that gets a folder of its own, whether or not it made anything. */
  taskFolders: string[]
  /** Set if only this step is fetched. The other steps' results then stay. */
  step?: string
}

export class DestinationFolder {
  /** The paths that were moved aside. */
  readonly moved: string[] = []
  /** Where they were moved to. */
  hiddenFolder: string | undefined
  /** The files that are there already, with the right content. */
  readonly alreadyFetched = new Set<string>()
  /** Folders that were there and are the user's, so that they keep their mode and date. */
  readonly usersFolders = new Set<string>()
  readonly #root: string
  /** The paths that are real folders, under real folders only. */
  readonly #realFolders = new Set(['.'])

  constructor(root: string) {
    this.#root = root
  }

  async prepareFor(results: Results): Promise<void> {
    const { jobId, tree, step } = results
    const record = readFetchRecord(this.#root)
    const earlier = new Set(record?.paths.filter(isInsidePath))
    const folders = foldersOf(tree)
    const wanted = new Set([...folders, ...tree.map(barePath)])
    const isInOtherStep = (path: string): boolean => step !== undefined && path.split(/[./]/)[0] !== step
    const staying = record?.jobId === jobId ? [...earlier].filter(isInOtherStep) : []
    const kept = new Set([...wanted, ...staying])

    for (const folder of folders) if (this.#statsOf(folder)?.isDirectory() === false) this.#moveAside(folder)
    for (const entry of tree) if (!isFolder(entry)) await this.#makeRoomFor(entry)
    // In the working folder, one job's results are the next one's inputs.
    const isWorkingFolder = statSync(this.#root).ino === statSync('.').ino
    for (const path of earlier) {
      if (!kept.has(path) && (!isWorkingFolder || TASK_FOLDER.test(path)) && this.#statsOf(path)) this.#moveAside(path)
    }
    if (record?.jobId !== jobId) this.#clearTaskFolders(results, kept, record === undefined)

    const ofTasks = new Set(results.taskFolders)
    for (const folder of folders) {
      if (!this.#statsOf(folder)) continue
      const isResult = earlier.has(folder) || [folder, ...foldersAbove(folder)].some((path) => ofTasks.has(path))
      if (isResult) this.#unlock(folder)
      else this.usersFolders.add(folder)
    }
    writeFetchRecord(this.#root, { jobId, paths: [...kept].filter((path) => !this.usersFolders.has(path)) })
  }

  async #makeRoomFor(entry: TreeEntry): Promise<void> {
    const stats = this.#statsOf(entry.path)
    if (!stats) return
    const path = join(this.#root, entry.path)
    if (stats.isSymbolicLink() && readlinkSync(path) === entry.link) {
      this.#unlock(posix.dirname(entry.path))
      unlinkSync(path)
    } else if (!isLink(entry) && (await holds(path, stats, entry))) this.alreadyFetched.add(entry.path)
    else this.#moveAside(entry.path)
  }

  /** A task's folder holds only its results. With no record of the last fetch, other tasks' folders are found by name. */
  #clearTaskFolders({ taskFolders }: Results, kept: Set<string>, guessesByName: boolean): void {
    const clear = (folder: string): void => {
      for (const path of this.#list(folder)) {
        if (!kept.has(path)) this.#moveAside(path)
        else if (this.#statsOf(path)?.isDirectory()) clear(path)
      }
    }
    const used = taskFolders.filter((folder) => this.#statsOf(folder)?.isDirectory())
    for (const folder of used) clear(folder)
    const ours = new Set(taskFolders)
    for (const parent of new Set(guessesByName ? used.map(posix.dirname) : [])) {
      for (const path of this.#list(parent)) {
        if (TASK_FOLDER.test(path) && !ours.has(path) && this.#statsOf(path)?.isDirectory()) this.#moveAside(path)
      }
    }
  }

  #list(folder: string): string[] {
    return readdirSync(join(this.#root, folder)).map((name) => posix.join(folder, name))
  }

  /** Undefined if nothing is there, or a link or file lies on the way. */
  #statsOf(path: string): Stats | undefined {
    const parent = posix.dirname(path)
    if (!this.#realFolders.has(parent) && !this.#statsOf(parent)?.isDirectory()) return undefined
    const stats = lstatSync(join(this.#root, path), { throwIfNoEntry: false })
    if (stats?.isDirectory()) this.#realFolders.add(path)
    return stats
  }

  #moveAside(path: string): void {
    this.hiddenFolder ??= mkdtempSync(join(this.#root, `.replaced-${new Date().toISOString().slice(0, 10)}-`))
    const to = join(this.hiddenFolder, path)
    mkdirSync(dirname(to), { recursive: true })
    this.#unlock(posix.dirname(path))
    if (this.#realFolders.has(path)) this.#unlock(path)
    renameSync(join(this.#root, path), to)
    this.moved.push(path)
  }

  /** An earlier result may have been a folder that cannot be written to. */
  #unlock(folder: string): void {
    const path = join(this.#root, folder)
    const { mode, uid } = statSync(path)
    if ((mode & 0o700) !== 0o700 && uid === process.getuid?.()) chmodSync(path, mode | 0o700)
  }
}

/**
 * What `fetch` last put in a folder, so that the next one can tell earlier results from the user's own files.
 * It is kept in the user's cache, as the folder itself should hold the results and nothing else.
 */
const FetchRecord = z.object({ jobId: z.string(), paths: z.array(z.string()) })
type FetchRecord = z.infer<typeof FetchRecord>

/** Undefined if there is none, or the cache was cleared. */
function readFetchRecord(folder: string): FetchRecord | undefined {
  return orElse(undefined, () => FetchRecord.parse(readJson(fileFor(folder))))
}

function writeFetchRecord(folder: string, record: FetchRecord): void {
  try {
    const file = fileFor(folder)
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    writeFileSync(file, JSON.stringify(record))
  } catch {
    // An account with no home folder can still fetch.
  }
}

/**
 * The name depends on the inode and its birth, so a folder keeps its record when it is renamed, and has none when it is
 * removed and made again. Where the file system records no birth, the path stands in.
 */
function fileFor(folder: string): string {
  const { ino, birthtimeMs } = statSync(folder)
  return join(userCache('fetched'), sha256Of(`${ino} ${birthtimeMs || realpathSync(folder)}`))
}
