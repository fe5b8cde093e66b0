/** Compares the fleet's records with the provider's list of instances. This also finds orphans, which have no record. */
import type { SeenInstance } from '../../protocols/cloud.ts'
import type { WorkerId } from '../../protocols/ids.ts'
import type { InstanceRecord } from '../model/records/fleet.ts'
import { chargeOverrun } from './budget/ledger.ts'
import { finish, identify, noteDeathAtLaunch, noteNeverJoined, terminate } from './instances/instance-states.ts'

import { replanAfterLoss } from './planning/reviews.ts'
import { type Fleet, type Instance, leaseEndMs, typeNamed } from './state/fleet.ts'
import { FLEET_RULES } from './state/rules.ts'

/** Lists for as long as there is anything to watch. An orphan that appears later than that ends with its lease. */
export function listLater(fleet: Fleet): void {
  const { context } = fleet
  const isQuiet = fleet.hasListed && fleet.instances.size === 0 && !context.settings.cloud?.minInstances
  if (fleet.listing || !fleet.catalog || isQuiet) return
  fleet.listing = context.after(fleet.hasListed ? listingPeriodMs(fleet) : FLEET_RULES.shortestListingMs, () =>
    context.effects.actions.push({ type: 'list' }),
  )
}

/** More often while instances come and go. */
function listingPeriodMs({ instances, bootMs, context }: Fleet): number {
  const { shortestListingMs, longestListingMs } = FLEET_RULES
  const isYoung = ({ record }: Instance): boolean => context.nowMs - record.launchedMs < FLEET_RULES.leastJoinMs
  const isChanging = (instance: Instance): boolean =>
    isYoung(instance) || (instance.record.terminating === true && !instance.missing)
  return [...instances.values()].some(isChanging)
    ? Math.min(Math.max(bootMs / 4, shortestListingMs), longestListingMs)
    : longestListingMs
}

export function onListed(fleet: Fleet, seen: SeenInstance[] | undefined): void {
  fleet.listing = undefined
  fleet.needsMaintenance = true
  if (!seen) {
    for (const instance of fleet.instances.values()) terminateAgain(fleet, instance)
    // A provider that cannot be reached is not asked again at once.
    fleet.listing = fleet.context.after(FLEET_RULES.longestListingMs, () => {
      fleet.listing = undefined
    })
    return
  }
  fleet.hasListed = true
  for (const [key, endedMs] of fleet.endedMs)
    if (fleet.context.nowMs - endedMs > FLEET_RULES.absenceMs) fleet.endedMs.delete(key)
  const unseen = new Set(fleet.instances.values())
  // Oldest first, so that a record which has no id yet gets the original's and not a copy's.
  for (const sighting of [...seen].sort((a, b) => b.ageMs - a.ageMs)) {
    const key = keyOf(fleet, sighting)
    const instance = fleet.instances.get(key) ?? adoptOrphan(fleet, key, sighting)
    if (!instance) continue
    unseen.delete(instance)
    observe(fleet, instance, sighting)
  }
  for (const instance of unseen) notSeen(fleet, instance)
}

/** A copy, as the console's "launch more like this" makes, has the key of its original. It goes by its id instead. */
function keyOf({ instances, endedMs }: Fleet, { id, key }: SeenInstance): WorkerId {
  const ownKey = id as WorkerId
  const isCopy = instances.has(ownKey) || endedMs.has(ownKey) || (instances.get(key)?.record.id ?? id) !== id
  return isCopy ? ownKey : key
}

function observe(fleet: Fleet, instance: Instance, { id, state, ageMs, failure }: SeenInstance): void {
  const { record } = instance
  instance.missing = instance.answeredMs = undefined
  if (!record.id) identify(fleet, instance, id)
  record.launchedMs = fleet.context.nowMs - ageMs
  // The age comes from the provider's clock, so no grace is needed for a jump of this node's.
  instance.expiredMs = leaseEndMs(instance) <= fleet.context.nowMs ? leaseEndMs(instance) : undefined
  if (state !== record.state) fleet.store(instance)
  record.state = state
  if (state === 'pending' || state === 'running') {
    // It will be billed at least until the next listings have shown it gone.
    chargeOverrun(fleet, instance, ageMs + 2 * FLEET_RULES.longestListingMs)
    return terminateAgain(fleet, instance)
  }
  if (failure && !record.joined) noteDeathAtLaunch(fleet, instance, failure)
  else if (!record.joined && !record.terminating) noteNeverJoined(fleet, instance)
  const how = ageMs < 1000 * record.leaseSeconds ? 'was lost' : 'has used up its lease'
  if (!record.terminating) replanAfterLoss(fleet, instance, failure ? `has died: ${failure.message}` : how)
  if (state !== 'stopping') record.usedMs ??= Math.max(1, ageMs)
  if (state === 'terminated') {
    fleet.endedMs.set(record.request.key, fleet.context.nowMs)
    finish(fleet, instance, record.usedMs ?? ageMs)
  } else if (!record.terminating) terminate(fleet, instance, 'its instance was shut down')
  else terminateAgain(fleet, instance)
}

/** The call has no answer, so it is repeated until a listing shows that it worked. */
function terminateAgain({ context }: Fleet, { record: { terminating, state, id } }: Instance): void {
  if (terminating && id && state !== 'shutting-down') context.effects.actions.push({ type: 'terminate', id })
}

function notSeen(fleet: Fleet, instance: Instance): void {
  const { nowMs } = fleet.context
  if (instance.record.phase === 'launching') return
  terminateAgain(fleet, instance)
  const { atMs, forMs } = instance.missing ?? { atMs: nowMs, forMs: 0 }
  // A long gap between listings may be a jump of the clock, in which the provider had no time to catch up.
  instance.missing = { atMs: nowMs, forMs: forMs + Math.min(nowMs - atMs, 2 * listingPeriodMs(fleet)) }
  if (instance.missing.forMs < FLEET_RULES.absenceMs) return
  // One that existed has ended unseen, and may have used its whole lease.
  const mayHaveExisted = instance.record.phase === 'launched' || nowMs - instance.record.launchedMs > HIDDEN_AFTER_MS
  finish(fleet, instance, mayHaveExisted ? (instance.record.usedMs ?? Infinity) : 0)
}

/** The provider stops listing a terminated instance after about an hour. */
const HIDDEN_AFTER_MS = 45 * 60_000

/** A live instance with this site's tag that its records do not have. It is ended, and the site's month pays for it. */
function adoptOrphan(fleet: Fleet, key: WorkerId, { id, type, state }: SeenInstance): Instance | undefined {
  const { catalog, context } = fleet
  if (!catalog || fleet.endedMs.has(key) || state === 'terminated' || state === 'shutting-down') return undefined
  if (key === id) {
    const text = `Instance ${id} was terminated, as it had the tags of one that this site rented. Give a copy other tags.`
    context.effects.actions.push({ type: 'warn', text })
  } else {
    fleet.home.noteRestored(`instance ${id} has its tag, and is not in its database`)
    // Others that it has forgotten may have come and gone.
    fleet.change({ unconfirmed: true })
  }
  const dearestUsdPerHour = Math.max(0, ...catalog.types.map((known) => known.usdPerHour))
  const usdPerHour = typeNamed(fleet, type)?.usdPerHour ?? dearestUsdPerHour
  const record: InstanceRecord = {
    request: {
      key,
      type,
      market: 'on-demand',
      usdPerHour,
      network: 'public',
      zone: '',
      leaseSeconds: 0,
      idleSeconds: 0,
    },
    billing: catalog.billing,
    phase: 'launched',
    id,
    state,
    launchedMs: context.nowMs,
    leaseSeconds: 0,
    charges: [],
    terminating: true,
  }
  return fleet.add(record)
}
