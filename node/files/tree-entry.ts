/** Describes what lies on disk as an entry of a tree. */
import type { Stats } from 'node:fs'
import type { TreeEntry } from '../../protocols/files.ts'
import { MODE_BITS } from '../../protocols/tree.ts'

/** File times are coarse, so a file that changed this lately could change again and keep its time. */
export const SETTLED_MS = 2_000

/** All but the content. */
export type Description = Omit<TreeEntry, 'sha256' | 'sizeBytes'>

/** `link` is where a link points. */
export function describeEntry(path: string, stats: Stats, link?: string): Description {
  const modifiedMs = modifiedMsOf(stats)
  if (link !== undefined) return { path, link, modifiedMs }
  const mode = stats.mode & MODE_BITS
  if (stats.isDirectory()) return { path: `${path}/`, mode, modifiedMs }
  return { path, ...(mode & 0o100 ? { executable: true } : {}), mode, modifiedMs }
}

/** Dates travel to the microsecond. */
export function modifiedMsOf({ mtimeMs }: Stats): number {
  return Math.round(mtimeMs * 1000) / 1000
}

/** For `utimes`, which rounds down to a microsecond: so the aim is a little past it. Only a text can be before 1970. */
export function asFileTime(ms: number): string {
  return String((ms + 0.00025) / 1000)
}
