/**
 * Walks a tree that someone else may be changing, and never leaves it. Linux only.
 * Each entry is opened in its open parent without following links, and is from then on reached through that
 * descriptor. So what was looked at is what is used, whatever is renamed or swapped for a link in between.
 */
import { chmodSync, closeSync, constants, fstatSync, opendirSync, openSync, type Stats } from 'node:fs'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { errorCode } from '../errors.ts'

/** Names a file without opening it, so that a named pipe cannot block. Node has no constant for it. */
const O_PATH = 0o10000000
/** Each level holds two descriptors. */
const MAX_DEPTH = 256
const ENTRIES_PER_TURN = 256

export interface PinnedEntry {
  /** From the top, in bytes: a name need not be UTF-8. */
  path: Buffer
  /** Leads to this very file, until the walk moves on. */
  pin: string
  stats: Stats
}

export class TooDeepError extends Error {
  override name = 'TooDeepError'
  override message = `its folders are nested more than ${MAX_DEPTH} deep`
}

/** Everything under `top`, which is itself not followed if it is a link. The folders above it must be trusted. */
export async function* walkPinned(top: string): AsyncGenerator<PinnedEntry> {
  let count = 0
  for (const entry of visit(Buffer.from(top), '', 0)) {
    if (entry.path.length > 0) yield entry
    if (++count % ENTRIES_PER_TURN === 0) await nextTurn()
  }
}

/** Gives the file's owner these permissions, if that is this process and it needs them. */
export function unlock({ pin, stats }: PinnedEntry, bits: number): void {
  if (stats.uid === process.getuid?.() && (stats.mode & bits) !== bits) chmodSync(pin, stats.mode | bits)
}

/** `path` has one character for each byte. */
function* visit(file: Buffer, path: string, depth: number): Generator<PinnedEntry> {
  const fd = unlessGone(() => openSync(file, O_PATH | constants.O_NOFOLLOW))
  if (fd === undefined) return
  try {
    const entry = { path: Buffer.from(path, 'latin1'), pin: `/proc/self/fd/${fd}`, stats: fstatSync(fd) }
    yield entry
    if (!entry.stats.isDirectory()) return
    if (depth === MAX_DEPTH) throw new TooDeepError()
    unlock(entry, 0o500)
    for (const name of namesIn(entry.pin)) {
      yield* visit(Buffer.from(`${entry.pin}/${name}`, 'latin1'), path ? `${path}/${name}` : name, depth + 1)
    }
  } finally {
    closeSync(fd)
  }
}

function* namesIn(folder: string): Generator<string> {
  const dir = unlessGone(() => opendirSync(folder, { encoding: 'latin1' }))
  try {
    for (let entry = dir?.readSync(); entry; entry = dir?.readSync()) yield entry.name
  } finally {
    dir?.closeSync()
  }
}

function unlessGone<T>(open: () => T): T | undefined {
  try {
    return open()
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined
    throw error
  }
}
