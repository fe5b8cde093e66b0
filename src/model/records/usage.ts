/** What a site records for its administrator, and never reads back: what attempts used, and what guests ran. */
import type { JobId } from '../../../protocols/ids.ts'
import type { AssignedTask, Shape, Template } from '../../../protocols/peer.ts'
import type { UsageKind } from '../../../protocols/rpc/usage.ts'

/** One attempt, which has just ended. */
export interface UsageRecord {
  kind: UsageKind
  /** The site that was lent to or borrowed from, else this one. */
  site: string
  user: string
  cpus: number
  gpus: number
  ranMs: number
}

/** A guest's attempt, which is about to go to a worker. */
export interface GuestRunRecord {
  site: string
  user: string
  job: JobId
  template: Template
  task: AssignedTask
}

export function usageOf(use: Omit<UsageRecord, 'cpus' | 'gpus'>, { cpus, gpus, nodes = 1 }: Shape): UsageRecord {
  const { kind, site, user, ranMs } = use
  return { kind, site, user, ranMs, cpus: cpus * nodes, gpus: gpus * nodes }
}
