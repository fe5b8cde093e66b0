/**
 * What a task finds in its folder without getting a copy: its shared inputs and its datasets. Each is mounted read-only
 * over an empty file or folder, which is staged as an input.
 */

import { realpathSync } from 'node:fs'
import { opendir } from 'node:fs/promises'
import type { InputEntry } from '../../../protocols/files.ts'
import {
  barePath,
  EMPTY_SHA256,
  foldersAbove,
  isFile,
  isFolder,
  isLink,
  pathsTakenBy,
} from '../../../protocols/tree.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { append } from '../../../src/model/collections/multimap.ts'
import { totalBytes } from './disk-space.ts'
import type { Project } from './project-code.ts'

/** Each slows a task's start. Of more, the smallest are copied. */
const MOST_MOUNTS = 200
const WRITE_BITS = 0o222

export interface Attachment {
  /** In the task's folder. */
  path: string
  /** On the host. */
  source: string
}

/** What a task's `mounts` need in its folder. */
export interface Additions {
  /** What is mounted or is the working folder, and is no input. */
  newFolders: InputEntry[]
  /** Empty files and folders that are mounted over. They are never outputs. */
  mountPoints: InputEntry[]
  projects: Project[]
}

export interface TaskFiles {
  /** To be staged in the task's folder. Those that say `shared` are never outputs. */
  copied: InputEntry[]
  /** To be linked into the folder that the sources lie in. */
  linked: InputEntry[]
  attached: Attachment[]
  projects: Project[]
}

/** `linkFolder` is where shared inputs will be linked. Without one the machine cannot mount, and they are copied. */
export function planTaskFiles(
  { inputs: given, datasets = [] }: Launch,
  { newFolders, mountPoints, projects }: Additions,
  linkFolder: string | undefined,
): TaskFiles {
  const inputs = [...newFolders, ...given]
  if (datasets.length === 0 && !inputs.some(({ shared }) => shared)) {
    return { copied: [...mountPoints, ...inputs], linked: [], attached: [], projects }
  }
  // A folder that holds a mount point is the task's own, and only what else is in it can be shared.
  const own = mountPoints.map((point) => ({ ...point, shared: false }))
  const mounted = linkFolder === undefined ? [] : sharedRoots([...own, ...inputs]).slice(0, MOST_MOUNTS)
  const linked = new Set(mounted.flatMap(({ entries }) => entries))
  const empty = (path: string): InputEntry => ({ path, sha256: EMPTY_SHA256, sizeBytes: 0, shared: true })
  return {
    projects,
    copied: [
      ...mountPoints,
      ...inputs.filter((input) => !linked.has(input)).map(readOnlyIfShared),
      ...mounted.map(({ path }) => empty(path)),
      ...datasets.map(({ name }) => empty(`${name}/`)),
    ],
    linked: [...linked],
    attached: [
      ...mounted.map((root) => ({ path: barePath(root), source: `${linkFolder}/${barePath(root)}` })),
      ...datasets.map(({ name, folder }) => ({ path: name, source: folder })),
    ],
  }
}

/** The outermost files and folders that are shared with all that is in them, the largest first. */
function sharedRoots(inputs: InputEntry[]): { path: string; entries: InputEntry[] }[] {
  const mixed = pathsTakenBy(inputs.filter((input) => !input.shared))
  const whole = new Set(
    inputs.filter((input) => input.shared && isFolder(input) && !mixed.has(barePath(input))).map(barePath),
  )
  const roots = new Map<string, InputEntry[]>()
  for (const input of inputs) {
    if (!input.shared || mixed.has(barePath(input))) continue
    const folder = foldersAbove(input.path).find((path) => whole.has(path))
    if (folder !== undefined) append(roots, `${folder}/`, input)
    else if (!isLink(input)) append(roots, input.path, input)
  }
  const sized = Array.from(roots, ([path, entries]) => ({ path, entries, bytes: totalBytes(entries) }))
  return sized.sort((a, b) => b.bytes - a.bytes)
}

function readOnlyIfShared(input: InputEntry): InputEntry {
  if (!input.shared || !isFile(input)) return input
  return { ...input, mode: (input.mode ?? (input.executable ? 0o755 : 0o644)) & ~WRITE_BITS }
}

/** What goes before a task that has no sandbox. Call it once the task's folder exists. */
export function attachingPrefix(attached: Attachment[], taskFolder: string): string[] {
  if (attached.length === 0) return []
  const top = realpathSync.native(taskFolder)
  const mounts = attached.flatMap(({ path, source }) => ['--ro-bind', source, `${top}/${path}`])
  return ['bwrap', '--dev-bind', '/', '/', ...mounts, '--']
}

/** An empty folder is most likely a disk that is not mounted, and a task must not take it for the data. */
export async function assertDatasets({ datasets = [] }: Launch): Promise<void> {
  for (const { name, folder } of datasets) {
    if (!(await hasEntries(folder))) throw new Error(`the folder of the dataset ${name} is missing or empty`)
  }
}

export async function hasEntries(folder: string): Promise<boolean> {
  const entries = await opendir(folder).catch(() => undefined)
  for await (const _entry of entries ?? []) return true
  return false
}
