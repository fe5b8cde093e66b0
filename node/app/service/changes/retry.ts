/** Runs a job's failed and cancelled tasks again, perhaps with other resources or at other sites. */

import { overlaidPlacement } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { relocated } from '../../../../src/home/placement/retry-sites.ts'
import { withDefaults } from '../../../../src/model/jobs/defaults.ts'
import type { SiteChoice } from '../../../../src/model/jobs/placement.ts'
import type { JobProgress, TaskRecord } from '../../../../src/model/records/home.ts'
import { ActionError } from '../../../base/errors.ts'
import { type AccessComponents, assertHasProject, type Call } from '../access.ts'
import type { ChangeComponents } from '../lookup.ts'
import { recordOf, summaryOf } from '../lookup.ts'
import type { JobLimit } from '../submission/job-limit.ts'
import type { SiteNameComponents } from '../submission/site-names.ts'
import { assertPlaceable, remarksOnUnknownSites } from '../submission/site-names.ts'

export async function retry(
  site: AccessComponents & ChangeComponents & SiteNameComponents,
  { jobId, resources, placement: chosen }: CheckedParams<'job.retry'>,
  { caller }: Call,
  limit: JobLimit,
): Promise<Result<'job.retry'>> {
  site.driver.flush()
  const { progress, user } = summaryOf(site, jobId)
  const record = recordOf(site, jobId)
  // The project may have been withdrawn from the user since they submitted the job.
  assertHasProject(site, caller.user, record.spec)
  if (user !== record.user) throw new ActionError(`job ${jobId} is of a user who was removed: submit it again`)
  if (progress.cancelled && !progress.unmet) {
    throw new ActionError(`job ${jobId} was cancelled, and cannot be retried: submit it again`)
  }
  if (progress.endedMs !== undefined) limit.admit(user)
  const { jobs } = site.storage
  const stopped = ({ id, counts }: JobProgress): TaskRecord[] =>
    (['failed', 'cancelled'] as const).flatMap((state) => (counts[state] > 0 ? jobs.tasksFrom(id, 0, state, -1) : []))
  const stages = jobs.stages(jobId).map((stage) => {
    const tasks = stopped(stage)
    return { progress: stage, tasks, inputs: tasks.length > 0 ? jobs.stageInputs(stage.id) : undefined }
  })
  const { failed, cancelled, pending } = progress.counts
  const retried = failed + cancelled + (progress.held || resources || chosen ? pending : 0)
  const job = { record, progress, tasks: stopped(progress), stages }
  const placement = withNewExclusions(site, record.spec, chosen)
  const { spec } = placement ? relocated(job, placement, site.config.name) : record
  if (placement) assertPlaceable(site, spec)
  await site.driver.commit({ type: 'retry', job, resources, placement, earlier: jobs.awaitedBy(record.spec) })
  const { unmet } = summaryOf(site, jobId).progress
  if (unmet)
    throw new ActionError(`job ${jobId} cannot run, as ${unmet}: retry that job first, or submit this one again`)
  return { retried, remarks: chosen && remarksOnUnknownSites(site, spec) }
}

/** The site's owner may have excluded more sites since the job was submitted. */
function withNewExclusions(
  { config }: SiteNameComponents,
  spec: JobSpec,
  chosen: SiteChoice | undefined,
): SiteChoice | undefined {
  const { excludeSites = [] } = withDefaults(spec, config.defaults).spec.placement
  const isNew = excludeSites.some((name) => !spec.placement.excludeSites?.includes(name))
  return isNew ? overlaidPlacement({ excludeSites }, chosen ?? {}) : chosen
}
