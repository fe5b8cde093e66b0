/**
 * Messages between a node and a worker, in order over one connection.
 * A worker starts an attempt at most once, and holds it, across its own restarts, until told to forget it.
 */

import { z } from 'zod'
import { BatchScript } from './batch-script.ts'
import { boundedList } from './bounded-collections.ts'
import { Checkpoint } from './checkpoint.ts'
import { InputEntry, LogName, LogPage } from './files.ts'
import { AttemptId } from './ids.ts'
import { IsolationTerms } from './isolation.ts'
import { BatchOptions, type BatchSystem } from './job-fields.ts'
import { LIMITS } from './limits.ts'
import { TaskMounts } from './mounts.ts'
import { Outcome } from './outcome.ts'
import { ModuleName, TaskSoftware } from './software.ts'

/** One attempt, with its parameters filled in. */
export const Launch = z.object({
  attempt: AttemptId,
  /** Either `command` or `script`. */
  command: z.array(z.string()).optional(),
  script: z.string().optional(),
  batchScript: BatchScript.optional(),
  /** The job's variables and PEERBATCH_*. The worker adds PATH, HOME, USER, TMPDIR and CUDA_VISIBLE_DEVICES. */
  env: z.record(z.string(), z.string()),
  /** The core says which secrets the task gets, and from which placement. The node adds their values to `env`. */
  secrets: z.object({ names: z.array(z.string()), home: z.string(), placement: z.int() }).optional(),
  /** What a pilot's `setup` exported. Modules, software and `env` all override it. */
  setupEnv: z.record(z.string(), z.string()).optional(),
  inputs: z.array(InputEntry),
  datasets: z.array(z.object({ name: z.string(), folder: z.string() })).optional(),
  ...TaskSoftware.shape,
  ...TaskMounts.shape,
  /** Glob patterns. Absent: every new or changed file. */
  outputs: z.array(z.string()).optional(),
  linkTargets: z.boolean().optional(),
  workdir: z.string().optional(),
  timeSeconds: z.number().optional(),
  /** The last `restored` of `inputs` are the checkpoint to resume from. With `isSlice`, the time limit is not the task's own. */
  checkpoint: z
    .object({ paths: z.array(z.string()), everyMs: z.number(), restored: z.int(), isSlice: z.boolean() })
    .optional(),
  /** From the warning until it is killed, for a task that counts on that. */
  graceMs: z.number().optional(),
  gpuDevices: z.array(z.string()),
  /** What the task was promised. Memory and disk of 0 are not limited by the task's own wish. */
  resources: z.object({
    cpus: z.int(),
    memoryMiB: z.int(),
    gpus: z.int(),
    gpuType: z.string().optional(),
    diskMiB: z.int(),
    nodes: z.int(),
  }),
  /** Whose work it is. `user` is a name at the home `site`, and is only text unless `isGuest` is false. */
  origin: z.object({
    site: z.string(),
    user: z.string(),
    isGuest: z.boolean(),
    /** The Unix account that the owner gave this user of the site. Never a guest's. */
    account: z.string().optional(),
  }),
  /** With every task but the owner's. It is about the worker's machine, so the core leaves it to the node. */
  isolation: IsolationTerms.optional(),
  /**
   * It was sent before there is room. It waits behind its like until it fits in `capacity` beside what runs. If that
   * takes longer than `patienceMs` it ends as `released`. While it waits it is not held, and is dropped with the link.
   */
  ahead: z
    .object({ capacity: z.object({ cpus: z.int(), memoryMiB: z.number(), gpus: z.int() }), patienceMs: z.number() })
    .optional(),
  /** Never a guest's. */
  batch: BatchOptions.optional(),
})
export type Launch = z.infer<typeof Launch>

export const ToWorker = z.discriminatedUnion('type', [
  z.object({ type: z.literal('run'), launch: Launch }),
  /** Ends every process of the attempt; `ended` follows. With `isMove` it will go on elsewhere, and has no outputs yet. */
  z.object({ type: z.literal('kill'), attempt: AttemptId, isMove: z.boolean().optional() }),
  /** To a batch runner: `ended` follows as `released` if the attempt has not started. If it has, nothing changes. */
  z.object({ type: z.literal('withdraw'), attempt: AttemptId }),
  /** The node has stored the outcome, or does not know the attempt: end what is left of it and delete it. */
  z.object({ type: z.literal('forget'), attempt: AttemptId }),
  /** To a rented machine: its lease now ends this long after its first boot. A shorter one than it has is ignored. */
  z.object({ type: z.literal('lease'), seconds: z.number() }),
  z.object({ type: z.literal('read-log'), query: z.int(), attempt: AttemptId, log: LogName, offset: z.int() }),
])
export type ToWorker = z.infer<typeof ToWorker>

export const FromWorker = z.discriminatedUnion('type', [
  /** Opens each connection. `started` or `ended` follows again for each held attempt that got that far. */
  z.object({ type: z.literal('hello'), held: z.array(AttemptId) }),
  z.object({ type: z.literal('started'), attempt: AttemptId }),
  /** The latest follows `started` again on each connection. */
  z.object({ type: z.literal('checkpoint'), attempt: AttemptId, checkpoint: Checkpoint }),
  z.object({ type: z.literal('ended'), attempt: AttemptId, outcome: Outcome }),
  z.object({ type: z.literal('log'), query: z.int(), page: LogPage.optional() }),
])
export type FromWorker = z.infer<typeof FromWorker>

const ModuleNames = boundedList(ModuleName, LIMITS.modulesListed)

/** The environment modules that a machine can load. */
export const ModuleCatalog = z.object({
  modules: ModuleNames,
  /** Those of a hierarchy, which appear only once the modules in `after` are loaded. */
  moduleBranches: boundedList(z.object({ after: ModuleNames, modules: ModuleNames }), LIMITS.moduleBranches),
})
export type ModuleCatalog = z.infer<typeof ModuleCatalog>

/** What one worker offers. A task must fit on one. */
export interface Machine extends Partial<ModuleCatalog> {
  cpus: number
  memoryMiB: number
  diskMiB: number
  /** As CUDA_VISIBLE_DEVICES names them. */
  gpuDevices: string[]
  gpuType?: string
  os: string
  arch: string
  /** Its C library, as in `glibc 2.36`. */
  libc?: string
  /** bubblewrap does not work on it, so it cannot show a task its software. */
  cannotMount?: boolean
  labels: Record<string, string>
  /** On another machine than its node, so it may go silent with its tasks still running. */
  remote?: boolean
  /** Though remote, it sees the site's folders under the same paths, as a pilot always does. */
  sharesFolders?: boolean
  /** It is a pilot, and can run tasks for this much longer. */
  leftMs?: number
  /** The capabilities of its site that it does not have, as it runs an earlier release. */
  lacks?: string[]
  /** It cannot isolate tasks, so it runs only those of the site's owner. */
  ownerOnly?: boolean
  /** It is a batch system, and the sizes above are the most that one of its machines has. */
  cluster?: Cluster
}

export interface Amounts {
  cpus: number
  memoryMiB: number
  gpus: number
}

export interface Cluster {
  system: BatchSystem
  /** How many machines one task may span. */
  nodes: number
  total: Amounts
  /** How many of this site's attempts may wait in its queue. */
  maxQueued: number
  maxTimeSeconds?: number
}

/** Other people's jobs in a batch system, in all of their machines. */
export interface Load {
  /** `limitMs` is what is left of the time limit. What is down or reserved counts as running with no limit. */
  running: (Amounts & { limitMs?: number })[]
  /** Those that could start once there is room, in the system's order. */
  waiting: (Amounts & { limitMs?: number })[]
}
