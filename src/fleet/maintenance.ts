/** Renews the leases of instances that are at work, and ends those that are idle, never came or have no lease left. */

import type { WorkerId } from '../../protocols/ids.ts'
import type { JobView } from '../home/state/job.ts'
import type { AttemptView } from '../host/fleet-access.ts'
import { append } from '../model/collections/multimap.ts'
import { digest } from '../model/digest.ts'
import { affordedSeconds, availableUsd, extendLease, paidUntilMs, plannedEndMs } from './budget/ledger.ts'
import { deliverLease, joinTimeoutMs, noteNeverJoined, terminate } from './instances/instance-states.ts'
import { endExpiredLeases } from './lease-expiry.ts'
import { warnOfLeaseEnd } from './lease-warnings.ts'
import { keepMinimum } from './planning/minimum-instances.ts'
import { placeOnInstances } from './planning/task-placement.ts'
import type { Fleet, Instance } from './state/fleet.ts'
import { groupOf, isUnclaimed, isUsable, isWanted, launchersOf, workByWorker } from './state/fleet.ts'
import { FLEET_RULES } from './state/rules.ts'

export function maintain(fleet: Fleet): void {
  const work = fleet.instances.size > 0 ? workByWorker(fleet) : new Map<WorkerId, AttemptView[]>()
  const neededBy = new Map<WorkerId, JobView[]>()
  const sharesUsd = new Map<JobView, number>()
  for (const { job, needs } of fleet.groups.values()) {
    for (const key of needs) append(neededBy, key, job)
    if (needs.size > 0) sharesUsd.set(job, availableUsd(fleet, job).usd / needs.size)
  }

  const idle: Instance[] = []
  for (const [key, instance] of fleet.instances) {
    if (!isWanted(instance)) continue
    const attempts = work.get(key) ?? []
    const jobs = neededBy.get(key) ?? []
    if (!attempts.every(isCancelled)) noteWork(fleet, instance)
    for (const attempt of attempts) fleet.home.markRented(attempt.record)
    // Renew only while the worker is connected. Otherwise it would never hear of the longer lease, and the money would
    // be committed for nothing.
    if (attempts.length > 0 && fleet.host.view.pools.has(key)) renew(fleet, instance, attempts)
    warnOfLeaseEnd(fleet, instance)
    const fundsUsd = jobs.reduce((sum, job) => sum + (sharesUsd.get(job) ?? 0), 0)
    limitPool(fleet, instance, attempts, jobs.length > 0 ? fundsUsd : undefined)
    // A worker that cannot be reached will never confirm a cancel.
    const isAbandoned = !fleet.host.view.pools.has(key) && attempts.every(isCancelled)
    if (attempts.length === 0 || isAbandoned) idle.push(instance)
  }
  const filled = placeOnInstances(fleet)
  for (const instance of idle) {
    const { key } = instance.record.request
    if (!filled.has(key)) endIfUseless(fleet, instance, neededBy.get(key) ?? [])
  }
  keepMinimum(fleet)
  endExpiredLeases(fleet)
  fleet.needsMaintenance = false
}

function isCancelled({ record }: AttemptView): boolean {
  return 'cancelled' in record.state && record.state.cancelled === true
}

/** Each task's own job pays to keep the instance for it. */
function renew(fleet: Fleet, instance: Instance, attempts: AttemptView[]): void {
  const { nowMs } = fleet.context
  const { record } = instance
  const before = record.leaseSeconds
  for (const attempt of attempts) {
    const job = fleet.home.view.jobs.get(attempt.placement.record.job)
    const neededMs = Math.max(nowMs + FLEET_RULES.leastAheadMs, plannedEndMs(attempt)) - record.launchedMs
    if (!job || 1000 * record.leaseSeconds >= neededMs + FLEET_RULES.leaseAheadMs / 2) continue
    // A job's other instances need their part of what is left.
    const partUsd = availableUsd(fleet, job).usd / Math.max(1, groupOf(fleet, job)?.needs.size ?? 1)
    extendLease(fleet, record, job, neededMs / 1000)
    extendLease(fleet, record, job, (neededMs + FLEET_RULES.leaseAheadMs) / 1000, partUsd / 2)
  }
  if (record.leaseSeconds > before) deliverLease(fleet, instance)
}

/** An instance takes no task that would outlast what can be paid for, or, if no job needs it, what is paid already. */
function limitPool(fleet: Fleet, instance: Instance, attempts: AttemptView[], fundsUsd: number | undefined): void {
  const { record } = instance
  const affordedMs = record.launchedMs + 1000 * affordedSeconds(record, fundsUsd ?? 0)
  const wantedMs = fundsUsd === undefined ? paidUntilMs(fleet, instance, attempts) : Infinity
  fleet.host.limitWorker(record.request.key, isUsable(instance) ? Math.min(affordedMs, wantedMs) : -Infinity)
}

function endIfUseless(fleet: Fleet, instance: Instance, neededBy: JobView[]): void {
  const { nowMs, settings } = fleet.context
  const { record } = instance
  const ageMs = nowMs - (instance.answeredMs ?? record.launchedMs)
  if (!record.joined && record.id !== undefined && ageMs > joinTimeoutMs(fleet)) {
    noteNeverJoined(fleet, instance)
    return terminate(fleet, instance, 'its instance never joined')
  }
  if (isUnclaimed(instance)) return
  if (record.joined) instance.idleSinceMs ??= nowMs
  // To wait at a barrier for less than a boot is cheaper than to boot another for the next stage.
  const patienceMs = Math.max(
    settings.cloud?.idleMs ?? 0,
    neededBy.some((job) => job.kind === 'stage') ? fleet.bootMs : 0,
  )
  const mayBeUsed = neededBy.length > 0 && nowMs - (instance.idleSinceMs ?? nowMs) < patienceMs
  if (mayBeUsed || nowMs < paidUntilMs(fleet, instance, [])) return
  terminate(fleet, instance, 'its instance was idle')
  for (const launcher of instance.hasWorked ? [] : launchersOf(fleet, instance)) {
    if (record.launchedMs >= (launcher.unusedPurchases?.atMs ?? -Infinity))
      launcher.unusedPurchases = { purchases: (launcher.unusedPurchases?.purchases ?? 0) + 1, atMs: nowMs }
  }
}

function noteWork(fleet: Fleet, instance: Instance): void {
  for (const launcher of instance.hasWorked ? [] : launchersOf(fleet, instance)) launcher.unusedPurchases = undefined
  instance.hasWorked = true
  instance.idleSinceMs = undefined
}

/** An instance is kept for the job that it was launched for while that has tasks to start. Then others may fill it. */
export function reserveInstances({ instances, home, host }: Fleet): void {
  for (const [key, { record }] of instances) {
    const { pending = 0, queued = 0 } = (record.job && home.view.submitted(record.job)?.progress.counts) || {}
    host.reserveWorker(key, record.job && pending + queued > 0 ? digest(record.job) : undefined)
  }
}
