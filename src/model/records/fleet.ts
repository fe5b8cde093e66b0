/** What a fleet stores. These shapes are on users' disks: changing one needs a migration. */
import type { Catalog, InstanceState, InstanceType, LaunchRequest } from '../../../protocols/cloud.ts'
import type { JobId } from '../../../protocols/ids.ts'

/** Part of an instance's lease, held against a job's budget and its user's. With neither, it is the site's alone. */
export interface Charge {
  job?: JobId
  user?: string
  usd: number
}

export interface InstanceRecord {
  request: LaunchRequest
  billing: Catalog['billing']
  /** What its tasks may take. Its worker may join before a restarted node has a catalog. */
  limits?: Pick<InstanceType, 'memoryMiB' | 'tasks'>
  /** The job that it was rented for. An orphan has none, nor has one that is being kept ready. */
  job?: JobId
  /** `launching` is asked for until the provider answers. `doubtful` was refused, but an earlier call may have gone through. */
  phase: 'launching' | 'doubtful' | 'launched' | 'ended'
  id?: string
  state: InstanceState
  /** When it was requested, until the provider tells better. */
  launchedMs: number
  leaseSeconds: number
  /** In the order in which they are used up. Together they pay for the whole lease. */
  charges: Charge[]
  joined?: boolean
  terminating?: boolean
  /** Why it was not launched, or never came to work. */
  failure?: string
  /** Its age when it was first seen to be shutting down, which is when billing stops. */
  usedMs?: number
  endedMs?: number
  costUsd?: number
}

/** Money that is gone: a job's in all, or the site's or a user's in one month. */
export interface AccountRecord {
  name: string
  spentUsd: number
}

export interface FleetRecord {
  stopped?: boolean
  /** A restore may have lost spending, so nothing more is committed until the owner has confirmed the sum. */
  unconfirmed?: boolean
  /** Instances in a row that were paid for and never joined. */
  neverJoined: number
  /** Why instances die at launch, until the owner has seen to it. */
  launchFailure?: string
  bootMs?: number
}
