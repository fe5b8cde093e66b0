/** A site that the administrator has excluded since a job was submitted gets no more of that job either. */

import { overlaidPlacement } from '../../../protocols/job-parts.ts'
import type { JobRecord } from '../../model/records/home.ts'
import type { Home } from '../state/home.ts'
import type { LiveAttempt } from '../state/link.ts'
import { callOff, refresh } from '../state/task-states.ts'

/** For each stored job, before it is taken into memory. */
export function addExclusions({ context }: Home, record: JobRecord): void {
  const { placement, workdir } = record.spec
  const excludeSites = context.settings.excludedSites?.filter((name) => !placement.excludeSites?.includes(name))
  if (workdir || !excludeSites?.length) return
  record.spec = { ...record.spec, placement: overlaidPlacement(placement, { excludeSites }) }
  context.effects.write({ kind: 'job', record })
}

/** A task that has started has its inputs already, and may finish. */
export function callOffIfExcluded(home: Home, live: LiveAttempt): void {
  const { job, task, attempt } = live
  const isWaiting = attempt.standing === 'current' && attempt.phase !== 'running'
  if (!isWaiting || home.isOwn(attempt.host) || !home.context.settings.excludedSites?.includes(attempt.host.name))
    return
  callOff(home, live)
  refresh(home, job, task)
}
