/**
 * Builds an attempt's shared inputs out of hard links to the stored files, so that they take no time and no space.
 * The task sees them only through a read-only mount. A link shares its file's mode and date, which the store has no use
 * for, so the first to link a file gives it the input's.
 */

import { randomUUID } from 'node:crypto'
import {
  chmodSync,
  constants,
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
} from 'node:fs'
import { copyFile, mkdir } from 'node:fs/promises'
import { join } from 'node:path'
import type { InputEntry } from '../../../protocols/files.ts'
import { EMPTY_SHA256, isFolder, MODE_BITS } from '../../../protocols/tree.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { errorMessage, orElse, unlessMissing } from '../../base/errors.ts'
import { blobPath } from '../../files/blob-path.ts'
import { buildTree, foldersOf } from '../../files/build-tree.ts'
import { syncPath } from '../../files/disk-sync.ts'
import { asFileTime, modifiedMsOf } from '../../files/tree-entry.ts'
import { copyInput } from './inputs.ts'

/** How long a copy on another disk outlasts the last job that linked it. */
export const SPARE_COPY_MS = 30_000

/** The copies that are being made, by their paths. */
const copying = new Map<string, Promise<void>>()

interface Linking {
  blobs: string
  to: string
  /** Where `to` may be on another disk than the store: a folder on that disk, for one copy of each file. */
  copies?: string
}

export async function linkSharedInputs(inputs: InputEntry[], { blobs, to, copies }: Linking): Promise<void> {
  if (inputs.length === 0) return
  await mkdir(to)
  const isApart = copies !== undefined && statSync(to).dev !== statSync(blobs).dev
  // Whichever account runs the task must be able to read them.
  const modeOf = (input: InputEntry): number =>
    isFolder(input) || input.executable || (input.mode ?? 0) & 0o100 ? 0o755 : 0o644
  const above = Array.from(foldersOf(inputs), (path) => ({ path: `${path}/`, sha256: EMPTY_SHA256, sizeBytes: 0 }))
  const tree = [...above, ...inputs].map((input) => ({ ...input, mode: modeOf(input) }))
  chmodSync(to, 0o755)
  await buildTree(to, tree, async (file, path) => {
    const stored = blobPath(blobs, file.sha256)
    const isLinked = file.sizeBytes > 0 && link(isApart ? await copyOnce(stored, copies, file) : stored, path, file)
    if (!isLinked) await copyInput(file, blobs, path)
  }).catch((error) => {
    throw new Error(`cannot stage an input: ${errorMessage(error)}`, { cause: error })
  })
}

/** False if the file is in use with another mode or date, or its disk takes no more links to it. */
function link(stored: string, path: string, { mode = 0o644, modifiedMs, sizeBytes }: InputEntry): boolean {
  const stats = statSync(stored)
  const isAlike = (stats.mode & MODE_BITS) === mode && (modifiedMs ?? modifiedMsOf(stats)) === modifiedMsOf(stats)
  if (stats.size !== sizeBytes || (stats.nlink > 1 && !isAlike)) return false
  return orElse(false, () => {
    linkSync(stored, path)
    chmodSync(path, mode)
    if (modifiedMs !== undefined) utimesSync(path, new Date(), asFileTime(modifiedMs))
    return true
  })
}

async function copyOnce(stored: string, copies: string, { sha256 }: InputEntry): Promise<string> {
  const copy = join(copies, sha256)
  const make = async (): Promise<void> => {
    const draft = `${copy}.${randomUUID()}`
    mkdirSync(copies, { recursive: true, mode: 0o700 })
    await copyFile(stored, draft, constants.COPYFILE_FICLONE)
    await syncPath(draft)
    renameSync(draft, copy)
  }
  if (!existsSync(copy)) await getOrAdd(copying, copy, () => make().finally(() => copying.delete(copy)))
  return copy
}

/** Deletes the copies that no job has linked for a while. Returns whether any that no job links are left. */
export function removeSpareCopies(copies: string): boolean {
  let isAnyLeft = false
  for (const name of copying.size > 0 ? [] : (unlessMissing(() => readdirSync(copies)) ?? [])) {
    const { nlink, ctimeMs } = statSync(join(copies, name))
    if (nlink === 1 && Date.now() - ctimeMs >= SPARE_COPY_MS) rmSync(join(copies, name))
    else isAnyLeft ||= nlink === 1
  }
  return isAnyLeft || copying.size > 0
}
