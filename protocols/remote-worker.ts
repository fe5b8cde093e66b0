/**
 * A worker on another machine than its node. It dials the node over TCP and Noise, asks to be admitted on one stream,
 * and then talks on another. Frames are length-prefixed JSON. Files travel both ways on FILES_PROTOCOL, with an
 * attempt's id in place of the job's.
 */

import { z } from 'zod'
import { Capabilities } from './capabilities.ts'
import { AttemptId, Sha256, SiteId, WorkerId } from './ids.ts'
import { IsolationKind } from './isolation.ts'
import { Pass } from './relay.ts'
import { FromWorker, ModuleCatalog, ToWorker } from './worker.ts'

/** One `Ticket` from the worker, and one `Admission`. */
export const JOIN_PROTOCOL = '/peerbatch/worker-join/1'
/** `FromRemote` and `ToRemote`, on a connection that was admitted. */
export const WORKER_PROTOCOL = '/peerbatch/worker/1'
export const WORKER_TOKEN_PREFIX = 'pbw1.'
/** Where the same port serves the worker bundle, over plain HTTP. */
export const BUNDLE_PATH = '/worker.mjs'

export const REMOTE_LIMITS = {
  joinBytes: 4_096,
  joinMs: 15_000,
  tokenMs: 3_600_000,
  /** Each end sends an empty frame this often, and hangs up after a silence this long. */
  beatMs: 5_000,
  silenceMs: 30_000,
} as const

/** The right of one key to become this worker. */
export const Ticket = z.object({
  worker: WorkerId,
  /** Absent for a rented machine, whose ticket is good while the site expects it. */
  expiresAtMs: z.int().optional(),
  secret: z.string().max(64),
})
export type Ticket = z.infer<typeof Ticket>

/** After WORKER_TOKEN_PREFIX, as JSON in base64url. */
export const WorkerToken = z.object({
  node: SiteId,
  /** Multiaddrs without the node's peer id. Those that lead through a relay need the pass. */
  addresses: z.array(z.string().regex(/^\/(ip4|ip6|dns)\/[^/]+\/tcp\/\d+(\/p2p\/\w+\/p2p-circuit)?$/)).min(1),
  pass: Pass.optional(),
  ticket: Ticket,
})
export type WorkerToken = z.infer<typeof WorkerToken>

export const Admission = z.discriminatedUnion('type', [
  z.object({ type: z.literal('admitted'), worker: WorkerId }),
  /** Unless `final`, asking again may help. */
  z.object({ type: z.literal('refused'), reason: z.string(), final: z.boolean() }),
])
export type Admission = z.infer<typeof Admission>

const Word = z.string().max(1_024)

const OfferedMachine = z.object({
  cpus: z.int().nonnegative().max(1e6),
  memoryMiB: z.int().nonnegative(),
  diskMiB: z.int().nonnegative(),
  gpuDevices: z.array(Word).max(1_024),
  gpuType: Word.optional(),
  os: Word,
  arch: Word,
  libc: Word.optional(),
  ...ModuleCatalog.partial().shape,
  cannotMount: z.boolean().optional(),
  labels: z.record(Word, Word),
  sharesFolders: z.boolean().optional(),
  leftMs: z.number().optional(),
})

export const FromRemote = z.discriminatedUnion('type', [
  /** Comes first, in place of `hello`. */
  z.object({
    type: z.literal('offer'),
    machine: OfferedMachine,
    /** Absent if it cannot isolate tasks. */
    isolation: IsolationKind.optional(),
    capabilities: Capabilities.optional(),
    held: z.array(AttemptId),
  }),
  /** Its environment modules have changed. Sent only after `report-modules`, as an earlier node would hang up. */
  z.object({ type: z.literal('modules'), catalog: ModuleCatalog }),
  /** The machine is about to go. */
  z.object({ type: z.literal('leaving') }),
  FromWorker,
])
export type FromRemote = z.infer<typeof FromRemote>

export const ToRemote = z.discriminatedUnion('type', [
  /** In place of `lease`. The site's key signs `leaseText`, so that a task cannot forge one. */
  z.object({ type: z.literal('signed-lease'), seconds: z.int(), signature: z.base64url() }),
  /** These inputs belong to a deleted job. */
  z.object({ type: z.literal('discard'), sha256s: z.array(Sha256) }),
  /** To a worker that has the capability `modules`. */
  z.object({ type: z.literal('report-modules') }),
  /** The node is done with this checkpoint. The worker keeps one until then, and only then tells of the next. */
  z.object({ type: z.literal('checkpointed'), attempt: AttemptId, number: z.int() }),
  ToWorker,
])
export type ToRemote = z.infer<typeof ToRemote>

export function leaseText(worker: WorkerId, seconds: number | string): string {
  return `peerbatch lease ${worker} ${seconds}`
}
