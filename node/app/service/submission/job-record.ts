/** Makes the record of a new job, as far as a submission and a plan have it in common. */
import type { JobRecord } from '../../../../src/model/records/home.ts'
import { aliasesOf } from '../../../net/trust/aliases.ts'
import type { Clock } from '../../../site/clock.ts'
import { deadlineMsOf } from './deadline-and-budget.ts'
import type { HomePathComponents } from './home-paths.ts'
import type { SiteNameComponents } from './site-names.ts'

export type NewJobComponents = HomePathComponents &
  SiteNameComponents & { clock: Clock; refreshLoads(): Promise<unknown> | undefined }

export function newJobRecord(
  { overlay, clock }: NewJobComponents,
  job: Omit<JobRecord, 'aliases' | 'submittedMs' | 'deadlineMs'>,
): JobRecord {
  const { project, deadline } = job.spec
  const submittedMs = clock.nowMs()
  const deadlineMs = deadline === undefined ? undefined : deadlineMsOf(deadline, submittedMs, 'spec.deadline')
  return { ...job, aliases: aliasesOf(overlay.membership.key, job.user, project), submittedMs, deadlineMs }
}
