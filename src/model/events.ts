/** Everything that can happen to a site's core. */

import type { Checkpoint } from '../../protocols/checkpoint.ts'
import type { Catalog, LaunchResult, SeenInstance } from '../../protocols/cloud.ts'
import type { Goal, SiteCapChanges } from '../../protocols/goals.ts'
import type { AttemptId, JobId, Member, Sha256, SiteId, WorkerId } from '../../protocols/ids.ts'
import type { Resources } from '../../protocols/job-fields.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import type { PeerMessage } from '../../protocols/peer.ts'
import type { Load, Machine, ModuleCatalog } from '../../protocols/worker.ts'
import type { SiteChoice } from './jobs/placement-change.ts'
import type { EarlierJob, EndedTask, JobRecord, ReusedTasks, StoredJob } from './records/home.ts'
import type { Bar } from './records/host.ts'

export interface TransferFailure {
  /** Only `unavailable` is final: the source refuses the file, or does not have it whole. */
  kind: 'unreachable' | 'no-space' | 'unavailable'
  message: string
}

/** Of the link to one site. Speeds are known only once enough has been sent that way to fill the link. */
export interface LinkMeasures {
  roundTripMs?: number
  bytesPerMsTo?: number
  bytesPerMsFrom?: number
}

export type Event =
  /** `earlier` is the stored progress of the jobs that it comes after. */
  | { type: 'submit'; job: JobRecord; earlier?: EarlierJob[]; reused?: ReusedTasks[] }
  | { type: 'cancel'; job: JobId }
  /** Ended tasks are not in memory, so the event brings the job with its failed ones, or a page of them. */
  | {
      type: 'retry'
      job: StoredJob
      resources?: Resources
      placement?: SiteChoice
      earlier?: EarlierJob[]
      /** It brings a further page of the same retry. */
      continues?: boolean
    }
  /** `sites` are those that its progress names. */
  | { type: 'delete'; job: JobId; sites: string[] }
  /** A deadline of null removes it. */
  | {
      type: 'update'
      job: JobId
      deadlineMs?: number | null
      budgetUsd?: number
      goal?: Goal
      siteCaps?: SiteCapChanges
    }
  /** Answered by a `quoted` action with the same ticket. The job is not stored. */
  | { type: 'quote'; ticket: number; job: JobRecord }
  | { type: 'drain'; now: boolean; all?: boolean }
  | { type: 'bar'; bar: Bar; now: boolean }
  | { type: 'allow'; bar: Bar }
  | { type: 'resume' }
  | { type: 'cloud-stop' }
  /** `spentUsd` is what the owner knows this month to have cost. */
  | { type: 'cloud-resume'; spentUsd?: number }
  /** After each boot, and whenever prices or networks change. */
  | { type: 'catalog'; catalog: Catalog }
  | { type: 'launched'; key: WorkerId; result: LaunchResult }
  /** Without `instances`, the listing failed. */
  | { type: 'listed'; instances?: SeenInstance[] }
  /** Also after any break in which messages may have been lost. */
  | { type: 'peer-up'; peer: Member; capabilities: readonly string[] }
  | { type: 'link-measured'; peer: SiteId; measures: LinkMeasures }
  | { type: 'peer-down'; peer: SiteId }
  | { type: 'peer-revoked'; peer: SiteId }
  | { type: 'message'; from: Member; message: PeerMessage }
  /** It has left the site's cache of software. */
  | { type: 'tree-dropped'; sha256: Sha256 }
  /** `notice` is what its user should know of a delivery that did not fail. */
  | { type: 'delivered'; job: JobId; task: number; notice?: string; failure?: string }
  | { type: 'fetched'; ticket: number; failure?: TransferFailure }
  /** For each range that was asked for, those of its tasks that have ended. */
  | { type: 'read'; ticket: number; ended: EndedTask[][] }
  | { type: 'worker-up'; worker: WorkerId; machine: Machine; held: AttemptId[] }
  /** From a batch runner, after each poll. */
  | { type: 'worker-load'; worker: WorkerId; load: Load }
  | { type: 'worker-modules'; worker: WorkerId; catalog: ModuleCatalog }
  | { type: 'worker-down'; worker: WorkerId }
  /** It is about to go, as a spot instance that has had its notice is, and should start nothing more. */
  | { type: 'worker-leaving'; worker: WorkerId }
  | { type: 'attempt-started'; attempt: AttemptId }
  /** Its files are in the site's store. */
  | { type: 'attempt-checkpointed'; attempt: AttemptId; checkpoint: Checkpoint }
  | { type: 'attempt-ended'; attempt: AttemptId; outcome: Outcome }
