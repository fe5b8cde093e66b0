/**
 * Builds a tree on disk. It may be a stranger's, so it is checked first, and its links are made after all else: nothing
 * is ever written through one.
 */

import { chmod, lstat, lutimes, mkdir, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import pMap from 'p-map'
import type { TreeEntry } from '../../protocols/files.ts'
import { barePath, foldersAbove, isFile, isFolder, treeProblems } from '../../protocols/tree.ts'
import { errorCode } from '../base/errors.ts'
import { asFileTime } from './tree-entry.ts'

export const FILES_AT_ONCE = 6

/** Puts a file's content at `to`. */
export type PutFile = (file: TreeEntry, to: string) => Promise<void>

/** `root` must exist, and may hold the tree's folders already. */
export async function buildTree(root: string, entries: TreeEntry[], putFile: PutFile): Promise<void> {
  const [problem] = treeProblems(entries)
  if (problem) throw new Error(problem.message)
  const tree = [...new Map(entries.map((entry) => [entry.path, entry])).values()]
  for (const folder of foldersOf(tree)) await makeFolder(join(root, folder))
  await putFiles(root, tree.filter(isFile), putFile)
  for (const { path, link, modifiedMs } of tree) {
    if (link === undefined) continue
    await symlink(link, join(root, path))
    await setAttributes(join(root, path), { modifiedMs })
  }
  // The deepest first, as a folder's mode may bar the way to those in it.
  const folders = tree.filter(isFolder).sort((a, b) => b.path.length - a.path.length)
  for (const folder of folders) await setAttributes(join(root, folder.path), folder)
}

/** Those that it lists, and those that its paths imply. Each comes after the folders above it. */
export function foldersOf(tree: TreeEntry[]): Set<string> {
  const folders = new Set<string>()
  for (const entry of tree) {
    for (const folder of foldersAbove(entry.path)) folders.add(folder)
    if (isFolder(entry)) folders.add(barePath(entry))
  }
  return folders
}

/** The first failure is thrown only when no file is still being written, as the caller may then remove the tree. */
async function putFiles(root: string, files: TreeEntry[], putFile: PutFile): Promise<void> {
  const failures: unknown[] = []
  const put = async (file: TreeEntry): Promise<void> => {
    if (failures.length > 0) return
    await putFile(file, join(root, file.path))
    await setAttributes(join(root, file.path), { mode: file.executable ? 0o755 : 0o644, ...file })
  }
  await pMap(files, (file) => put(file).catch((error) => failures.push(error)), { concurrency: FILES_AT_ONCE })
  if (failures.length > 0) throw failures[0]
}

async function makeFolder(path: string): Promise<void> {
  try {
    await mkdir(path)
  } catch (error) {
    if (errorCode(error) !== 'EEXIST' || !(await lstat(path)).isDirectory()) throw error
  }
}

export async function setAttributes(
  path: string,
  { mode, modifiedMs }: Pick<TreeEntry, 'mode' | 'modifiedMs'>,
): Promise<void> {
  if (modifiedMs !== undefined) await lutimes(path, new Date(), asFileTime(modifiedMs))
  if (mode !== undefined) await chmod(path, mode)
}
