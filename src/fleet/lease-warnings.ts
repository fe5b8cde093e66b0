/** Warns the tasks on an instance whose lease no money is left to renew, in time for their checkpoints to get home. */
import type { OnWorker } from '../model/records/host.ts'
import { affordedSeconds, availableUsd } from './budget/ledger.ts'
import type { Fleet, Instance } from './state/fleet.ts'
import { FLEET_RULES } from './state/rules.ts'

export function warnOfLeaseEnd(fleet: Fleet, { record }: Instance): void {
  const { nowMs } = fleet.context
  fleet.host.warnTasks(record.request.key, "its instance's lease is about to end", (attempt, graceMs) => {
    const job = fleet.home.view.jobs.get(attempt.placement.record.job)
    const leadMs = graceMs + FLEET_RULES.lastTransferMs
    if (!job || record.launchedMs + 1000 * record.leaseSeconds - leadMs > nowMs) return false
    const seconds = Math.max(record.leaseSeconds, affordedSeconds(record, availableUsd(fleet, job).usd))
    const dueMs = record.launchedMs + 1000 * seconds - leadMs
    // One that was started after that was expected to fit, and would only be started and warned again.
    return dueMs <= nowMs && (attempt.record.state as OnWorker).sinceMs < dueMs
  })
}
