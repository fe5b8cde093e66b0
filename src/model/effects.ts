/** What the core asks of the world. The caller commits all of `writes`, and only then does the rest. */

import type { LaunchRequest } from '../../protocols/cloud.ts'
import type { Blob, TreeEntry } from '../../protocols/files.ts'
import type { JobId, Sha256, SiteId, WorkerId } from '../../protocols/ids.ts'
import type { JobSpec } from '../../protocols/job-spec.ts'
import type { PeerMessage } from '../../protocols/peer.ts'
import type { Result } from '../../protocols/rpc.ts'
import type { PackedTree } from '../../protocols/software.ts'
import type { ToWorker } from '../../protocols/worker.ts'
import { append } from './collections/multimap.ts'
import type { PilotId, PilotPlan } from './pilot-plan.ts'
import type { AccountRecord, FleetRecord, InstanceRecord } from './records/fleet.ts'
import type { HistoryRecord } from './records/history.ts'
import type {
  DeletionRecord,
  ExperienceRecord,
  JobProgress,
  JobRecord,
  LinkRecord,
  ResultRecord,
  StageInputs,
  StoredJob,
  TaskRange,
  TaskRecord,
} from './records/home.ts'
import type { AttemptRecord, GuestRecord, HostRecord, PlacementRecord } from './records/host.ts'
import type { GuestRunRecord, UsageRecord } from './records/usage.ts'

/** Records are the core's live objects: copy them out before the next event. */
export type Write =
  | { kind: 'job'; record: JobRecord }
  | { kind: 'progress'; record: JobProgress }
  | { kind: 'stage'; record: JobProgress }
  | { kind: 'stage-inputs'; record: StageInputs }
  /** Of one that was blocked, and waits again. */
  | { kind: 'delete-stage'; record: { id: JobId } }
  | { kind: 'task'; record: TaskRecord }
  | { kind: 'result'; record: ResultRecord }
  /** The files of a task's checkpoint, in place of those of its last. */
  | { kind: 'checkpoint-files'; record: { job: JobId; task: number; files: Blob[] } }
  | { kind: 'history'; record: HistoryRecord }
  | { kind: 'link'; record: LinkRecord }
  | { kind: 'experience' | 'delete-experience'; record: ExperienceRecord }
  /** With all that belongs to the job. */
  | { kind: 'delete-job'; record: { id: JobId } }
  | { kind: 'deletion' | 'delete-deletion'; record: DeletionRecord }
  /** All that a host still holds of a guest's job. */
  | { kind: 'delete-guest-job'; record: { home: SiteId; job: JobId } }
  | { kind: 'instance'; record: InstanceRecord }
  | { kind: 'account'; record: AccountRecord }
  | { kind: 'fleet'; record: FleetRecord }
  | { kind: 'host'; record: HostRecord }
  | { kind: 'guest'; record: GuestRecord }
  | { kind: 'placement' | 'delete-placement'; record: PlacementRecord }
  | { kind: 'attempt' | 'delete-attempt'; record: AttemptRecord }
  | { kind: 'usage'; record: UsageRecord }
  | { kind: 'guest-run'; record: GuestRunRecord }

/** What a core starts from: the stored records of work that is still in flight. */
export interface Snapshot {
  jobs: StoredJob[]
  links: LinkRecord[]
  deletions: DeletionRecord[]
  experience: ExperienceRecord[]
  host?: HostRecord
  guests: GuestRecord[]
  placements: PlacementRecord[]
  attempts: AttemptRecord[]
  /** The trees in the site's cache of software, and who sent them. */
  software?: { home: SiteId; sha256: Sha256 }[]
  /** Those that have not ended. */
  instances: InstanceRecord[]
  accounts: AccountRecord[]
  fleet?: FleetRecord
  /** The records are known to come from a backup. */
  restored: boolean
}

export interface FetchRequest {
  from: SiteId
  job: JobId
  blobs: Blob[]
  /** Each comes with all of its packs. */
  trees?: PackedTree[]
  /** They come from the job's home, which may have another host pass them on. */
  areInputs?: true
  /** The number of a placement whose secrets come too. */
  secretsOf?: number
}

export type Action =
  /** Answered by a `fetched` event with the same ticket, once the files are safely on disk. */
  | ({ type: 'fetch'; ticket: number } & FetchRequest)
  | { type: 'abort-fetch'; ticket: number }
  /** Writes the outputs of a task's stored result to their places at home. Answered by `delivered`. */
  | { type: 'deliver'; job: JobId; task: number; result: number; user: string; spec: JobSpec; inputs: TreeEntry[][] }
  /** Answered by a `read` event with the same ticket. */
  | { type: 'read'; ticket: number; ranges: TaskRange[] }
  /** Connect to more sites, by preference those that provide these keys. */
  | { type: 'discover'; keys: string[] }
  /** Answered by `launched`. */
  | { type: 'launch'; request: LaunchRequest }
  /** Answered by `listed`. */
  | { type: 'list' }
  /** Not answered: a later listing tells. */
  | { type: 'terminate'; id: string }
  /** Its runner reports on it as on an attempt with this id. */
  | { type: 'start-pilot'; id: PilotId; plan: PilotPlan }
  | { type: 'pause-pilots'; why: string }
  | { type: 'quoted'; ticket: number; quote: Result<'job.plan'> }
  /** Something that the site's administrator should know. */
  | { type: 'warn'; text: string }

export class Effects {
  /** By record, so that one which changes many times in a turn is written once. */
  readonly writes = new Map<object, Write>()
  readonly messages = new Map<SiteId, PeerMessage[]>()
  readonly orders = new Map<WorkerId, ToWorker[]>()
  readonly actions: Action[] = []

  write(write: Write): void {
    this.writes.set(write.record, write)
  }

  send(to: SiteId, message: PeerMessage): void {
    append(this.messages, to, message)
  }

  order(worker: WorkerId, message: ToWorker): void {
    append(this.orders, worker, message)
  }
}
