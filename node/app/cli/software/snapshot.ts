/**
 * Takes a snapshot of a listed tree: packs it, and gives the node the packs that it lacks.
 * The user's cache remembers which pack each stretch of files came to, so an unchanged file is never read again.
 */

import pMap from 'p-map'
import type { Blob } from '../../../../protocols/files.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import type { Pack, PackedTree } from '../../../../protocols/software.ts'
import { sha256Of } from '../../../files/hash-file.ts'
import { bytesOf, divideIntoPacks, readPack, type SourceEntry } from '../../../files/packs/pack-tree.ts'
import { indexOf } from '../../../files/packs/tree-index.ts'
import { SETTLED_MS } from '../../../files/tree-entry.ts'
import type { Client } from '../../client/index.ts'
import { recall, remember } from '../user-cache.ts'

const PACKS_AT_ONCE = 6

interface SnapshotOptions {
  /** Without one, nothing is sent. */
  client: Client | undefined
  /** Counts the bytes of the files that have to be read. It is not called if there are none. */
  onProgress(doneBytes: number, totalBytes: number): void
}

/** A listed folder. */
export interface Contents {
  root: string
  /** The same for as long as nothing in the folder changes. Absent if that cannot be told. */
  state?: string
  entries(): SourceEntry[]
}

export async function takeSnapshot({ root, state, entries }: Contents, options: SnapshotOptions): Promise<PackedTree> {
  const { client } = options
  const last = recall<{ state: string; packs: Pack[] }>('states', root)
  if (state !== undefined && last?.state === state) {
    const { tree } = indexOf(last.packs)
    if ((await missingAt(client, [tree, ...last.packs])).size === 0) return tree
  }
  const packs = await sendPacks(root, entries(), options)
  if (state !== undefined) remember('states', root, { state, packs })
  const { tree, bytes } = indexOf(packs)
  await client?.uploadBytes(bytes, tree)
  return tree
}

async function sendPacks(
  root: string,
  entries: SourceEntry[],
  { client, onProgress }: SnapshotOptions,
): Promise<Pack[]> {
  const known = recall<Record<string, Pack>>('snapshots', root) ?? {}
  const settledBeforeMs = Date.now() - SETTLED_MS
  const stretches = Array.from(divideIntoPacks(entries), (entries) => {
    const stamp = sha256Of(JSON.stringify(entries))
    return { entries, stamp, pack: known[stamp] }
  })
  const missing = await missingAt(
    client,
    stretches.flatMap(({ pack }) => pack ?? []),
  )
  const unsent = stretches.filter(({ pack }) => !pack || missing.has(pack.sha256))
  const totalBytes = bytesOf(unsent.flatMap(({ entries }) => entries))
  let doneBytes = 0
  const send = async (stretch: (typeof stretches)[number]): Promise<void> => {
    onProgress(doneBytes, totalBytes)
    const { pack, bytes } = await readPack(stretch.entries)
    await client?.uploadBytes(bytes, pack)
    stretch.pack = pack
    doneBytes += bytesOf(stretch.entries)
  }
  try {
    await pMap(unsent, send, { concurrency: PACKS_AT_ONCE })
  } finally {
    const settled = stretches.filter(({ entries }) =>
      entries.every(({ source }) => (source?.changedMs ?? 0) < settledBeforeMs),
    )
    if (unsent.length > 0)
      remember('snapshots', root, Object.fromEntries(settled.map(({ stamp, pack }) => [stamp, pack])))
  }
  return stretches.flatMap(({ pack }) => pack ?? [])
}

async function missingAt(client: Client | undefined, blobs: Blob[]): Promise<Set<string>> {
  const sha256s = blobs.map(({ sha256 }) => sha256)
  const missing: string[][] = []
  for (let at = 0; client && at < sha256s.length; at += LIMITS.inputFilesPerJob) {
    const answer = await client.call('blob.missing', { sha256s: sha256s.slice(at, at + LIMITS.inputFilesPerJob) })
    missing.push(answer.missing)
  }
  return new Set(missing.flat())
}
