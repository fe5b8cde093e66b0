/** Which of a home's files a host may read. */
import type { JobId, Sha256, SiteId } from '../../protocols/ids.ts'
import type { Home } from './state/home.ts'

/** A job's inputs are open to a host only while it holds an attempt of that job. To have made an offer is not enough. */
export function isInputFor(home: Home, host: SiteId, jobId: JobId, sha256: Sha256): boolean {
  const job = home.jobs.get(jobId)
  if (!job?.hasInput(sha256)) return false
  for (const live of home.links.get(host)?.byJob.get(job.submitted) ?? []) if (live.job === job) return true
  return false
}
