/** A look at a checkpoint's paths that reads no content: enough to tell whether anything has been written since. */
import type { Stats } from 'node:fs'
import { LIMITS } from '../../../protocols/limits.ts'
import { type WalkOptions, walkPinned } from '../../files/pinned-walk.ts'
import { OutputPatterns } from '../task-files/output-patterns.ts'

export type Version = Pick<Stats, 'ino' | 'size' | 'mtimeMs'>

export interface Survey {
  files: Map<string, Version>
  /** The same for two surveys only if nothing was written, added or removed between them. */
  key: string
  /** When a file was last written, by its date. */
  newestMs: number
  /** Why this is no checkpoint, whole or not. */
  problem?: string
}

/** Dates that have been through text may be off by this much. */
const ROUNDING_MS = 0.002

export function isSameVersion(a: Version | undefined, b: Version): boolean {
  return a?.ino === b.ino && a.size === b.size && Math.abs(a.mtimeMs - b.mtimeMs) < ROUNDING_MS
}

/** The task is still at work, so its folders keep their modes, and those that hold nothing of interest are left out. */
export function walkFor(paths: string[]): WalkOptions {
  const patterns = new OutputPatterns(paths)
  return { relocks: true, enters: (folder) => patterns.mayLieIn(folder) }
}

export async function survey(from: string, paths: string[]): Promise<Survey> {
  const patterns = new OutputPatterns(paths)
  const files = new Map<string, Version>()
  const lines: string[] = []
  let newestMs = -Infinity
  for await (const { path: name, stats } of walkPinned(from, walkFor(paths))) {
    const path = String(name)
    if (!patterns.takes(path)) continue
    const { ino, size, mtimeMs } = stats
    if (stats.isFile()) files.set(path, { ino, size, mtimeMs })
    newestMs = Math.max(newestMs, mtimeMs)
    if (lines.push(`${path} ${ino} ${size} ${mtimeMs}`) > LIMITS.checkpointEntries) {
      return {
        files,
        newestMs,
        key: '',
        problem: `it has more than ${LIMITS.checkpointEntries} files, folders and links`,
      }
    }
  }
  const [unused] = patterns.unused()
  const missing = unused ?? (files.size === 0 ? paths[0] : undefined)
  const problem = missing === undefined ? undefined : `"${missing}" matches no file in the task's folder`
  return { files, newestMs, key: lines.sort().join('\0'), problem }
}
