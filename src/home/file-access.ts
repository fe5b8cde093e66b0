/** Which of a home's files a host may read. */

import type { JobId, Sha256, SiteId } from '../../protocols/ids.ts'
import { treesOf } from '../../protocols/software-rules.ts'
import { holdsFile } from '../model/jobs/checkpoints.ts'
import type { Home } from './state/home.ts'
import type { Job } from './state/job.ts'

/** A job's inputs are open to a host only while it holds an attempt of that job. To have made an offer is not enough. */
export function isInputFor(home: Home, host: SiteId, jobId: JobId, sha256: Sha256): boolean {
  const job = home.jobs.get(jobId)
  if (job?.hasInput(sha256)) return holdsAttemptOf(home, host, job)
  for (const live of (job?.record.spec.checkpoint && home.links.get(host)?.byJob.get(job.submitted)) ?? []) {
    if (live.job === job && holdsFile(live.task.checkpoint, sha256)) return true
  }
  return false
}

/** The same goes for its software. */
export function isTreeFor(home: Home, host: SiteId, jobId: JobId, sha256: Sha256): boolean {
  const job = home.jobs.get(jobId)
  return !!job && treesOf(job.record.spec).some((tree) => tree.sha256 === sha256) && holdsAttemptOf(home, host, job)
}

/** And for its secrets, of which a step gets only its own. */
export function secretsFor(home: Home, host: SiteId, jobId: JobId): string[] | undefined {
  const job = home.jobs.get(jobId)
  return job && holdsAttemptOf(home, host, job) ? job.record.spec.secrets : undefined
}

function holdsAttemptOf(home: Home, host: SiteId, job: Job): boolean {
  for (const live of home.links.get(host)?.byJob.get(job.submitted) ?? []) if (live.job === job) return true
  return false
}
