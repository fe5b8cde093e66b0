/** job.cancel, job.retry and job.delete. Those that decide on stored records end the turn first, to read them fresh. */
import { setTimeout as delay } from 'node:timers/promises'
import type { JobId } from '../../../../protocols/ids.ts'
import { overlaidPlacement } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import type { CheckedParams, JobStatus, Result } from '../../../../protocols/rpc.ts'
import { relocated } from '../../../../src/home/placement/retry-sites.ts'
import { withDefaults } from '../../../../src/model/jobs/defaults.ts'
import type { SiteChoice } from '../../../../src/model/jobs/placement.ts'
import { type JobProgress, jobState, type TaskRecord } from '../../../../src/model/records/home.ts'
import { ActionError } from '../../../base/errors.ts'
import type { Site } from '../../../site/site.ts'
import type { Backlog } from './backlog.ts'
import { statusOf } from './job-status.ts'
import { recordOf, summaryOf } from './lookup.ts'
import { assertPlaceable, remarksOnUnknownSites } from './placement.ts'

/** The cancel stands at once. The answer waits this long for hosts to confirm that the processes are gone. */
const CONFIRMATION_MS = 5_000

export async function cancel(site: Site, id: JobId, signal: AbortSignal): Promise<JobStatus> {
  const { driver, overlay, storage, watch } = site
  summaryOf(site, id)
  await driver.commit({ type: 'cancel', job: id })
  const reachable = new Set([overlay.self, ...overlay.peers().filter((peer) => peer.connected)].map((peer) => peer.id))
  const isConfirmed = (): boolean =>
    !storage.jobs.liveTasks(id, 100).some((task) => task.open.some(({ host }) => reachable.has(host.id)))
  await watch.until(id, isConfirmed, CONFIRMATION_MS, signal)
  return statusOf(site, id)
}

export async function retry(
  site: Site,
  backlog: Backlog,
  { jobId, resources, placement: chosen }: CheckedParams<'job.retry'>,
): Promise<Result<'job.retry'>> {
  site.driver.flush()
  const { progress, user } = summaryOf(site, jobId)
  const record = recordOf(site, jobId)
  if (user !== record.user) throw new ActionError(`job ${jobId} is of a user who was removed: submit it again`)
  if (progress.cancelled && !progress.unmet) {
    throw new ActionError(`job ${jobId} was cancelled, and cannot be retried: submit it again`)
  }
  if (progress.endedMs !== undefined) backlog.admit(user)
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
function withNewExclusions({ config }: Site, spec: JobSpec, chosen: SiteChoice | undefined): SiteChoice | undefined {
  const { excludeSites = [] } = withDefaults(spec, config.defaults).spec.placement
  const isNew = excludeSites.some((name) => !spec.placement.excludeSites?.includes(name))
  return isNew ? overlaidPlacement({ excludeSites }, chosen ?? {}) : chosen
}

/** How long a deletion waits to hear from its hosts. */
const DELETION = { polls: 200, pollMs: 10 }

export async function remove(site: Site, id: JobId): Promise<Result<'job.delete'>> {
  site.driver.flush()
  const { progress } = summaryOf(site, id)
  if (progress.endedMs === undefined) {
    throw new ActionError(`job ${id} is still ${jobState(progress)}: run \`peerbatch cancel ${id}\` first`)
  }
  await site.driver.commit({ type: 'delete', job: id, sites: progress.sites.map(({ name }) => name) })
  const holders = (): string[] => site.driver.core.stillHolding(id).map(({ name }) => name)
  for (let polls = 0; polls < DELETION.polls && holders().length > 0; polls++) await delay(DELETION.pollMs)
  return { jobId: id, unconfirmed: holders() }
}
