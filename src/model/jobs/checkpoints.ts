/** What follows from a job's `checkpoint` and `grace`. */
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { Sha256 } from '../../../protocols/ids.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { parseDuration } from '../../../protocols/units.ts'

/** For a job with `checkpoint` that names no interval, or no grace. */
const DEFAULTS = { everyMs: 600_000, graceMs: 30_000 }

/** Undefined for a job that takes no checkpoints. */
export function checkpointEveryMs({ checkpoint }: { checkpoint?: { every?: string } }): number | undefined {
  return checkpoint && (checkpoint.every ? 1000 * parseDuration(checkpoint.every) : DEFAULTS.everyMs)
}

/** Undefined for a job that does not count on a warning. */
export function graceMsOf(
  spec: Pick<JobSpec, 'grace'> & { checkpoint?: object; batchScript?: { signal?: { seconds: number } } },
): number | undefined {
  const { grace, checkpoint, batchScript } = spec
  if (grace !== undefined) return 1000 * parseDuration(grace)
  if (batchScript?.signal) return 1000 * Math.min(batchScript.signal.seconds, LIMITS.graceSeconds)
  return checkpoint && DEFAULTS.graceMs
}

const hashes = new WeakMap<object, Set<Sha256>>()

export function holdsFile(checkpoint: Pick<Checkpoint, 'tree'> | undefined, sha256: Sha256): boolean {
  if (!checkpoint) return false
  if (!hashes.has(checkpoint)) hashes.set(checkpoint, new Set(checkpoint.tree.map((entry) => entry.sha256)))
  return hashes.get(checkpoint)?.has(sha256) === true
}
