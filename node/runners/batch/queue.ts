/** A batch system as its commands show it to an ordinary user. Nothing here knows of attempts. */
import type { Amounts } from '../../../protocols/worker.ts'

export interface BatchQueue {
  /** As people write it. */
  readonly title: string
  /** Who gets SIGTERM when the system ends a job, before everything gets SIGKILL. */
  readonly terminates: 'all' | 'script' | 'nobody'
  describe(): Promise<Inventory>
  /** Resolves to the job's id. The job may be queued even if this rejects: look for its name. */
  submit(job: BatchJob): Promise<string>
  /** Everybody's jobs, or those of one name. Rejects unless the system answered, so an absent job is not there. */
  list(name?: string): Promise<ListedJob[]>
  /** Only a later listing shows whether it worked. */
  cancel(ids: string[]): Promise<void>
  /** Why a job that is no longer listed ended, if the system still knows. */
  inquire?(job: BatchJob): Promise<Ending | undefined>
  /** For a job that is listed as `suspect`. Resolves to why it will never run, if that is so. */
  recheck?(job: BatchJob): Promise<Ending | undefined>
}

/** The amounts are for each of `nodes` machines. Memory of 0 leaves it to the system. */
export interface BatchJob extends Amounts {
  /** Unique: letters, digits and dashes, starting with a letter. */
  name: string
  /** A POSIX sh script, in a folder that compute hosts share. It starts in that folder. */
  script: string
  /** Where the script's own output goes. */
  log: string
  gpuType?: string
  nodes: number
  timeSeconds?: number
  partition?: string
  account?: string
  /** Shown to the cluster's administrators. No character in it means anything to a batch system. */
  comment?: string
  /** Whether the account's other jobs go first. */
  yields?: boolean
  /** More arguments for the submit command. They outrank all of the above but the name and the paths. */
  options: string[]
}

/** The amounts are over all of its machines. */
export interface ListedJob extends Amounts {
  id: string
  name: string
  /** A `deferred` job waits for something else than room. A `stuck` one will never run unless it is repaired. */
  state: 'waiting' | 'deferred' | 'running' | 'stuck' | 'ended'
  /** It waits with a reason that would be hopeless, but that the system also shows on good jobs. */
  suspect?: boolean
  /** Why the job is stuck or has ended, if it is known. */
  ending?: Ending
  /** What is left of its time limit. */
  limitMs?: number
  /** Where it runs. */
  hosts: string[]
  /** Where it may run. Empty: anywhere. */
  partitions: string[]
}

export type Ending =
  /** The script ended by itself. */
  | { cause: 'exit' }
  | { cause: 'time' | 'memory' }
  /** `detail` follows the system's name in a sentence. */
  | { cause: 'system'; detail: string }

export interface ComputeHost extends Amounts {
  name: string
  gpuType?: string
  isUp: boolean
}

/** The part of a cluster that a runner submits to. */
export interface Inventory {
  partition?: string
  hosts: ComputeHost[]
  /** Why other hosts of the cluster cannot be used. */
  leftOut?: string
  /** The most that one job can have, where that is less than the hosts allow. */
  maxCpus?: number
  maxNodes?: number
  maxTimeSeconds?: number
}
