/**
 * The life of an instance.
 *
 *   launching → launched → ended
 *       └→ doubtful ─┴───────┘
 *
 * The request and its lease's cost are stored before the provider hears of it, and the same request is sent again until
 * it is answered. Only the provider's word, or its long silence about an instance, ends one.
 */

import type { InstanceType, LaunchDeath, LaunchRequest, LaunchResult } from '../../../protocols/cloud.ts'
import type { WorkerId } from '../../../protocols/ids.ts'
import type { JobView } from '../../home/state/job.ts'
import type { InstanceRecord } from '../../model/records/fleet.ts'
import type { Purchase } from '../../policy/burst/situation.ts'
import { leastStayMs } from '../../policy/estimates/run-time.ts'
import { availableUsd, extendLease, settle } from '../budget/ledger.ts'
import type { Fleet, Instance } from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'
import { block, pauseOf, sourceFor } from './market.ts'

/** Tells an instance's worker from others, even once its record is gone. */
export const KEY_PREFIX = 'rented-'

/** Returns the keys of those that the caps allowed. */
export function launch(fleet: Fleet, job: JobView, { option, count, forMs }: Purchase): WorkerId[] {
  const usd = availableUsd(fleet, job).usd / count
  const leastMs = Math.min(forMs, fleet.bootMs + leastStayMs(job.shape, option.runMs))
  const keys: WorkerId[] = []
  while (keys.length < count) {
    const key = launchOne(fleet, option.type, { job, usd, leastMs })
    if (!key) break
    keys.push(key)
  }
  return keys
}

interface FirstLease {
  /** Without one, the site pays. */
  job?: JobView
  /** The most that it may cost, and the least that makes it worth having. */
  usd: number
  leastMs: number
}

export function launchOne(fleet: Fleet, type: InstanceType, { job, usd, leastMs }: FirstLease): WorkerId | undefined {
  const { context, catalog, instances } = fleet
  const { cloud } = context.settings
  const source = sourceFor(fleet, job, type)
  if (!source || !catalog || !cloud || pauseOf(fleet) || instances.size >= cloud.maxInstances) return undefined
  const key = `${KEY_PREFIX}${context.newId()}` as WorkerId
  const idleSeconds = Math.ceil(Math.max(cloud.idleMs, FLEET_RULES.leastLonelyMs) / 1000)
  const request: LaunchRequest = { key, type: type.name, ...source, leaseSeconds: 0, idleSeconds }
  const record: InstanceRecord = {
    request,
    billing: catalog.billing,
    limits: { memoryMiB: type.memoryMiB, tasks: type.tasks },
    job: job?.submitted.record.id,
    phase: 'launching',
    state: 'pending',
    launchedMs: context.nowMs,
    leaseSeconds: 0,
    charges: [],
  }
  const wantedMs = Math.max(leastMs + FLEET_RULES.leaseAheadMs, joinTimeoutMs(fleet))
  const isPaid = extendLease(fleet, record, job, wantedMs / 1000, usd)
  if (!isPaid || record.leaseSeconds < Math.floor(leastMs / 1000)) return undefined
  request.leaseSeconds = record.leaseSeconds
  fleet.add(record)
  context.effects.actions.push({ type: 'launch', request })
  return key
}

/** For a lease that has been lengthened. It is stored before the instance hears of it. */
export function deliverLease(fleet: Fleet, instance: Instance): void {
  const { request, leaseSeconds } = instance.record
  fleet.store(instance)
  fleet.context.effects.order(request.key, { type: 'lease', seconds: leaseSeconds })
}

export function joinTimeoutMs(fleet: Fleet): number {
  return Math.max(FLEET_RULES.bootsToJoin * fleet.bootMs, FLEET_RULES.leastJoinMs)
}

/** Counts toward the breaker, unless the fault may have been this node's absence. */
export function noteNeverJoined(fleet: Fleet, { predatesBoot, record }: Instance): void {
  record.failure ??= 'its worker never joined: `peerbatch doctor` checks whether instances can reach this site'
  if (!predatesBoot) fleet.change({ neverJoined: fleet.record.neverJoined + 1 })
}

/** A lack of capacity passes, and the provider's own errors may. What is wrong with the account stops launches at once. */
export function noteDeathAtLaunch(fleet: Fleet, instance: Instance, { cause, message }: LaunchDeath): void {
  if (instance.hasFailed) return
  instance.hasFailed = true
  instance.record.failure = message
  if (cause === 'no-capacity') return block(fleet, instance.record.request, { result: cause, message })
  // The first listing that showed it ending may not have had the reason yet.
  if (!instance.record.terminating) noteNeverJoined(fleet, instance)
  if (cause === 'account' || fleet.record.neverJoined >= FLEET_RULES.neverJoinedLimit)
    fleet.change({ launchFailure: message })
}

/** To ask again for one that is no longer wanted could be what launches it, so that one is left to the listings. */
export function relaunchLater(fleet: Fleet, instance: Instance): void {
  const { context } = fleet
  const delayMs = Math.min(
    Math.max(1_000, (context.nowMs - instance.record.launchedMs) / 4),
    FLEET_RULES.longestRetryMs,
  )
  context.after(delayMs, () => {
    const { phase, terminating, launchedMs, request } = instance.record
    if (phase !== 'launching') return
    const isStale = context.nowMs - launchedMs > joinTimeoutMs(fleet) + 2 * FLEET_RULES.longestRetryMs
    if (terminating || isStale) giveUp(fleet, instance)
    else context.effects.actions.push({ type: 'launch', request })
  })
}

/** Stops asking for it. If a call may have gone through, its money stays committed until listings show whether it exists. */
function giveUp(fleet: Fleet, instance: Instance): void {
  if (!instance.inDoubt && !instance.record.joined) return finish(fleet, instance, 0)
  // One whose worker has joined exists, whatever the provider says now, and a listing will bring its id.
  instance.record.phase = instance.record.joined ? 'launched' : 'doubtful'
  fleet.store(instance)
}

export function onLaunched(fleet: Fleet, key: WorkerId, answer: LaunchResult): void {
  const instance = fleet.instances.get(key)
  if (instance?.record.phase !== 'launching') return
  const { record } = instance
  if (answer.result === 'launched') {
    instance.answeredMs = fleet.context.nowMs
    return identify(fleet, instance, answer.id)
  }
  const isHopeless = fleet.context.nowMs - record.launchedMs > joinTimeoutMs(fleet)
  instance.inDoubt ||= answer.result === 'unknown'
  if ((answer.result === 'unknown' || answer.result === 'throttled') && !isHopeless)
    return relaunchLater(fleet, instance)

  record.failure = answer.message
  block(fleet, record.request, answer)
  giveUp(fleet, instance)
}

export function identify(fleet: Fleet, instance: Instance, id: string): void {
  const { record } = instance
  // The launch was given up, and its job has been planned without it.
  if (record.phase === 'doubtful') record.terminating = true
  record.phase = 'launched'
  record.id = id
  fleet.store(instance)
  if (record.terminating) fleet.context.effects.actions.push({ type: 'terminate', id })
}

/** Each listing that does not show it ending repeats the call. */
export function terminate(fleet: Fleet, instance: Instance, reason: string): void {
  const { record } = instance
  if (record.terminating) return
  record.terminating = true
  fleet.store(instance)
  fleet.host.dismissWorker(record.request.key, reason)
  if (record.id) fleet.context.effects.actions.push({ type: 'terminate', id: record.id })
}

export function finish(fleet: Fleet, instance: Instance, ageMs: number): void {
  const { record } = instance
  settle(fleet, instance, ageMs)
  record.phase = 'ended'
  record.state = 'terminated'
  record.endedMs = fleet.context.nowMs
  fleet.instances.delete(record.request.key)
  fleet.store(instance)
  fleet.host.loseWorker(record.request.key, 'its instance ended')
}
