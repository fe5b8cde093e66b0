/** What a site's administrator chooses. */

import type { WorkerId } from '../../protocols/ids.ts'
import type { PilotPlan } from '../model/pilot-plan.ts'
import { RULES } from '../model/rules.ts'
import type { Policy } from '../policy/policy.ts'

export interface Settings extends Policy {
  /** How long a host may be silent before its attempts count as lost. */
  lostAfterMs: number
  /** How often a host looks for a better place for its queue. */
  rescheduleMs: number
  /** How fast files travel between this site and another, until that has been measured. */
  bytesPerMs?: number
  lending: {
    sites: 'all' | 'none' | string[]
    maxCpus?: number
    maxGpus?: number
    maxTimeMs?: number
    maxWaitMs?: number
    reclaimAfterMs?: number
    /** Of one task, unpacked. */
    maxSoftwareBytes?: number
    /** In lower case. */
    modules?: 'all' | string[]
  }
  /** The folder of each of the site's datasets. */
  datasets?: Map<string, string>
  /** The sites that none of this site's jobs may use. */
  excludedSites?: string[]
  /** The most CPUs that a user's tasks may have at once. */
  userMaxCpus?(user: string): number | undefined
  /** The workers that say hello after every boot. */
  runners?: WorkerId[]
  pilots?: PilotPlan[]
  cloud?: {
    monthlyBudgetUsd: number
    userBudgetUsd(user: string): number
    /** Names the calendar month, which the core cannot tell. */
    monthOf(atMs: number): string
    /** When the month began. Left out where time has no months. */
    monthStartMs?(atMs: number): number
    minInstances?: number
    maxInstances: number
    burstAfterMs: number
    idleMs: number
    bootMs: number
    /** Those that an instance will have. */
    labels: Record<string, string>
    libc?: string
  }
}

export function checkPeriodMs(settings: Settings): number {
  return settings.lostAfterMs / RULES.checksPerLostAfter
}
