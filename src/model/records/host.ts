/** What a host stores. These shapes are on users' disks: changing one needs a migration. */

import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { AttemptId, JobId, Member, SiteId, WorkerId } from '../../../protocols/ids.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import type { AssignedTask, Referral, Shape, SiteFilter, Template } from '../../../protocols/peer.ts'

/** The placement numbers that one home has used up here. It is kept for ever, so that no late message revives one. */
export interface GuestRecord {
  home: Member
  seenBelow: number
  /** Those from `seenBelow` on, which arrived ahead of their turn. */
  seenAlso: number[]
}

export interface PlacementRecord {
  home: SiteId
  number: number
  job: JobId
  user: string
  shape: PlannedShape
  template: Template
  sites: SiteFilter
  acceptedMs: number
}

export interface HostRecord {
  /** It takes no guests until it is resumed. */
  drained: boolean
  /** Nor does it start the site's own tasks. */
  drainedAll?: boolean
  bars?: Bar[]
}

/** Shuts out a site, or only one of its users, or only one of that user's jobs. */
export interface Bar {
  site: string
  user?: string
  job?: JobId
}

/** A queued attempt that has been handed to a batch system, and waits there. */
export interface Lodging {
  worker: WorkerId
  cancelled?: boolean
  /** It is being taken back, and this is what its home will be told if that succeeds. */
  withdrawal?: { reason: string; referral?: Referral }
  /** Why it is to be ended, if it turns out to have started. */
  evicted?: string
}

export interface OnWorker {
  /** `starting` until the worker confirms. */
  phase: 'starting' | 'running'
  worker: WorkerId
  /** The worker is an instance. */
  rented?: true
  /** It was sent before the worker had room. */
  ahead?: true
  gpuDevices: string[]
  sinceMs: number
  cancelled?: boolean
  /** Why, if it is this site and not the home that wants it ended. */
  evicted?: string
}

export type AttemptState =
  | { phase: 'queued'; lodging?: Lodging }
  | OnWorker
  | { phase: 'ended'; outcome: Outcome; referral?: Referral; sinceMs: number }

export interface AttemptRecord {
  id: AttemptId
  home: SiteId
  placement: number
  task: AssignedTask
  state: AttemptState
  /** Read from a backup, and not yet found on a worker. It may have run and been settled since, so it must not start. */
  restored?: true
  /**
   * `offered` is on its way home, and is kept until the home is done with it. Were each new one to replace it, none
   * would ever arrive over a slow link.
   */
  checkpoints?: { latest: Checkpoint; offered?: Checkpoint }
}

/** The part of the state that names the worker or batch system which has the attempt, if one does. */
export function holderOf(state: AttemptState): Lodging | OnWorker | undefined {
  if (state.phase === 'ended') return undefined
  return state.phase === 'queued' ? state.lodging : state
}

/** With `asked`, the sizes are a stand-in: the task is planned as one CPU, and submitted as what it asked for. */
export type PlannedShape = Shape & { asked?: Shape }
