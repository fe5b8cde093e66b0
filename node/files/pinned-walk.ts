/**
 * Walks a tree that someone else may be changing, and never leaves it.
 * Each entry is opened in its open parent without following links, and is from then on reached through that
 * descriptor. So what was looked at is what is used, whatever is renamed or swapped for a link in between.
 * That takes Linux. Elsewhere the walk goes by paths, and only the owner's tasks run.
 */

import {
  chmodSync,
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  opendirSync,
  openSync,
  type Stats,
  statSync,
} from 'node:fs'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { LIMITS } from '../../protocols/limits.ts'
import { unlessMissing } from '../base/errors.ts'

/** Names a file without opening it, so that a named pipe cannot block. Node has no constant for it. */
export const O_PATH = 0o10000000
/** What its owner needs to list a folder. */
const ENTER = 0o500
const ENTRIES_PER_TURN = 256

export interface PinnedEntry {
  /** From the top, in bytes: a name need not be UTF-8. */
  path: Buffer
  /** Leads to this very file, until the walk moves on. */
  pin: string
  stats: Stats
  /** Its name in its pinned parent, by which a link is read. */
  inParent: Buffer
}

export interface WalkOptions {
  relocks?: boolean
  /** Whether to look inside this folder. */
  enters?(path: string): boolean
}

export class TooDeepError extends Error {
  override name = 'TooDeepError'
  override message = `its folders are nested more than ${LIMITS.folderDepth} deep, which is the limit`
}

/**
 * Everything under `top`, which is itself not followed if it is a link. The folders above it must be trusted.
 * Folders that their owner has locked are opened, and stay so unless the walk `relocks` them.
 */
export async function* walkPinned(top: string, options: WalkOptions = {}): AsyncGenerator<PinnedEntry> {
  let count = 0
  for (const entry of visit(Buffer.from(top), '', 0, options)) {
    if (entry.path.length > 0) yield entry
    if (++count % ENTRIES_PER_TURN === 0) await nextTurn()
  }
}

/** Gives the file's owner these permissions, if that is this process and it needs them. Returns whether it did. */
export function unlock({ pin, stats }: PinnedEntry, bits: number): boolean {
  const isLocked = stats.uid === process.getuid?.() && (stats.mode & bits) !== bits
  if (isLocked) chmodSync(pin, stats.mode | bits)
  return isLocked
}

/** `path` has one character for each byte. Each level holds two descriptors. */
function* visit(file: Buffer, path: string, depth: number, options: WalkOptions): Generator<PinnedEntry> {
  const pinned = unlessMissing(() => pinDown(file))
  if (!pinned) return
  const { fd, pin, stats } = pinned
  try {
    const entry = { path: Buffer.from(path, 'latin1'), pin, stats, inParent: file }
    yield entry
    if (!stats.isDirectory() || (depth > 0 && options.enters?.(String(entry.path)) === false)) return
    if (depth > LIMITS.folderDepth) throw new TooDeepError()
    const wasLocked = unlock(entry, ENTER)
    for (const name of namesIn(pin)) {
      const inner = Buffer.concat([Buffer.from(`${pin}/`), Buffer.from(name, 'latin1')])
      yield* visit(inner, path ? `${path}/${name}` : name, depth + 1, options)
    }
    if (wasLocked && options.relocks && statSync(pin).mode === (stats.mode | ENTER)) chmodSync(pin, stats.mode)
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}

function pinDown(file: Buffer): Pick<PinnedEntry, 'pin' | 'stats'> & { fd?: number } {
  if (process.platform !== 'linux') return { pin: String(file), stats: lstatSync(file) }
  const fd = openSync(file, O_PATH | constants.O_NOFOLLOW)
  return { fd, pin: `/proc/self/fd/${fd}`, stats: fstatSync(fd) }
}

function* namesIn(folder: string): Generator<string> {
  const dir = unlessMissing(() => opendirSync(folder, { encoding: 'latin1' }))
  try {
    for (let entry = dir?.readSync(); entry; entry = dir?.readSync()) yield entry.name
  } finally {
    dir?.closeSync()
  }
}
