/** How long an instance is paid for in any case, given its work. */

import type { AttemptView } from '../../host/fleet-access.ts'
import type { OnWorker } from '../../model/records/host.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import type { Fleet, Instance } from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'

/** The end of the billing period in which the instance's present work ends. */
export function paidUntilMs(fleet: Fleet, { record }: Instance, attempts: AttemptView[]): number {
  const { nowMs } = fleet.context
  const periodMs = 1000 * record.billing.periodSeconds
  if (periodMs <= FLEET_RULES.beforePeriodEndsMs) return nowMs
  const busyUntilMs = attempts.reduce((latest, attempt) => Math.max(latest, plainEndMs(attempt)), nowMs)
  return (
    record.launchedMs +
    periodMs * Math.max(1, Math.ceil((busyUntilMs - record.launchedMs) / periodMs)) -
    FLEET_RULES.beforePeriodEndsMs
  )
}

/** As first expected: that a task is late is no reason to think that the next period is bought. */
export function plainEndMs({ record, placement }: AttemptView): number {
  return (record.state as OnWorker).sinceMs + expectedRunMs(placement.shape)
}
