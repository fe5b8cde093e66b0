/** The rules for changing a submitted job: cancelling, retrying, updating and deleting it. */

import { setTimeout as delay } from 'node:timers/promises'
import type { JobId } from '../../../protocols/ids.ts'
import { overlaidPlacement } from '../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { CheckedParams, JobStatus, Result } from '../../../protocols/rpc.ts'
import { formatUsd } from '../../../protocols/units.ts'
import { relocated } from '../../../src/home/placement/retry-sites.ts'
import type { Event } from '../../../src/model/events.ts'
import { withDefaults } from '../../../src/model/jobs/defaults.ts'
import type { SiteChoice } from '../../../src/model/jobs/placement-change.ts'
import { type JobRecord, jobState } from '../../../src/model/records/home.ts'
import { ActionError, InputError } from '../../base/errors.ts'
import type { Overlay } from '../../net/overlay/overlay.ts'
import type { JobWatch } from '../../site/job-watch.ts'
import { type AccessComponents, assertHasProject, type Call } from './access.ts'
import { type ChangeComponents, type OfJob, recordOf, summaryOf } from './lookup.ts'
import { statusOf } from './queries/job-status.ts'
import { RetryPages } from './retry-pages.ts'
import { type BudgetComponents, deadlineMsOf, remarksOnBudget } from './submission/deadline-and-budget.ts'
import type { AdmitJob } from './submission/job-limit.ts'
import { checkedSecrets, type SecretComponents } from './submission/secrets.ts'
import {
  assertExactNames,
  assertPlaceable,
  remarksOnUnknownSites,
  type SiteNameComponents,
} from './submission/site-names.ts'

export type CancelComponents = ChangeComponents & { overlay: Pick<Overlay, 'self' | 'peers'>; watch: JobWatch }

/** The cancel takes effect at once. The answer waits this long for hosts to confirm that the processes are gone. */
const CONFIRMATION_MS = 5_000

export async function cancel(site: CancelComponents, { jobId }: OfJob, call: Call): Promise<JobStatus> {
  const { driver, overlay, storage, watch } = site
  summaryOf(site, jobId)
  await driver.commit({ type: 'cancel', job: jobId })
  const reachable = new Set([overlay.self, ...overlay.peers().filter((peer) => peer.connected)].map((peer) => peer.id))
  const isConfirmed = (): boolean =>
    !storage.jobs.liveTasks(jobId, 100).some((task) => task.open.some(({ host }) => reachable.has(host.id)))
  await watch.until(jobId, isConfirmed, CONFIRMATION_MS, call.signal)
  return statusOf(site, { jobId })
}

/** Runs the failed and cancelled tasks again, perhaps with other resources or at other sites. */
export async function retry(
  site: AccessComponents & ChangeComponents & SecretComponents & SiteNameComponents,
  { jobId, resources, placement: chosen, secrets: given }: CheckedParams<'job.retry'>,
  { caller }: Call,
  admitJob: AdmitJob,
): Promise<Result<'job.retry'>> {
  const { progress, user } = summaryOf(site, jobId)
  const record = recordOf(site, jobId)
  // The project may have been withdrawn from the user since they submitted the job.
  assertHasProject(site, caller.user, record.spec)
  if (user !== record.user) throw new ActionError(`job ${jobId} is of a user who was removed: submit it again`)
  if (progress.cancelled && !progress.unmet) {
    throw new ActionError(`job ${jobId} was cancelled, and cannot be retried: submit it again`)
  }
  if (progress.endedMs !== undefined) admitJob(user)
  const { jobs } = site.storage
  const pages = new RetryPages(jobs, progress)
  const { failed, cancelled, pending } = progress.counts
  const retried = failed + cancelled + (progress.held || resources || chosen ? pending : 0)
  const job = pages.next(record, progress)
  const placement = withNewExclusions(site, record.spec, chosen)
  const { spec } = placement ? relocated(job, placement, site.config.name) : record
  if (placement) assertPlaceable(site, spec)
  const hasWork = retried > 0 || progress.endedMs === undefined
  const secrets =
    hasWork && checkedSecrets(spec, { ...site.secrets.of(jobId), ...given }, (names) => whyErased(jobId, names))
  const resume = async (event: Event): Promise<void> => {
    try {
      if (secrets) site.secrets.store(jobId, secrets)
      await site.driver.commit(event)
    } finally {
      site.secrets.eraseUnlessNeeded(jobId)
    }
  }
  await resume({ type: 'retry', job, resources, placement, earlier: jobs.awaitedBy(record.spec) })
  const { unmet } = summaryOf(site, jobId).progress
  if (unmet)
    throw new ActionError(`job ${jobId} cannot run, as ${unmet}: retry that job first, or submit this one again`)
  if (!progress.unmet) await retryRest(site, jobId, pages, resume)
  return { retried, remarks: chosen && remarksOnUnknownSites(site, spec) }
}

function whyErased(jobId: JobId, names: string[]): string {
  const command = `peerbatch retry ${jobId} ${names.map((name) => `--secret ${name}`).join(' ')}`
  return `the secrets of job ${jobId} have been erased: set them in your shell, and run \`${command}\``
}

/** A cancel in between stops it. */
async function retryRest(
  site: ChangeComponents,
  jobId: JobId,
  pages: RetryPages,
  resume: (event: Event) => Promise<void>,
): Promise<void> {
  for (let record: JobRecord | undefined; !pages.isDone; ) {
    site.driver.flush()
    const { progress } = summaryOf(site, jobId)
    if (progress.cancelled) return
    // A sweep's record is long, and the core has its own until the job ends.
    if (!record || progress.endedMs !== undefined) record = recordOf(site, jobId)
    await resume({ type: 'retry', job: pages.next(record, progress), continues: true })
  }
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

const ROUNDING_USD = 1e-6

/** Changes the deadline, budget, goal or caps. Money that is spent or prepaid cannot be taken back. */
export async function update(
  site: ChangeComponents & SiteNameComponents & BudgetComponents,
  { jobId, deadline, budgetUsd, goal, siteCaps }: CheckedParams<'job.update'>,
): Promise<Result<'job.update'>> {
  if (deadline === undefined && budgetUsd === undefined && !goal && !siteCaps) {
    throw new InputError('nothing to change: give deadline, budgetUsd, goal or siteCaps')
  }
  assertExactNames(site, Object.keys(siteCaps ?? {}), 'siteCaps')
  const { progress } = summaryOf(site, jobId)
  if (progress.endedMs !== undefined || progress.cancelled) {
    throw new ActionError(`job ${jobId} has ended (${jobState(progress)}): only an unfinished job can be updated`)
  }
  const deadlineMs = typeof deadline === 'string' ? deadlineMsOf(deadline, site.clock.nowMs(), 'deadline') : deadline
  await site.driver.commit({ type: 'update', job: jobId, deadlineMs, budgetUsd, goal, siteCaps })

  const status = statusOf(site, { jobId })
  const record = recordOf(site, jobId)
  const remarks = [...remarksOnBudget(site, record), ...remarksOnUnknownSites(site, record.spec)]
  const committedUsd = committedUsdOf(site, jobId)
  if (status.costUsd + committedUsd > status.budgetUsd + ROUNDING_USD) {
    remarks.push(
      `the budget is below the ${formatUsd(status.costUsd)} spent and ${formatUsd(committedUsd)} committed: ` +
        'nothing more is rented or renewed, but the cost can still reach their sum',
    )
  }
  return { ...status, remarks }
}

/** The job's part of the leases that are not used up. An instance uses up its charges in order. */
function committedUsdOf({ driver }: ChangeComponents, id: JobId): number {
  let committedUsd = 0
  for (const { record, costUsd } of driver.core.cloud().instances) {
    let chargedUsd = 0
    for (const { job, usd } of record.charges) {
      chargedUsd += usd
      if (job === id) committedUsd += Math.min(usd, Math.max(0, chargedUsd - costUsd))
    }
  }
  return committedUsd
}

/** A deletion waits up to two seconds for its hosts to confirm it. */
const DELETION = { polls: 200, pollMs: 10 }

export async function deleteJob(site: ChangeComponents, { jobId: id }: OfJob): Promise<Result<'job.delete'>> {
  const { progress } = summaryOf(site, id)
  if (progress.endedMs === undefined) {
    throw new ActionError(`job ${id} is still ${jobState(progress)}: run \`peerbatch cancel ${id}\` first`)
  }
  await site.driver.commit({ type: 'delete', job: id, sites: progress.sites.map(({ name }) => name) })
  await site.storage.removals.emptied
  const holders = (): string[] => site.driver.core.stillHolding(id).map(({ name }) => name)
  for (let polls = 0; polls < DELETION.polls && holders().length > 0; polls++) await delay(DELETION.pollMs)
  return { jobId: id, unconfirmed: holders() }
}
