/** What a home stores. These shapes are on users' disks: changing one needs a migration. */
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { TreeEntry } from '../../../protocols/files.ts'
import type { JobId, Member, Sha256, SiteId, WorkerId } from '../../../protocols/ids.ts'
import type { AwaitedJob } from '../../../protocols/job-fields.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { Outcome, TaskUsage } from '../../../protocols/outcome.ts'
import type { State } from '../../../protocols/rpc.ts'
import type { NeededFile } from '../jobs/needed-files.ts'

/** What keeps a job at home, though its spec would let it travel: the first path that it names of its home's own. */
export interface HomePaths {
  homePath?: string
  homePathsOfSteps?: [step: string, path: string][]
  /** The home's cloud is the stand-in, whose instances are processes on the home's machine. */
  hasLocalInstances?: boolean
}

export interface JobRecord extends HomePaths {
  id: JobId
  user: string
  /** Stand for its user and project in shapes. A simulated site has no key to make them with, and uses digests. */
  aliases?: { user: number; project?: number }
  name: string
  /** The submitter's key, and a hash of the spec that came with it. */
  idempotency?: { key: string; specHash: string }
  /** With the site's defaults applied. */
  spec: JobSpec
  inputBytes: Record<Sha256, number>
  submittedMs: number
  deadlineMs?: number
  /** The indexes of the arrays that it comes after task by task. */
  followed?: [job: JobId, indexes: string][]
}

/** Ends the name of the tally for tasks that the fleet placed on the home's instances. */
export const RENTED = ' (rented)'

export interface SiteTally {
  name: string
  queued: number
  running: number
  succeeded: number
  failed: number
  /** How many of a bag's tasks the site should run in all. */
  objective?: number
  /** CPUs × time of the attempts that have ended on its own machines. */
  cpuMs?: number
  /** It is set aside for the job, which a retry remembers. */
  setAside?: boolean
}

/** Why a task could not start at a site. */
export interface StartFailure {
  site: string
  reason: string
  exitCode?: number
}

/** Of the measured attempts that succeeded, or failed by their own doing. */
export interface UsageTotals {
  attempts: number
  cpuSeconds: number
  ranMs: number
  longestMs: number
  peakMemoryMiB: number
}

/** The part of a job that changes. It stays small however many tasks the job has. */
export interface JobProgress {
  id: JobId
  counts: Record<State, number>
  sites: SiteTally[]
  /** Tasks from this position on have never been placed, and have no record. */
  untouchedFrom: number
  /** How many stages a workflow has. Each has a progress of its own, and the workflow's is their sum. */
  stages?: number
  /** The jobs that it comes after, as far as they are still awaited; and when the last of them let it go. */
  awaiting?: AwaitedJob[]
  releasedMs?: number
  /** Those that it comes after task by task, until the whole of one has come far enough. */
  following?: AwaitedJob[]
  cancelled?: boolean
  /** Why it was cancelled, if that was for want of something that it needs. A retry can undo this. */
  unmet?: string
  /** Nothing more is placed until the user says so. */
  held?: boolean
  /** The sites that can start none of its tasks. The home's instances are named as their tally is. */
  cannotStart?: StartFailure[]
  /** The sites that had been set aside when it was retried. It goes to them only for want of any other. */
  avoided?: string[]
  /** A site of an earlier release cut the middle out of what a task printed. */
  hasLongLogs?: boolean
  /**
   * What its tasks have returned, where its spec does not tell. With `unknown`, none has yet, and it goes to sites that
   * return only files for want of any other.
   */
  returns?: 'one-file' | 'tree' | 'unknown'
  /** The first such site that ran a task whose outputs may have been more than that. */
  filesOnlyAt?: string
  /** Why tasks are not getting on. */
  obstacle?: string
  firstFailure?: string
  /** Of the deliveries that moved, merged or withheld a file. */
  deliveryNotices?: { first: string; count: number }
  /** Why the deadline is at risk, or the cloud cannot help. */
  warning?: string
  /** The run time of all tasks that succeeded. */
  ranMs: number
  /** A workflow's stages each have their own. */
  usage?: UsageTotals
  historyLength: number
  /** When its first task started. A retry moves it on by the time for which the job had ended. */
  startedMs?: number
  expectedEndMs?: number
  endedMs?: number
}

/** A job that another comes after. */
export interface EarlierJob extends JobProgress {
  /** Given for an array or a sweep that is awaited task by task. */
  indexes?: string
}

/** An attempt that its host may still hold. */
export interface OpenAttempt {
  host: Member
  placement: number
  /** As in PEERBATCH_ATTEMPT. */
  number: number
  phase: 'assigned' | 'queued' | 'running'
  /** A task has at most one `current` attempt. A `lost` one, at a silent host, can still win by succeeding. */
  standing: 'current' | 'lost' | 'cancelled'
  expectedStartMs?: number
  /** When the home heard that it had started. */
  startedMs?: number
  /** How long it may run under its job's cap at the host. */
  allowedMs?: number
  /** It is on one of the home's instances, where no cap applies. */
  isRented?: boolean
  /** The instance that the fleet gave it to, if it was not the host that chose. */
  fedTo?: WorkerId
  /** Only in a checkpointing job: its place among all that its task was ever assigned, and the task's `usedMs` by then. */
  generation?: number
  usedMs?: number
}

export interface TaskRecord {
  job: JobId
  task: number
  state: State
  site?: string
  open: OpenAttempt[]
  started: number
  failures: number
  faults: number
  moves: number
  /** When it was first placed for the attempt that has yet to start. It keeps this age when it moves. */
  queuedMs?: number
  /** Where it last went wrong. The next attempt goes elsewhere if it can. */
  avoid?: SiteId
  /** The sites that cannot start it, though they may start the job's other tasks. It does not go there again. */
  cannotStart?: StartFailure[]
  /** The longest that it ran before a cap stopped it. */
  cutMs?: number
  /** The fleet placed it on an instance, so it is tallied apart from those on the site's own machines. */
  isFed?: boolean
  /** The tasks that it needs, task by task, have yet to succeed. */
  awaits?: boolean
  /** What it gets of them, kept for as long as it is live, and the site that made most of that. */
  inputs?: NeededFile[]
  near?: string
  firstCause?: string
  reason?: string
  exitCode?: number
  /** How many result records it has, and which of them ended it. */
  results: number
  decidedBy?: number
  startedMs?: number
  endedMs?: number
  /** How long the attempt that ended it ran, by its worker's count, with the slices that went into its checkpoint. */
  ranMs?: number
  /** The job in which it ran, if not this one. */
  reusedFrom?: JobId
  /** What that attempt and those slices used. */
  usage?: TaskUsage
  /** The site of each attempt that ran out of room on its disk. */
  ranOutAt?: string[]
  /** What its next attempt resumes from. It is kept until the task succeeds. */
  checkpoint?: StoredCheckpoint
  /** The `generation` of its latest attempt. */
  generation?: number
  /** How much of its time limit has gone into that checkpoint. */
  usedMs?: number
  /** Its node is writing the outputs of this result to their places. It then ends in `state`, unless it was cancelled. */
  delivery?: { result: number; state?: 'succeeded' | 'failed' }
  /** It has failed only because its outputs could not be delivered. */
  isUndelivered?: boolean
  /** Slices in a row that left no new checkpoint. */
  idleSlices?: number
}

/** A checkpoint whose files are at home, and the attempt that made it. */
export interface StoredCheckpoint extends Checkpoint {
  generation: number
  attempt: number
  site: string
  atMs: number
}

/** What came of one attempt that ran. Its files are at home. */
export interface ResultRecord {
  job: JobId
  task: number
  /** Counts from 0 within the task. */
  position: number
  attempt: number
  site: string
  isRented?: boolean
  /** By the home's clock. */
  startedMs?: number
  /** When the home heard of its end, if its outcome does not say how long it ran. */
  endedMs?: number
  /** How long the task had run for the checkpoint that this attempt resumed from. */
  usedMs?: number
  outcome: Outcome
}

export interface LinkRecord {
  host: Member
  /** The highest placement number given to this host, and the highest that it is known to have had. */
  issued: number
  acknowledged: number
  /** Set while a host that holds attempts is out of touch. */
  silentSinceMs?: number
  /** The cancelled tasks whose attempts were closed during that silence. */
  unconfirmed?: { job: JobId; tasks: number }[]
}

/** A deleted job of which a host may still hold something. */
export interface DeletionRecord {
  host: SiteId
  job: JobId
  sinceMs: number
}

/** How long one kind of task has been taking. */
export interface ExperienceRecord {
  kind: number
  recentMs: number[]
  /** By site, if bags of it have run. */
  paces?: Paces
  usedMs: number
}

/** What an open stage got of the stages that it needs whole. */
export interface StageInputs {
  id: JobId
  openedMs: number
  files: NeededFile[]
}

/** A stage is stored once it has opened, or is blocked. Its inputs are read only if it may have work to do. */
export interface StoredStage {
  progress: JobProgress
  inputs?: StageInputs
  tasks: TaskRecord[]
}

export interface StoredJob {
  record: JobRecord
  progress: JobProgress
  tasks: TaskRecord[]
  stages?: StoredStage[]
}

/** The tasks of a new job, or of one stage, that take over results of an earlier job. Their records are as that has them. */
export interface ReusedTasks {
  stage?: number
  /** What the stage gets of the stages that it needs whole. */
  files: NeededFile[]
  /** By position in the new job, in rising order. */
  tasks: Map<number, { task: TaskRecord; results: ResultRecord[] }>
}

export interface TaskRange {
  job: JobId
  from: number
  count: number
}

/** Only one that succeeded has outputs here. */
export interface EndedTask extends Pick<TaskRecord, 'task' | 'state' | 'site'> {
  outputs: TreeEntry[]
}

export function freshProgress(id: JobId, taskCount: number): JobProgress {
  const counts = { pending: taskCount, queued: 0, running: 0, succeeded: 0, failed: 0, cancelled: 0 }
  return { id, counts, sites: [], untouchedFrom: 0, ranMs: 0, historyLength: 0 }
}

export function tallyAt({ sites }: JobProgress, name: string): SiteTally {
  let tally = sites.find((site) => site.name === name)
  if (!tally) {
    tally = { name, queued: 0, running: 0, succeeded: 0, failed: 0 }
    sites.push(tally)
  }
  return tally
}

export function hasEnded(state: State): boolean {
  return state === 'succeeded' || state === 'failed' || state === 'cancelled'
}

/** Whether the core still has work to do on the task, and so must load it at boot. */
export function isLive(task: TaskRecord): boolean {
  return !hasEnded(task.state) || task.open.length > 0 || task.delivery !== undefined
}

/** Whether the task has its result, so that no attempt can change that. */
export function isDecided(task: Pick<TaskRecord, 'state' | 'delivery'>): boolean {
  return hasEnded(task.state) || task.delivery !== undefined
}

/** Whether any of the job's tasks has started, or has failed in the attempt. */
export function hasRun({ startedMs, counts: { running, succeeded, failed } }: JobProgress): boolean {
  return startedMs !== undefined || running + succeeded + failed > 0
}

/** Over all the time for which the job has run, so that its sites' rates add up to its own. */
export function tasksPerSecond(
  { startedMs, endedMs }: JobProgress,
  { succeeded }: SiteTally,
  nowMs: number,
): number | undefined {
  const ranMs = (endedMs ?? nowMs) - (startedMs ?? Infinity)
  return succeeded > 0 && ranMs > 0 ? (1000 * succeeded) / ranMs : undefined
}

export function jobState({ counts, cancelled, stages, obstacle }: JobProgress): State {
  if (cancelled) return 'cancelled'
  // In a workflow, tasks are also cancelled when what they need cannot be had.
  if (counts.pending + counts.queued + counts.running === 0)
    return counts.failed + counts.cancelled > 0 ? 'failed' : 'succeeded'
  if (counts.running > 0) return 'running'
  // A bag does not fall back to `queued` in the gap between two of its tasks.
  if (counts.queued > 0) return counts.succeeded + counts.failed > 0 ? 'running' : 'queued'
  // Nor does a workflow fall back to `pending` between two of its steps.
  return stages && counts.succeeded > 0 && !obstacle ? 'running' : 'pending'
}

export interface Pace {
  site: string
  runMs: number
  /** How many results `runMs` stands for. */
  weight: number
  /** How many tasks the site ran at once. */
  width: number
  atMs: number
}

export interface Paces {
  sites: Pace[]
  /** The variance of log run time within a site. */
  scatter: number
}
