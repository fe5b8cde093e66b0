/**
 * Divides a tree into packs, and reads each from disk. Where a pack ends depends only on the entry there, so a tree
 * that has changed in one place has new packs in that place alone.
 */
import { closeSync, fstatSync, openSync, readSync } from 'node:fs'
import type { Pack } from '../../../protocols/software.ts'
import { digest } from '../../../src/model/digest.ts'
import { ActionError } from '../../base/errors.ts'
import { encodePack, headOf, type PackEntry, sizeOf } from './pack-format.ts'

const MiB = 2 ** 20
const MEAN_PACK_BYTES = MiB
/** A larger file goes in pieces. With its head, a pack stays below `LIMITS.packBytes`. */
const PIECE_BYTES = 4 * MiB
/** An entry's share of the head, beside its texts. */
const ENTRY_BYTES = 128

/** An entry of a tree that is yet to be packed. */
export interface SourceEntry {
  entry: PackEntry
  /** Where a file's content lies. `changedMs` is its ctime, which moves whenever the content does. */
  source?: { file: string; changedMs: number; offset?: number }
}

export function* divideIntoPacks(tree: Iterable<SourceEntry>): Generator<SourceEntry[]> {
  let pack: SourceEntry[] = []
  let packBytes = 0
  for (const whole of tree) {
    for (const piece of piecesOf(whole)) {
      const bytes = weightOf(piece.entry)
      if (pack.length > 0 && packBytes + bytes > PIECE_BYTES) yield take()
      pack.push(piece)
      packBytes += bytes
      if (digest(piece.entry.path) % MEAN_PACK_BYTES < bytes) yield take()
    }
  }
  if (pack.length > 0) yield pack

  function take(): SourceEntry[] {
    const full = pack
    pack = []
    packBytes = 0
    return full
  }
}

/** Throws if a file is not as it was when the tree was listed. */
export function readPack(entries: SourceEntry[]): Promise<{ pack: Pack; bytes: Buffer }> {
  const head = headOf(entries.map(({ entry }) => entry))
  const unpacked = Buffer.allocUnsafe(head.length + bytesOf(entries))
  let at = head.copy(unpacked)
  for (const { entry, source } of entries) {
    if (source) readInto(unpacked.subarray(at, at + sizeOf(entry)), source)
    at += sizeOf(entry)
  }
  return encodePack(unpacked)
}

function readInto(buffer: Buffer, { file, changedMs, offset = 0 }: NonNullable<SourceEntry['source']>): void {
  const fd = openSync(file, 'r')
  try {
    if (readSync(fd, buffer, 0, buffer.length, offset) === buffer.length && fstatSync(fd).ctimeMs === changedMs) return
    throw new ActionError(`${file} changed while it was being sent: wait until it is written, and try again`)
  } finally {
    closeSync(fd)
  }
}

function piecesOf({ entry, source }: SourceEntry): SourceEntry[] {
  if (entry.kind !== 'file' || !source || entry.sizeBytes <= PIECE_BYTES) return [{ entry, source }]
  return Array.from({ length: Math.ceil(entry.sizeBytes / PIECE_BYTES) }, (_, at) => {
    const offset = at * PIECE_BYTES
    const sizeBytes = Math.min(PIECE_BYTES, entry.sizeBytes - offset)
    return {
      entry: at === 0 ? { ...entry, sizeBytes } : { path: entry.path, kind: 'more', sizeBytes },
      source: { ...source, offset },
    }
  })
}

export function bytesOf(entries: SourceEntry[]): number {
  return entries.reduce((sum, { entry }) => sum + sizeOf(entry), 0)
}

/** A character takes up to six bytes in JSON. */
function weightOf(entry: PackEntry): number {
  return ENTRY_BYTES + 6 * (entry.path.length + ('to' in entry ? entry.to.length : 0)) + sizeOf(entry)
}
