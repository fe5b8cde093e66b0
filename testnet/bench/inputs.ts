/** Inputs for the benchmarks, and how long they take to reach a peer. */
import { randomBytes } from 'node:crypto'
import { existsSync } from 'node:fs'
import { rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Client, StoredFile } from '../../node/app/client/index.ts'
import { blobPath } from '../../node/files/blob-path.ts'
import type { SiteNode } from '../site-node.ts'
import type { Bench } from './bench.ts'

export const MB = 1e6
export const AT_PEER = { command: ['true'], placement: { sites: ['site-2'] } }
const POLL_MS = 10

/** A new file, unlike any other, that does not compress. */
export function upload(home: Client, dir: string, bytes: number): Promise<StoredFile> {
  const block = randomBytes(Math.min(bytes, MB))
  return uploadPieces(home, dir, Array(bytes / block.length).fill(block))
}

export async function uploadPieces(home: Client, dir: string, pieces: Buffer[]): Promise<StoredFile> {
  const file = join(dir, 'input')
  await writeFile(file, pieces)
  const blob = await home.upload(file)
  await rm(file)
  return blob
}

/** `ms` is from the submission until the peer has all of them on disk. The job is `done` later. */
export async function deliver(
  bench: Bench,
  { home, peer }: { home: Client; peer: SiteNode },
  blobs: StoredFile[],
  tasks = 1,
): Promise<{ ms: number; done: Promise<void> }> {
  const inputs = blobs.map(({ sha256 }) => ({ path: sha256, sha256 }))
  const startedMs = performance.now()
  const done = bench.complete(home, { ...AT_PEER, inputs, array: `1-${tasks}` })
  for (const { sha256 } of blobs) {
    while (!existsSync(blobPath(peer.folder.blobs, sha256))) await Promise.race([sleep(POLL_MS), done])
  }
  return { ms: performance.now() - startedMs, done }
}
