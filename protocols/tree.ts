/**
 * A tree is how files travel: a list of paths, each a file, a folder or a link, with its mode and date.
 * Here are the rules that make a stranger's tree safe to build. The worker loads this, so it must not load zod.
 */
import { LIMITS } from './limits.ts'

/** That of an empty file, which every site has. Folders and links have no content, and carry it too. */
export const EMPTY_SHA256 = 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855'

/** Read, write and run, for owner, group and others. Set-user-id and its like never travel. */
export const MODE_BITS = 0o777

/** As many links in a row as Linux follows. */
export const MOST_LINKS = 40

/** The part of an entry that says where it lies, and what it is. files.ts has the schema of the whole. */
interface Named {
  path: string
  link?: string
}

export const isFolder = ({ path }: Named): boolean => path.endsWith('/')
export const isLink = ({ link }: Named): boolean => link !== undefined
export const isFile = (entry: Named): boolean => !isFolder(entry) && !isLink(entry)

/** The path without a folder's closing slash. */
export const barePath = ({ path }: Named): string => (path.endsWith('/') ? path.slice(0, -1) : path)

/** Whether `path` names something inside a folder, and can never lead out of it. */
export function isInsidePath(path: string): boolean {
  return !path.includes('\0') && path.split('/').every((part) => part !== '' && part !== '.' && part !== '..')
}

/** From the top down. */
export function foldersAbove(path: string): string[] {
  return Array.from(path.matchAll(/\/(?!$)/g), ({ index }) => path.slice(0, index))
}

/** From the top down, so the path itself comes last. */
export function withFoldersAbove(path: string): string[] {
  return [...foldersAbove(path), path]
}

/** Every path that a tree takes up, also the folders that it only implies. None ends with a slash. */
export function pathsTakenBy(tree: Named[]): Set<string> {
  return new Set(tree.flatMap((entry) => [...foldersAbove(entry.path), barePath(entry)]))
}

/** `job.outputs` gives a task's tree in two lists. */
export function outputTreeOf<Entry>(task: { files: Entry[]; foldersAndLinks?: Entry[] }): Entry[] {
  return [...task.files, ...(task.foldersAndLinks ?? [])]
}

/** The path that a link names, with '' for the top. Undefined if it is absolute, or climbs above the top. */
export function targetOf({ path, link = '' }: Named): string | undefined {
  if (link.startsWith('/')) return undefined
  const parts = path.split('/').slice(0, -1)
  for (const part of link.split('/')) {
    if (part === '..' && parts.pop() === undefined) return undefined
    if (part !== '..' && part !== '.' && part !== '') parts.push(part)
  }
  return parts.join('/')
}

/** The links that could lead out of the tree. After a link, `..` starts from where that leads, so it counts as out. */
export function escapingLinks<T extends Named>(tree: T[]): T[] {
  const links = tree.filter(isLink)
  const names = new Set(links.map(({ path }) => path.slice(path.lastIndexOf('/') + 1)))
  return links.filter((entry) => {
    const parts = entry.link?.split('/') ?? []
    const beforeLastClimb = parts.slice(0, Math.max(0, parts.lastIndexOf('..')))
    return targetOf(entry) === undefined || beforeLastClimb.some((part) => names.has(part))
  })
}

export interface TreeProblem {
  /** The entry's position in the tree. */
  at: number
  message: string
}

/** A tree without any can be built inside its folder, and none of its links leads out. An entry may be repeated. */
export function* treeProblems(tree: (Named & { sha256: string })[]): Generator<TreeProblem> {
  const placed = tree.map(({ path, link, sha256 }, at) => ({ path, link, sha256, at, key: `${path}/` }))
  for (const entry of placed) {
    const { path, at } = entry
    if (!isInsidePath(barePath(entry))) yield { at, message: `${path} would lie outside its folder` }
    if (isLink(entry) && isFolder(entry)) yield { at, message: `${path} would be both a link and a folder` }
  }
  for (const { path, link, at } of escapingLinks(placed)) {
    yield { at, message: `the link ${path} points to ${link}, outside its folder: send the file itself` }
  }
  // Sorted with a slash at its end, a path is followed at once by any that it clashes with.
  placed.sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
  for (const [position, { path, link, sha256, at }] of placed.entries()) {
    const before = placed[position - 1]
    if (before?.path === path && (before.sha256 !== sha256 || before.link !== link)) {
      yield { at: before.at, message: `two different files would both be ${path}: rename one` }
    } else if (before && path.startsWith(before.key)) {
      const kind = isLink(before) ? 'link' : 'file'
      yield { at, message: `${before.path} would be both a ${kind} and a folder: rename one` }
    }
  }
}

/** The limit that these inputs are past, in words. */
export function excessOfInputs(...trees: Named[][]): string | undefined {
  const entries = trees.reduce((sum, tree) => sum + tree.length, 0)
  if (entries <= LIMITS.inputFilesPerJob) return undefined
  if (trees.flat().filter(isFile).length > LIMITS.inputFilesPerJob) return `${LIMITS.inputFilesPerJob} files`
  return entries > LIMITS.entriesPerTree ? `${LIMITS.entriesPerTree} files, folders and links` : undefined
}
