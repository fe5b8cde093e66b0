/**
 * Copies an isolated task's outputs to a folder that no task has seen, where they are then collected as anyone's.
 * Nothing rests on the task's processes being gone: one that lived on, or an accomplice that was handed its
 * descriptors, can change only the originals.
 */
import { constants, mkdirSync, type Stats } from 'node:fs'
import { chmod, copyFile } from 'node:fs/promises'
import { LIMITS } from '../../protocols/limits.ts'
import { formatSize } from '../../protocols/units.ts'
import type { StagedInput } from '../worker/inputs.ts'
import { OutputPatterns } from '../worker/output-patterns.ts'
import { isUntouched } from '../worker/outputs.ts'
import { TooDeepError, unlock, walkPinned } from './pinned-walk.ts'

export interface Export {
  from: string
  to: string
  patterns: string[] | undefined
  staged: Map<string, StagedInput>
  /** Tells the task's files from those that came there by a hard link. */
  isOwn(stats: Stats): boolean
  /** Holes and hard links make copies larger than what the task stored. */
  maxBytes?: number
}

/** Resolves to what the task did wrong, if that ended the copying early. Throws when the site is to blame. */
export async function exportOutputs(order: Export): Promise<string | undefined> {
  const { from, to, patterns, staged, isOwn, maxBytes = Infinity } = order
  const wanted = patterns && new OutputPatterns(patterns)
  const isWanted = (path: string, stats: Stats): boolean => {
    const input = staged.get(path)
    return wanted ? wanted.takes(path) : !(input && isUntouched(input.stats, stats))
  }
  let files = 0
  let bytes = 0
  try {
    for await (const entry of walkPinned(from)) {
      const { path, pin, stats } = entry
      if (!stats.isFile() || !isOwn(stats) || !isWanted(String(path), stats)) continue
      if (String(path).length > LIMITS.pathLength) {
        return `the path ${String(path).slice(0, 80)}... is longer than ${LIMITS.pathLength} characters: shorten it`
      }
      bytes += stats.size
      if (bytes > maxBytes) return `they come to more than the disk limit of ${formatSize(maxBytes)}`
      const copy = Buffer.concat([Buffer.from(`${to}/`), path])
      mkdirSync(copy.subarray(0, copy.lastIndexOf('/')), { recursive: true })
      unlock(entry, 0o400)
      await copyFile(pin, copy, constants.COPYFILE_FICLONE)
      // Set-user-id bits must not pass to a file that is now this process's.
      await chmod(copy, stats.mode & 0o100 ? 0o755 : 0o644)
      // With one too many, the collection says so.
      if (++files > LIMITS.outputFilesPerTask + staged.size) break
    }
  } catch (error) {
    if (error instanceof TooDeepError) return error.message
    throw error
  }
  return undefined
}
