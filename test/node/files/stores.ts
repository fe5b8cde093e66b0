/** Blob stores in scratch folders, and contents for them. */
import { createHash, randomBytes } from 'node:crypto'
import { mkdtempSync, readdirSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { pino } from 'pino'
import { onTestFinished } from 'vitest'
import { BlobStore } from '../../../node/files/blob-store.ts'

export const MiB = 1024 * 1024

export function scratchFolder() {
  const dir = mkdtempSync(join(tmpdir(), 'peerbatch-files-'))
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }))
  return dir
}

export async function newStore(quotaBytes?: number) {
  const dir = scratchFolder()
  return { dir, blobs: await BlobStore.open(dir, { quotaBytes }) }
}

export function content(of: number | string) {
  const bytes = typeof of === 'number' ? randomBytes(of) : Buffer.from(of)
  const sha256 = createHash('sha256').update(bytes).digest('hex')
  return { bytes, sha256, blob: { sha256, sizeBytes: bytes.length } }
}

export async function store(blobs: BlobStore, of: number | string) {
  const made = content(of)
  await blobs.put(made.sha256, Readable.from([made.bytes]), made.bytes.length)
  return made
}

export async function holds(blobs: BlobStore, { sha256, bytes }: { sha256: string; bytes: Buffer }) {
  return blobs.sizeOf(sha256) === bytes.length && Buffer.concat(await blobs.read(sha256).toArray()).equals(bytes)
}

/** The names of all files in a store, unfinished ones too. */
export function filesIn(dir: string) {
  return readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => entry.name)
}

export function recordingLog() {
  const lines: Record<string, unknown>[] = []
  return { lines, log: pino({}, { write: (line) => lines.push(JSON.parse(line)) }) }
}
