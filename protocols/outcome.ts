/** How an attempt ended, as a worker tells its host and a host tells the home. */

import { z } from 'zod'
import { boundedList } from './bounded-collections.ts'
import { Checkpoint } from './checkpoint.ts'
import { type Blob, Log, OutputFile, TreeEntry } from './files.ts'
import { LIMITS } from './limits.ts'
import { PEER_LIMITS } from './peer-limits.ts'
import { isFile } from './tree.ts'

/** What an attempt used, with all its processes. What could not be measured is absent. */
export const TaskUsage = z.object({
  /** User and system time. */
  cpuSeconds: z.number().nonnegative().max(PEER_LIMITS.milliseconds).optional(),
  /** The most that its processes held at once. */
  peakMemoryMiB: z.number().nonnegative().max(Number.MAX_SAFE_INTEGER).optional(),
})
export type TaskUsage = z.infer<typeof TaskUsage>

export const Outcome = z.object({
  /**
   * `failed` is the task's own doing and costs a retry. `fault` is the site's, such as a dead worker or a full disk.
   * `released` gives back an attempt that never started.
   */
  result: z.enum(['succeeded', 'failed', 'fault', 'cancelled', 'released']),
  /**
   * For people. A failure's starts with "exit code", "signal", "cannot start", "outputs", or one of "time", "memory",
   * "process" and "disk" and then "limit".
   */
  reason: z.string().max(LIMITS.reasonLength).optional(),
  /** The fault is that the site's disk had too little room. */
  noRoom: z.boolean().optional(),
  /** The fault is only that a checkpointing task's slice of time is over, or that its site has moved it. */
  stopped: z.enum(['slice', 'moved']).optional(),
  /** The attempt's last. Only a worker sends it here: its host reports it beside the outcome. */
  checkpoint: Checkpoint.optional(),
  exitCode: z.int().optional(),
  /** Absent when the attempt never started. */
  ranMs: z.number().nonnegative().max(PEER_LIMITS.milliseconds).optional(),
  usage: TaskUsage.optional(),
  outputs: boundedList(OutputFile, LIMITS.outputFilesPerTask).optional(),
  /** With `outputs`, which are its files, they make up the tree that the task left. */
  foldersAndLinks: boundedList(TreeEntry, LIMITS.entriesPerTree).optional(),
  /** An empty log is left out. */
  stdout: Log.optional(),
  stderr: Log.optional(),
})
export type Outcome = z.infer<typeof Outcome>

/** The logs that need no file, and so outlast the loss of an outcome's files. */
function inlineLogsOf(outcome: Outcome): Pick<Outcome, 'stdout' | 'stderr'> {
  const ifInline = (log: Log | undefined): Log | undefined => (log && 'base64' in log.content ? log : undefined)
  return { stdout: ifInline(outcome.stdout), stderr: ifInline(outcome.stderr) }
}

/**
 * Stands in for an outcome whose files are lost. A success becomes a fault with `faultReason`. Any other result keeps
 * its own cause, which came first.
 */
export function withoutFiles(outcome: Outcome, faultReason: string): Outcome {
  const { result, reason, exitCode, ranMs } = outcome
  const kept = { ranMs, usage: outcome.usage, ...inlineLogsOf(outcome) }
  if (result !== 'succeeded') return { result, reason, exitCode, stopped: outcome.stopped, ...kept }
  return { result: 'fault', reason: faultReason, ...kept }
}

/** Everything of an outcome that travels as a file. */
export function blobsOf({ outputs = [], stdout, stderr, checkpoint }: Outcome): Blob[] {
  const logs = [stdout, stderr].flatMap((log) => (log && 'sha256' in log.content ? [log.content] : []))
  return [...outputs, ...logs, ...(checkpoint?.tree.filter(isFile) ?? [])]
}

export function treeOf({
  outputs = [],
  foldersAndLinks = [],
}: Pick<Outcome, 'outputs' | 'foldersAndLinks'>): TreeEntry[] {
  return [...outputs, ...foldersAndLinks]
}
