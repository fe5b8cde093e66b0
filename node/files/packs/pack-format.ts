/** A pack's bytes: a line of JSON that lists its entries, then their content, all compressed with Brotli. */
import { promisify } from 'node:util'
import { brotliCompress, brotliDecompress, constants } from 'node:zlib'
import type { Pack } from '../../../protocols/software.ts'
import { isInsidePath } from '../../../protocols/tree.ts'
import { blobOf } from '../hash-file.ts'

/** Higher ones take twice as long, and save a tenth. */
const QUALITY = 1
const NEWLINE = 0x0a

/** Everything in a packed tree may be read by all, and written by none. So it has no modes but the run bit. */
export type PackEntry = { path: string } & (
  | { kind: 'folder'; modifiedMs: number }
  | { kind: 'file'; modifiedMs: number; executable: boolean; sizeBytes: number }
  /** The next piece of the large file that came last. */
  | { kind: 'more'; sizeBytes: number }
  /** A link may lead anywhere: only the task follows it, among what it is shown. */
  | { kind: 'link'; modifiedMs: number; to: string }
  /** Another name for a file that came earlier. */
  | { kind: 'hardlink'; to: string }
)

export function sizeOf(entry: PackEntry): number {
  return 'sizeBytes' in entry ? entry.sizeBytes : 0
}

export function headOf(entries: PackEntry[]): Buffer {
  return Buffer.from(`${JSON.stringify(entries)}\n`)
}

/** `unpacked` is a head and the content. */
export async function encodePack(unpacked: Buffer): Promise<{ pack: Pack; bytes: Buffer }> {
  const params = { [constants.BROTLI_PARAM_QUALITY]: QUALITY }
  const bytes = await promisify(brotliCompress)(unpacked, { params, chunkSize: chunkSizeFor(unpacked.length) })
  return { pack: { ...blobOf(bytes), unpackedBytes: unpacked.length }, bytes }
}

/** It may be a stranger's. Throws unless it is what the index says, and its entries are well formed. */
export async function decodePack(bytes: Buffer, pack: Pack): Promise<{ entries: PackEntry[]; content: Buffer }> {
  if (blobOf(bytes).sha256 !== pack.sha256) throw new Error(`the stored copy of pack ${pack.sha256} is damaged`)
  const chunkSize = chunkSizeFor(pack.unpackedBytes)
  const unpacked = await promisify(brotliDecompress)(bytes, { maxOutputLength: pack.unpackedBytes, chunkSize })
  const headBytes = unpacked.indexOf(NEWLINE) + 1
  const entries: unknown = JSON.parse(unpacked.toString('utf8', 0, headBytes))
  if (!Array.isArray(entries) || !entries.every(isEntry)) throw new Error('a pack has an entry that is not well formed')
  const contentBytes = entries.reduce((sum, entry) => sum + sizeOf(entry), 0)
  if (headBytes + contentBytes !== unpacked.length) throw new Error('a pack is not as long as its entries say')
  return { entries, content: unpacked.subarray(headBytes) }
}

/** With room for all of the result, zlib makes one trip to its thread, and nothing is copied. */
function chunkSizeFor(bytes: number): number {
  return bytes + constants.Z_MIN_CHUNK
}

function isEntry(entry: Partial<Record<string, unknown>> | null): entry is PackEntry {
  const { kind, path, modifiedMs, sizeBytes, to } = entry ?? {}
  if (typeof path !== 'string' || !isInsidePath(path)) return false
  const isSized = Number.isSafeInteger(sizeBytes) && Number(sizeBytes) >= 0
  if (kind === 'file' || kind === 'more') return isSized && (kind === 'more' || Number.isFinite(modifiedMs))
  if (sizeBytes !== undefined) return false
  if (kind === 'hardlink') return typeof to === 'string' && isInsidePath(to)
  return Number.isFinite(modifiedMs) && (kind === 'folder' || (kind === 'link' && typeof to === 'string'))
}
