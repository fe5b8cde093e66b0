/** Changes a job's deadline, budget, goal or caps. Money that is spent or prepaid cannot be taken back. */

import type { JobId } from '../../../../protocols/ids.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { formatUsd } from '../../../../protocols/units.ts'
import { jobState } from '../../../../src/model/records/home.ts'
import { ActionError, InputError } from '../../../base/errors.ts'
import type { ChangeComponents } from '../lookup.ts'
import { recordOf, summaryOf } from '../lookup.ts'
import { statusOf } from '../queries/job-status.ts'
import { type BudgetComponents, deadlineMsOf, remarksOnBudget } from '../submission/deadline-and-budget.ts'
import { assertExactNames, remarksOnUnknownSites, type SiteNameComponents } from '../submission/site-names.ts'

const ROUNDING_USD = 1e-6

export async function update(
  site: ChangeComponents & SiteNameComponents & BudgetComponents,
  { jobId, deadline, budgetUsd, goal, siteCaps }: CheckedParams<'job.update'>,
): Promise<Result<'job.update'>> {
  if (deadline === undefined && budgetUsd === undefined && !goal && !siteCaps) {
    throw new InputError('nothing to change: give deadline, budgetUsd, goal or siteCaps')
  }
  assertExactNames(site, Object.keys(siteCaps ?? {}), 'siteCaps')
  site.driver.flush()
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
