/** Lays the checkpoint that an attempt resumes from over its inputs. */
import { isFile } from '../../../protocols/tree.ts'
import type { Launch } from '../../../protocols/worker.ts'
import type { Staged } from '../task-files/inputs.ts'
import { OutputPatterns } from '../task-files/output-patterns.ts'

/** The checkpoint stands for all that its paths name, so an input that the task had deleted there stays deleted. */
export function withCheckpointRestored(launch: Launch): Launch {
  const { checkpoint, inputs } = launch
  if (!checkpoint?.restored) return launch
  const patterns = new OutputPatterns(checkpoint.paths)
  const given = inputs.slice(0, -checkpoint.restored)
  const saved = inputs.slice(-checkpoint.restored)
  const hashes = new Map(given.filter(isFile).map(({ path, sha256 }) => [path, sha256]))
  const unchanged = saved.filter(({ path, sha256 }) => hashes.get(path) === sha256)
  const made = saved.filter(({ path, sha256 }) => hashes.get(path) !== sha256)
  const others = given.filter(({ path, shared }) => shared || !patterns.covers(path.replace(/\/$/, '')))
  return { ...launch, inputs: [...others, ...unchanged, ...made], checkpoint: { ...checkpoint, restored: made.length } }
}

/** The paths that an earlier attempt made. They count as new outputs, as they would had the task never been moved. */
export function restoredPaths({ checkpoint, inputs }: Launch): string[] {
  return checkpoint?.restored ? inputs.slice(-checkpoint.restored).map(({ path }) => path) : []
}

export function withoutPaths(staged: Staged, paths: string[] = []): Staged {
  if (paths.length === 0) return staged
  const left = new Map(staged)
  for (const path of paths) left.delete(path)
  return left
}
