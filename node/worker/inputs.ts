/** Puts a task's inputs in its folder. They are copies, never hard links: a task may write to them. */
import { constants, type Stats } from 'node:fs'
import { chmod, copyFile, mkdir, stat, utimes } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import type { InputFile } from '../../protocols/files.ts'
import { errorMessage } from '../errors.ts'
import { blobPath } from '../files/blob-path.ts'

/** File times are coarse. Inputs are dated this far back, so that even an immediate write shows. */
const BACKDATE_MS = 2_000

export interface StagedInput {
  sha256: string
  stats: Stats
}

/** Returns the staged files by path. Stops early, with what it has, once `stopped` says so. */
export async function stageInputs(
  inputs: InputFile[],
  { blobs, to, stopped }: { blobs: string; to: string; stopped: () => boolean },
): Promise<Map<string, StagedInput>> {
  const staged = new Map<string, StagedInput>()
  const modified = new Date(Date.now() - BACKDATE_MS)
  for (const input of inputs) {
    if (stopped()) break
    const path = join(to, input.path)
    try {
      if (input.path.endsWith('/')) await mkdir(path, { recursive: true })
      else staged.set(input.path, await copyInput(input, blobs, path, modified))
    } catch (error) {
      throw new Error(`cannot stage ${input.path}: ${errorMessage(error)}`)
    }
  }
  return staged
}

async function copyInput(input: InputFile, blobs: string, path: string, modified: Date): Promise<StagedInput> {
  if (input.path.includes('/')) await mkdir(dirname(path), { recursive: true })
  await copyFile(blobPath(blobs, input.sha256), path, constants.COPYFILE_FICLONE)
  await chmod(path, input.executable ? 0o755 : 0o644)
  await utimes(path, modified, modified)
  const stats = await stat(path)
  if (stats.size !== input.sizeBytes) throw new Error(`the stored copy has ${stats.size} of ${input.sizeBytes} bytes`)
  return { sha256: input.sha256, stats }
}
