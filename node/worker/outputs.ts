/**
 * Finds and hashes a task's outputs, once its processes are gone.
 * Only regular files inside the task's folder count, and no link is ever followed.
 */
import { randomUUID } from 'node:crypto'
import { constants, lstatSync, readdirSync, type Stats } from 'node:fs'
import { chmod, copyFile, rename } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { OutputFile } from '../../protocols/files.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { errorMessage } from '../errors.ts'
import { hashFile } from '../files/hash-file.ts'
import type { StagedInput } from './inputs.ts'
import { OutputPatterns } from './output-patterns.ts'

/** The list travels in one frame, beside the rest of its report. */
const MAX_LIST_BYTES = LIMITS.frameBytes * 0.9

export interface Collected {
  /** All that could be had, even when there is a problem. */
  files: OutputFile[]
  /** The first thing that the task did wrong. */
  problem?: string
}

/** Without `patterns`, takes every file that is new or changed. Throws when the site is to blame. */
export async function collectOutputs(
  root: string,
  patterns: string[] | undefined,
  staged: Map<string, StagedInput>,
): Promise<Collected> {
  const wanted = patterns && new OutputPatterns(patterns)
  const files: OutputFile[] = []
  let problem: string | undefined
  let listBytes = 0
  const complain = (text: string): void => {
    problem ??= text
  }
  for await (const path of walk(root, '', complain)) {
    if (wanted && !wanted.takes(path)) continue
    const stats = inspect(root, path, complain)
    const input = wanted ? undefined : staged.get(path)
    if (!stats || (input && isUntouched(input.stats, stats))) continue
    const sha256 = await secureAndHash(join(root, path), stats)
    if (sha256 === input?.sha256) continue
    const file = { path, sha256, sizeBytes: stats.size, ...(stats.mode & 0o100 ? { executable: true } : {}) }
    listBytes += Buffer.byteLength(JSON.stringify(file))
    if (files.length === LIMITS.outputFilesPerTask || listBytes > MAX_LIST_BYTES) {
      complain(`more than ${files.length} files: pack them into an archive, or name fewer in outputs`)
      break
    }
    files.push(file)
  }
  const [unused] = wanted?.unused() ?? []
  if (unused !== undefined) complain(`"${unused}" matches no regular file in the task's folder`)
  return { files, problem }
}

async function* walk(root: string, folder: string, complain: (text: string) => void): AsyncGenerator<string> {
  // Folders are read synchronously, which is far cheaper for the usual small one. A big tree must let others run.
  if (folder !== '') await nextTurn()
  const stats = folder === '' ? lstatSync(root, { throwIfNoEntry: false }) : inspect(root, folder, complain)
  if (!stats?.isDirectory()) return
  const dir = join(root, folder)
  if ((stats.mode & 0o700) !== 0o700) await chmod(dir, stats.mode | 0o700)
  for (const entry of readdirSync(dir, { withFileTypes: true })) {
    const path = folder === '' ? entry.name : `${folder}/${entry.name}`
    if (entry.isFile()) yield path
    else if (entry.isDirectory()) yield* walk(root, path, complain)
  }
}

function inspect(root: string, path: string, complain: (text: string) => void): Stats | undefined {
  try {
    const stats = lstatSync(join(root, path))
    if (stats.isDirectory() || path.length <= LIMITS.pathLength) return stats
    complain(`the path ${path.slice(0, 80)}... is longer than ${LIMITS.pathLength} characters: shorten it`)
  } catch (error) {
    const cause = path.includes('\uFFFD') ? 'its name is not UTF-8, so rename it' : errorMessage(error)
    complain(`cannot read ${path.slice(0, 200)}: ${cause}`)
  }
  return undefined
}

export function isUntouched(before: Stats, after: Stats): boolean {
  return (['ino', 'size', 'mtimeMs', 'ctimeMs'] as const).every((field) => before[field] === after[field])
}

/** The node will link the file into its store, so it must be readable, and no other name may change it later. */
async function secureAndHash(path: string, stats: Stats): Promise<string> {
  if (stats.nlink > 1) {
    const copy = join(dirname(path), randomUUID())
    await copyFile(path, copy, constants.COPYFILE_FICLONE)
    await rename(copy, path)
  }
  if (!(stats.mode & 0o400)) await chmod(path, stats.mode | 0o400)
  return (await hashFile(path)).sha256
}
