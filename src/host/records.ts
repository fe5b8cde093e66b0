/** What a host stores. These shapes are on users' disks: changing one needs a migration. */
import type { AttemptId, JobId, Member, SiteId, WorkerId } from '../../protocols/ids.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import type { AssignedTask, Referral, Shape, SiteFilter, Template } from '../../protocols/peer.ts'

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
  shape: Shape
  template: Template
  sites: SiteFilter
  acceptedMs: number
}

export interface OnWorker {
  /** `starting` until the worker confirms. */
  phase: 'starting' | 'running'
  worker: WorkerId
  gpuDevices: string[]
  sinceMs: number
  cancelled?: boolean
}

export type AttemptState =
  { phase: 'queued' } | OnWorker | { phase: 'ended'; outcome: Outcome; referral?: Referral; sinceMs: number }

export interface AttemptRecord {
  id: AttemptId
  home: SiteId
  placement: number
  task: AssignedTask
  state: AttemptState
}
