/** Bounds each user's unfinished jobs, as the core holds them all in memory. A TES task counts from its creation. */

import { LIMITS } from '../../../../protocols/limits.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { ActionError } from '../../../base/errors.ts'
import type { Clock } from '../../../site/clock.ts'
import type { Storage } from '../../../site/storage.ts'

/** Counts one more unfinished job of a user, or throws if they may have no more. */
export type AdmitJob = (user: string) => void

/** Counting reads every unfinished job, so the jobs of a user who stays at the limit are counted only this often. */
const RECOUNT_MS = 5_000

export function jobLimit({ storage, clock }: { storage: Pick<Storage, 'users' | 'tes'>; clock: Clock }): AdmitJob {
  /** As last counted, plus the jobs admitted since. */
  const counts = new Map<string, { atMost: number; countedMs: number }>()
  return (user) => {
    if (user === OWNER) return
    let count = counts.get(user)
    if (!count || (count.atMost >= LIMITS.unfinishedJobs && clock.nowMs() - count.countedMs > RECOUNT_MS)) {
      const atMost = storage.users.unfinishedJobs(user).length + storage.tes.countInitializing(user)
      count = { atMost, countedMs: clock.nowMs() }
      counts.set(user, count)
    }
    if (count.atMost >= LIMITS.unfinishedJobs) {
      throw new ActionError(
        `a user may have ${LIMITS.unfinishedJobs} unfinished jobs: wait for some to end, or put many tasks in one array`,
      )
    }
    count.atMost++
  }
}
