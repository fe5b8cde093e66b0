/** A scenario's checkpoints. Each is one file, whose hash spells how much of its task is done. */
import type { TreeEntry } from '../../../protocols/files.ts'
import type { Launch } from '../../../protocols/worker.ts'

const PARTS = 1e12

/** From 0 to 1. */
export function partDoneBefore({ checkpoint, inputs }: Launch): number {
  return checkpoint?.restored ? Number(inputs.at(-1)?.sha256) / PARTS : 0
}

export function checkpointAt(partDone: number): TreeEntry[] {
  return [{ path: 'state', sha256: String(Math.floor(partDone * PARTS)).padStart(64, '0'), sizeBytes: 1 }]
}
