/** Holds the fleet's records against the provider's own list, which also finds orphans. */
import type { SeenInstance } from '../../protocols/cloud.ts'
import { onRestored } from '../home/restore.ts'
import { finish, identify, terminate } from './instances.ts'
import type { InstanceRecord } from './records.ts'
import { FLEET_RULES } from './rules.ts'
import type { Fleet, Instance } from './state.ts'

/** Lists for as long as there is anything to watch. An orphan that appears later than that ends with its lease. */
export function listLater(fleet: Fleet): void {
  if (fleet.listing || !fleet.catalog || (fleet.hasListed && fleet.instances.size === 0)) return
  const { context } = fleet
  const delayMs = Math.min(Math.max(fleet.bootMs / 4, 1_000), FLEET_RULES.longestListingMs)
  fleet.listing = context.after(fleet.hasListed ? delayMs : Math.min(delayMs, 1_000), () =>
    context.effects.actions.push({ type: 'list' }),
  )
}

export function onListed(fleet: Fleet, seen: SeenInstance[] | undefined): void {
  fleet.listing = undefined
  fleet.needsTending = true
  if (!seen) {
    // A provider that cannot be reached is not asked again at once.
    fleet.listing = fleet.context.after(FLEET_RULES.longestListingMs, () => {
      fleet.listing = undefined
    })
    return
  }
  fleet.hasListed = true
  const keys = new Set(seen.map(({ key }) => key))
  for (const instance of fleet.instances.values()) if (!keys.has(instance.record.request.key)) notSeen(fleet, instance)
  for (const sighting of seen) {
    const instance = fleet.instances.get(sighting.key) ?? adoptOrphan(fleet, sighting)
    if (instance) observe(fleet, instance, sighting)
  }
}

function observe(fleet: Fleet, instance: Instance, { id, state, ageMs }: SeenInstance): void {
  const { record } = instance
  instance.missing = undefined
  if (!record.id) identify(fleet, instance, id)
  record.launchedMs = fleet.context.nowMs - ageMs
  if (state !== record.state) fleet.store(instance)
  record.state = state
  if (state === 'pending' || state === 'running') {
    if (record.terminating) fleet.context.effects.actions.push({ type: 'terminate', id })
    return
  }
  if (!record.joined && !record.terminating) fleet.change({ neverJoined: fleet.record.neverJoined + 1 })
  if (state !== 'stopping') record.usedMs ??= Math.max(1, ageMs)
  if (state === 'terminated') finish(fleet, instance, record.usedMs ?? ageMs)
  else if (!record.terminating) terminate(fleet, instance, 'its instance was shut down')
  else if (state !== 'shutting-down') fleet.context.effects.actions.push({ type: 'terminate', id })
}

function notSeen(fleet: Fleet, instance: Instance): void {
  const { nowMs } = fleet.context
  if (instance.record.phase === 'launching') return
  instance.missing ??= { sinceMs: nowMs, listings: 0 }
  const { listings, ms } = FLEET_RULES.absence
  if (++instance.missing.listings < listings || nowMs - instance.missing.sinceMs < ms) return
  // One that existed has ended unseen, and may have used its whole lease.
  const mayHaveExisted = instance.record.id !== undefined || nowMs - instance.record.launchedMs > HIDDEN_AFTER_MS
  finish(fleet, instance, mayHaveExisted ? (instance.record.usedMs ?? Infinity) : 0)
}

/** The provider stops listing a terminated instance after about an hour. */
const HIDDEN_AFTER_MS = 45 * 60_000

/** A live instance with this site's tag that its records do not have. It is ended, and the site's month pays for it. */
function adoptOrphan(fleet: Fleet, { id, key, type, state }: SeenInstance): Instance | undefined {
  const { catalog } = fleet
  if (!catalog || state === 'terminated' || state === 'shutting-down') return undefined
  onRestored(fleet.home, `instance ${id} has its tag, and is not in its database`)
  const prices = catalog.types.map((known) => (known.name === type ? [known.usdPerHour] : []))
  const [usdPerHour = Math.max(0, ...catalog.types.map((known) => known.usdPerHour))] = prices.flat()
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
    launchedMs: fleet.context.nowMs,
    leaseSeconds: 0,
    charges: [],
    terminating: true,
  }
  const instance = { record, inDoubt: false }
  fleet.instances.set(key, instance)
  fleet.store(instance)
  return instance
}
