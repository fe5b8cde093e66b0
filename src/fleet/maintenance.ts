/** Renews the leases of instances that are at work, and ends those that are idle, never came or have no lease left. */

import type { WorkerId } from '../../protocols/ids.ts'
import type { Job } from '../home/state/job.ts'
import type { Attempt } from '../host/state/attempt.ts'
import { append } from '../model/collections/multimap.ts'
import { digest } from '../model/digest.ts'
import { holderOf } from '../model/records/host.ts'
import { affordedSeconds, availableUsd, extendLease } from './budget/ledger.ts'
import { paidUntilMs, plainEndMs } from './budget/paid-time.ts'
import { deliverLease, joinTimeoutMs, noteNeverJoined, terminate } from './instances/instance-states.ts'
import { endExpiredLeases } from './lease-expiry.ts'
import { keepMinimum } from './planning/minimum-instances.ts'
import { feedInstances } from './planning/task-placement.ts'
import {
  type Fleet,
  type Instance,
  isUnclaimed,
  isUsable,
  isWanted,
  launchersOf,
  markRented,
  watchedOf,
  workByWorker,
} from './state/fleet.ts'
import { FLEET_RULES } from './state/rules.ts'

export function tend(fleet: Fleet): void {
  const work = fleet.instances.size > 0 ? workByWorker(fleet) : new Map<WorkerId, Attempt[]>()
  const needers = new Map<WorkerId, Job[]>()
  for (const { job, needs } of fleet.watched.values()) for (const key of needs) append(needers, key, job)
  const sharesUsd = new Map<Job, number>()
  for (const { job, needs } of fleet.watched.values())
    if (needs.size > 0) sharesUsd.set(job, availableUsd(fleet, job).usd / needs.size)

  const idle: Instance[] = []
  for (const [key, instance] of fleet.instances) {
    if (!isWanted(instance)) continue
    const attempts = work.get(key) ?? []
    const jobs = needers.get(key) ?? []
    if (!attempts.every(isCancelled)) noteWork(fleet, instance)
    for (const attempt of attempts) markRented(fleet, attempt)
    // A lease that cannot be delivered would only tie up money.
    if (attempts.length > 0 && fleet.host.pools.has(key)) renew(fleet, instance, attempts)
    const fundsUsd = jobs.reduce((sum, job) => sum + (sharesUsd.get(job) ?? 0), 0)
    limitPool(fleet, instance, attempts, jobs.length > 0 ? fundsUsd : undefined)
    // A worker that cannot be reached will never confirm a cancel.
    const isAbandoned = !fleet.host.pools.has(key) && attempts.every(isCancelled)
    if (attempts.length === 0 || isAbandoned) idle.push(instance)
  }
  const fed = feedInstances(fleet)
  for (const instance of idle) {
    const { key } = instance.record.request
    if (!fed.has(key)) endIfUseless(fleet, instance, needers.get(key) ?? [])
  }
  keepMinimum(fleet)
  endExpiredLeases(fleet)
  fleet.needsTending = false
}

function isCancelled({ record }: Attempt): boolean {
  return holderOf(record.state)?.cancelled === true
}

/** Each task's own job pays to keep the instance for it. */
function renew(fleet: Fleet, instance: Instance, attempts: Attempt[]): void {
  const { nowMs } = fleet.context
  const { record } = instance
  const before = record.leaseSeconds
  for (const attempt of attempts) {
    const job = fleet.home.jobs.get(attempt.placement.record.job)
    const neededMs = Math.max(nowMs + FLEET_RULES.leastAheadMs, plainEndMs(attempt)) - record.launchedMs
    if (!job || 1000 * record.leaseSeconds >= neededMs + FLEET_RULES.leaseAheadMs / 2) continue
    // A job's other instances need their part of what is left.
    const partUsd = availableUsd(fleet, job).usd / Math.max(1, watchedOf(fleet, job)?.needs.size ?? 1)
    extendLease(fleet, record, job, neededMs / 1000)
    extendLease(fleet, record, job, (neededMs + FLEET_RULES.leaseAheadMs) / 1000, partUsd / 2)
  }
  if (record.leaseSeconds > before) deliverLease(fleet, instance)
}

/** An instance takes no task that would outlast what can be paid for, or, if no job needs it, what is paid already. */
function limitPool(fleet: Fleet, instance: Instance, attempts: Attempt[], fundsUsd: number | undefined): void {
  const { host } = fleet
  const { record } = instance
  const pool = host.pools.get(record.request.key)
  if (!pool) return
  const affordedMs = record.launchedMs + 1000 * affordedSeconds(record, fundsUsd ?? 0)
  const wantedMs = fundsUsd === undefined ? paidUntilMs(fleet, instance, attempts) : Infinity
  const untilMs = isUsable(instance) ? Math.min(affordedMs, wantedMs) : -Infinity
  if (untilMs > pool.untilMs && untilMs > fleet.context.nowMs) host.mayStart = true
  if (untilMs !== pool.untilMs) host.forecasts.clear()
  pool.untilMs = untilMs
}

function endIfUseless(fleet: Fleet, instance: Instance, needers: Job[]): void {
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
  const patienceMs = Math.max(settings.cloud?.idleMs ?? 0, needers.some((job) => job.workflow) ? fleet.bootMs : 0)
  const mayBeUsed = needers.length > 0 && nowMs - (instance.idleSinceMs ?? nowMs) < patienceMs
  if (mayBeUsed || nowMs < paidUntilMs(fleet, instance, [])) return
  terminate(fleet, instance, 'its instance was idle')
  for (const launcher of instance.hasWorked ? [] : launchersOf(fleet, instance)) {
    if (record.launchedMs >= (launcher.inVain?.atMs ?? -Infinity))
      launcher.inVain = { purchases: (launcher.inVain?.purchases ?? 0) + 1, atMs: nowMs }
  }
}

function noteWork(fleet: Fleet, instance: Instance): void {
  for (const launcher of instance.hasWorked ? [] : launchersOf(fleet, instance)) launcher.inVain = undefined
  instance.hasWorked = true
  instance.idleSinceMs = undefined
}

/** An instance is kept for the job that it was launched for while that has tasks to start. Then others may fill it. */
export function reserveInstances({ instances, home, host }: Fleet): void {
  for (const [key, { record }] of instances) {
    const pool = host.pools.get(key)
    if (!pool) continue
    const { pending = 0, queued = 0 } = (record.job && home.submitted(record.job)?.progress.counts) || {}
    const reservedFor = record.job && pending + queued > 0 ? digest(record.job) : undefined
    if (reservedFor === pool.reservedFor) continue
    pool.reservedFor = reservedFor
    host.forecasts.clear()
    host.mayStart = true
  }
}
