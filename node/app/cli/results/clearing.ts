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
  renameSync,
  type Stats,
  statSync,
  unlinkSync,
} from 'node:fs'
import { dirname, join, posix } from 'node:path'
import type { TreeEntry } from '../../../../protocols/files.ts'
import { barePath, foldersAbove, isFolder, isInsidePath, isLink } from '../../../../protocols/tree.ts'
import { foldersOf } from '../../../files/build-tree.ts'
import { hashFile } from '../../../files/hash-file.ts'
import { readFetchNote, writeFetchNote } from './fetch-notes.ts'

/** INDEX or STEP/INDEX. */
const TASK_FOLDER = /^([^/]+\/)?\d+$/

export interface Results {
  jobId: string
  tree: TreeEntry[]
  /** One for each task that gets a folder of its own, whether or not it made anything. */
  taskFolders: string[]
  /** They are one step's, so the others' stay. */
  step?: string
}

export class Clearing {
  readonly moved: string[] = []
  /** Where they went. */
  hiddenFolder: string | undefined
  /** The files that are there already, with the right content. */
  readonly whole = new Set<string>()
  /** Folders that were there and are the user's, so that they keep their mode and date. */
  readonly usersFolders = new Set<string>()
  readonly #root: string
  /** The paths that are real folders, under real folders only. */
  readonly #entered = new Set(['.'])

  constructor(root: string) {
    this.#root = root
  }

  async clearFor(results: Results): Promise<void> {
    const { jobId, tree, step } = results
    const note = readFetchNote(this.#root)
    const earlier = new Set(note?.paths.filter(isInsidePath))
    const folders = foldersOf(tree)
    const wanted = new Set([...folders, ...tree.map(barePath)])
    const isInOtherStep = (path: string): boolean => step !== undefined && path.split(/[./]/)[0] !== step
    const staying = note?.jobId === jobId ? [...earlier].filter(isInOtherStep) : []
    const kept = new Set([...wanted, ...staying])

    for (const folder of folders) if (this.#look(folder)?.isDirectory() === false) this.#moveAside(folder)
    for (const entry of tree) if (!isFolder(entry)) await this.#makeRoomFor(entry)
    // In the working folder, one job's results are the next one's inputs.
    const isWorkingFolder = statSync(this.#root).ino === statSync('.').ino
    for (const path of earlier) {
      if (!kept.has(path) && (!isWorkingFolder || TASK_FOLDER.test(path)) && this.#look(path)) this.#moveAside(path)
    }
    if (note?.jobId !== jobId) this.#clearTaskFolders(results, kept, note === undefined)

    const ofTasks = new Set(results.taskFolders)
    for (const folder of folders) {
      if (!this.#look(folder)) continue
      const isResult = earlier.has(folder) || [folder, ...foldersAbove(folder)].some((path) => ofTasks.has(path))
      if (isResult) this.#unlock(folder)
      else this.usersFolders.add(folder)
    }
    writeFetchNote(this.#root, { jobId, paths: [...kept].filter((path) => !this.usersFolders.has(path)) })
  }

  async #makeRoomFor(entry: TreeEntry): Promise<void> {
    const stats = this.#look(entry.path)
    if (!stats) return
    const path = join(this.#root, entry.path)
    if (stats.isSymbolicLink() && readlinkSync(path) === entry.link) {
      this.#unlock(posix.dirname(entry.path))
      unlinkSync(path)
    } else if (!isLink(entry) && (await holds(path, stats, entry))) this.whole.add(entry.path)
    else this.#moveAside(entry.path)
  }

  /** A task's folder holds its results alone. Where no note tells what else an earlier fetch left, its name does. */
  #clearTaskFolders({ taskFolders }: Results, kept: Set<string>, guesses: boolean): void {
    const clear = (folder: string): void => {
      for (const path of this.#list(folder)) {
        if (!kept.has(path)) this.#moveAside(path)
        else if (this.#look(path)?.isDirectory()) clear(path)
      }
    }
    const used = taskFolders.filter((folder) => this.#look(folder)?.isDirectory())
    for (const folder of used) clear(folder)
    const ours = new Set(taskFolders)
    for (const parent of new Set(guesses ? used.map(posix.dirname) : [])) {
      for (const path of this.#list(parent)) {
        if (TASK_FOLDER.test(path) && !ours.has(path) && this.#look(path)?.isDirectory()) this.#moveAside(path)
      }
    }
  }

  #list(folder: string): string[] {
    return readdirSync(join(this.#root, folder)).map((name) => posix.join(folder, name))
  }

  /** Undefined if nothing is there, or a link or file lies on the way. */
  #look(path: string): Stats | undefined {
    const parent = posix.dirname(path)
    if (!this.#entered.has(parent) && !this.#look(parent)?.isDirectory()) return undefined
    const stats = lstatSync(join(this.#root, path), { throwIfNoEntry: false })
    if (stats?.isDirectory()) this.#entered.add(path)
    return stats
  }

  #moveAside(path: string): void {
    this.hiddenFolder ??= mkdtempSync(join(this.#root, `.replaced-${new Date().toISOString().slice(0, 10)}-`))
    const to = join(this.hiddenFolder, path)
    mkdirSync(dirname(to), { recursive: true })
    this.#unlock(posix.dirname(path))
    if (this.#entered.has(path)) this.#unlock(path)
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

async function holds(path: string, stats: Stats, { sizeBytes, sha256 }: TreeEntry): Promise<boolean> {
  if (!stats.isFile() || stats.size !== sizeBytes) return false
  return (await hashFile(path).catch(() => undefined))?.sha256 === sha256
}
