/** Puts a task's inputs in its folder. They are copies, never hard links: a task may write to them. */

import { constants, lstatSync, type Stats } from 'node:fs'
import { copyFile, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { InputEntry, TreeEntry } from '../../../protocols/files.ts'
import { EMPTY_SHA256, isFile } from '../../../protocols/tree.ts'
import { errorMessage, orElse } from '../../base/errors.ts'
import { blobPath } from '../../files/blob-path.ts'
import { buildTree } from '../../files/build-tree.ts'
import { syncPath } from '../../files/disk-sync.ts'
import { listProjectCode, type Project } from './project-code.ts'

/** File times are coarse. An input with no date is dated this far back, so that even an immediate write shows. */
const BACKDATE_MS = 2_000

export interface StagedInput extends Pick<InputEntry, 'sha256' | 'link' | 'shared'> {
  /** Kept for a file, to tell cheaply whether the task has touched it. */
  stats?: Stats
}

/** By path. */
export type Staged = Map<string, StagedInput>

interface Staging {
  blobs: string
  to: string
  stopped: () => boolean
  projects?: Project[]
  /** The copies must outlast a power cut. */
  isDurable?: boolean
}

/** Once `stopped` returns true it gives up, and resolves to an empty map. */
export async function stageInputs(given: InputEntry[], staging: Staging): Promise<Staged> {
  const { blobs, to, stopped, isDurable, projects = [] } = staging
  const code = await listProjectCode(projects, given)
  const inputs = [...given, ...code.map(({ entry }) => entry)]
  const sources = new Map(code.map(({ entry, source }) => [entry.path, source]))
  const modifiedMs = Date.now() - BACKDATE_MS
  const tree = inputs.map((input) => ({ ...input, modifiedMs: input.modifiedMs ?? modifiedMs }))
  try {
    await buildTree(to, tree, async (file, path) => {
      if (stopped()) throw new Error('stopped')
      const source = sources.get(file.path)
      await (source ? copyFile(source, path, constants.COPYFILE_EXCL) : copyInput(file, blobs, path)).catch((error) => {
        throw Object.assign(error, { message: `${file.path}: ${errorMessage(error)}` })
      })
      if (isDurable) await syncPath(path)
    })
  } catch (error) {
    if (stopped()) return new Map()
    throw new Error(`cannot stage an input: ${errorMessage(error)}`, { cause: error })
  }
  const staged: Staged = new Map(inputs.map(({ path, sha256, link, shared }) => [path, { sha256, link, shared }]))
  noteStats(to, staged)
  return staged
}

/** Call again after anything but the task has changed the files' owner or mode. */
export function noteStats(root: string, staged: Staged): void {
  for (const [path, input] of staged) {
    // A file in a locked folder has no stats, and its hash tells whether it has changed.
    if (isFile({ path, link: input.link })) input.stats = orElse(input.stats, () => lstatSync(join(root, path)))
  }
}

export async function copyInput({ sha256, sizeBytes }: TreeEntry, blobs: string, to: string): Promise<void> {
  if (sha256 === EMPTY_SHA256) return writeFile(to, '', { flag: 'wx' })
  await copyFile(blobPath(blobs, sha256), to, constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL)
  const { size } = await stat(to)
  if (size !== sizeBytes) throw new Error(`the stored copy has ${size} of ${sizeBytes} bytes`)
}
