/** Where an ended attempt's outputs and long logs lie until the node has stored them. */

import { join } from 'node:path'
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { Blob, LogName } from '../../../protocols/files.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { isFile } from '../../../protocols/tree.ts'

/** All lie in `root`, and the outputs in its folder `task`. */
export type ResultFolder = Record<'root' | 'task' | LogName, string>

export function filesOf(folder: ResultFolder, outcome: Outcome): { file: string; blob: Blob }[] {
  const outputs = (outcome.outputs ?? []).map(({ path, sha256, sizeBytes }) => {
    return { file: join(folder.task, path), blob: { sha256, sizeBytes } }
  })
  const logs = (['stdout', 'stderr'] as const).flatMap((name) => {
    const content = outcome[name]?.content
    return content && 'sha256' in content ? { file: folder[name], blob: content } : []
  })
  return [...outputs, ...logs, ...(outcome.checkpoint ? filesOfCheckpoint(folder, outcome.checkpoint) : [])]
}

/** Each checkpoint has a folder in here, which is named by its number. */
export function checkpointsFolder({ root }: Pick<ResultFolder, 'root'>): string {
  return join(root, 'checkpoints')
}

export function filesOfCheckpoint(folder: ResultFolder, { number, tree }: Checkpoint): { file: string; blob: Blob }[] {
  return tree.filter(isFile).map(({ path, sha256, sizeBytes }) => {
    return { file: join(checkpointsFolder(folder), String(number), path), blob: { sha256, sizeBytes } }
  })
}
