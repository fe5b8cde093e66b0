/**
 * The site's minimum of instances. Those that no job has are kept ready at the site's cost, on leases like any other.
 * A job claims one in place of a launch, and pays from then on. It never goes back, as an instance serves one user.
 */

import type { WorkerId } from '../../../protocols/ids.ts'
import type { JobView } from '../../home/state/job.ts'
import { purchaseOf } from '../../policy/burst/prices.ts'
import type { Plan, Purchase, Situation } from '../../policy/burst/situation.ts'
import { extendLease, takeOverLease } from '../budget/ledger.ts'
import { deliverLease, launchOne, terminate } from '../instances/instance-states.ts'
import { slotsOn } from '../instances/market.ts'
import { recallForInstance, tenanciesOf } from '../instances/worker-admission.ts'
import { type Fleet, type Instance, isUnclaimed, isUsable, type PlanGroup, typeNamed } from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'
import { runEstimatesOf } from './run-estimates.ts'

/** From the claim of an instance until it has its tasks. */
const CLAIM_MS = 1_000

/** Instances that are at work count toward the minimum. */
export function keepMinimum(fleet: Fleet): void {
  const { minInstances = 0 } = fleet.context.settings.cloud ?? {}
  const usable = [...fleet.instances.values()].filter(isUsable)
  for (const [at, instance] of usable.filter(isUnclaimed).entries()) {
    if (at < minInstances) keepLeased(fleet, instance)
    else terminate(fleet, instance, 'its instance is no longer kept ready')
  }
  const type = fleet.catalog?.types[0]
  // A short lease would end before a job could use it, and what it gave back would buy the next.
  const lease = { usd: Infinity, leastMs: fleet.bootMs + FLEET_RULES.leaseAheadMs / 2 }
  for (let count = usable.length; type && count < minInstances; count++) if (!launchOne(fleet, type, lease)) break
}

function keepLeased(fleet: Fleet, instance: Instance): void {
  const { record } = instance
  const { leaseAheadMs } = FLEET_RULES
  const ageMs = fleet.context.nowMs - record.launchedMs
  const isDue = fleet.host.view.pools.has(record.request.key) && 1000 * record.leaseSeconds < ageMs + leaseAheadMs / 2
  if (isDue && extendLease(fleet, record, undefined, (ageMs + leaseAheadMs) / 1000)) deliverLease(fleet, instance)
}

/** As many ready instances as stand in for what the plan buys, or for what it would buy if there were no boot. */
export function readyPurchase(fleet: Fleet, group: PlanGroup, situation: Situation, plan: Plan): Purchase | undefined {
  const { job } = group
  const ready = readyFor(fleet, job)
  const request = ready[0]?.record.request
  const type = typeNamed(fleet, request?.type)
  const slots = type ? slotsOn(fleet, job, type) : 0
  if (!request || !type || slots === 0) return undefined
  const option = { type, slots, usdPerHour: request.usdPerHour, ...runEstimatesOf(fleet, group).onType(type) }
  const availableInstances = situation.availableInstances + ready.length
  const withoutBoot = { ...situation, options: [option], bootMs: CLAIM_MS, availableInstances }
  const [wanted] = [...fleet.context.settings.burst.planner(withoutBoot).buy, ...plan.buy]
  if (!wanted) return undefined
  const count = Math.ceil((wanted.count * wanted.option.slots) / slots)
  return { ...wanted, ...purchaseOf(situation, option, count, wanted.forMs) }
}

/** Returns the keys of those that were there, and that the caps allowed. */
export function claim(fleet: Fleet, job: JobView, { option, count }: Purchase): WorkerId[] {
  const keys: WorkerId[] = []
  for (const instance of readyFor(fleet, job)) {
    const { record } = instance
    const pool = fleet.host.view.pools.get(record.request.key)
    if (!pool || keys.length === count || record.request.type !== option.type.name) continue
    if (!takeOverLease(fleet, record, job)) break
    fleet.store(instance)
    fleet.host.setTenancies(pool.worker, tenanciesOf(record))
    recallForInstance(fleet, record)
    keys.push(pool.worker)
  }
  if (keys.length > 0) fleet.home.searchAfresh()
  return keys
}

function readyFor({ instances, host, context }: Fleet, job: JobView): Instance[] {
  const isPrivate = job.record.spec.placement.cloud === 'private'
  return (job.mayRent(context.self) ? [...instances.values()] : []).filter((instance) => {
    const { key, network } = instance.record.request
    return isUnclaimed(instance) && host.view.pools.has(key) && (!isPrivate || network === 'private')
  })
}
