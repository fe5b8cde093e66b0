/**
 * The id under which a host asks another for a job's files. Each home chooses its own ids, so the job's alone will not do:
 * a home could give its job the id of another's, and name a source that trusts the host with that other job's files.
 */

import { type JobId, Sha256, type SiteId } from '../../../protocols/ids.ts'
import { sha256Of } from '../../files/hash-file.ts'

export function grantedJob(home: SiteId, job: JobId): JobId {
  return sha256Of(`${home} ${job}`) as JobId
}

export function isGrantedJob(job: JobId): boolean {
  return Sha256.safeParse(job).success
}
