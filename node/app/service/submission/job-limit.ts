/** Bounds each user's unfinished jobs, as the core holds them all in memory. */

import { LIMITS } from '../../../../protocols/limits.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { ActionError } from '../../../base/errors.ts'
import type { Clock } from '../../../site/clock.ts'
import type { Storage } from '../../../site/storage.ts'

type JobLimitComponents = { storage: Pick<Storage, 'users'>; clock: Clock }

/** Counting reads every unfinished job, so a user who stays at the limit cannot ask for it more often. */
const RECOUNT_MS = 5_000

export class JobLimit {
  readonly #site: JobLimitComponents
  /** As last counted, plus the jobs admitted since. */
  readonly #counts = new Map<string, { atMost: number; countedMs: number }>()

  constructor(site: JobLimitComponents) {
    this.#site = site
  }

  admit(user: string): void {
    if (user === OWNER) return
    const { storage, clock } = this.#site
    let count = this.#counts.get(user)
    if (!count || (count.atMost >= LIMITS.unfinishedJobs && clock.nowMs() - count.countedMs > RECOUNT_MS)) {
      count = { atMost: storage.users.unfinishedJobs(user).length, countedMs: clock.nowMs() }
      this.#counts.set(user, count)
    }
    if (count.atMost >= LIMITS.unfinishedJobs) {
      throw new ActionError(
        `a user may have ${LIMITS.unfinishedJobs} unfinished jobs: wait for some to end, or put many tasks in one array`,
      )
    }
    count.atMost++
  }
}
