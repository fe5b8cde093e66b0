/** Whether this site takes a home's tasks at all, and on what terms. */

import { LIMITS } from '../../../protocols/limits.ts'
import type { Refusal, Shape } from '../../../protocols/peer.ts'
import { counted, formatDuration, formatSize } from '../../../protocols/units.ts'
import { unpackedBytesOf } from '../../model/shape.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import { roomFor, timesFitting } from '../../policy/estimates/room.ts'
import { isLent } from '../../policy/module-matching.ts'
import { lendable } from '../queue/lending.ts'
import type { Host } from '../state/host.ts'
import { barOnDemand } from './barred-guests.ts'

const DRAINED: Refusal = { reason: 'not-lending', detail: 'is drained' }

/** A guest's task that names no time limit gets this site's, as does a longer one that can run in slices. */
export function demandOf(host: Host, home: string, asked: Shape): Demand {
  const { self, settings } = host.context
  const isGuest = home !== self.name
  const mostMs = isGuest ? settings.lending.maxTimeMs : undefined
  const isSliced = asked.isSliceable && mostMs !== undefined && (asked.limitMs ?? 0) > mostMs
  const limitMs = isSliced ? mostMs : (asked.limitMs ?? mostMs)
  const shape = limitMs === asked.limitMs ? asked : { ...asked, limitMs }
  return unlessOversize(host, { shape, need: roomFor(shape), home, isGuest })
}

export function refusalOf(host: Host, demand: Demand): Refusal | undefined {
  if (host.record.drainedAll) return DRAINED
  const refusal = demand.isGuest ? (barOnDemand(host, demand) ?? lendingRefusal(host, demand)) : undefined
  if (refusal) return refusal
  const missing = demand.shape.datasets?.find((name) => !host.context.settings.datasets?.has(name))
  if (missing) return { reason: 'cannot-fit', detail: `lacks the dataset ${missing}` }
  let detail = 'has no worker'
  for (const pool of host.pools.values()) {
    const lack = pool.lackFor(demand)
    if (!lack) return undefined
    if (!pool.machine.tenancies || detail === 'has no worker') detail = lack
  }
  // It may quote the user's text, and must leave room for the words that a release puts before it.
  return { reason: 'cannot-fit', detail: detail.slice(0, LIMITS.reasonLength / 2) }
}

function lendingRefusal(host: Host, { home, need, shape }: Demand): Refusal | undefined {
  const { sites, maxCpus = Infinity, maxGpus = Infinity, maxTimeMs = Infinity } = host.context.settings.lending
  const { maxSoftwareBytes = Infinity } = host.context.settings.lending
  const overQuota = (detail: string): Refusal => ({ reason: 'over-quota', detail })
  if (sites === 'none' || (sites !== 'all' && !sites.includes(home))) {
    return { reason: 'not-lending', detail: `does not lend to ${home}` }
  }
  if (host.record.drained) return DRAINED
  // Whether the site has a module that it does not lend is not a guest's business.
  const withheld = shape.modules?.find((name) => !isLent(name, host.context.settings.lending.modules))
  if (withheld) return { reason: 'cannot-fit', detail: `lacks the module ${withheld}, or does not lend it` }
  if (need.cpus > maxCpus) return overQuota(`lends at most ${counted(maxCpus, 'CPU')}`)
  if (unpackedBytesOf(shape) > maxSoftwareBytes)
    return overQuota(`keeps at most ${formatSize(maxSoftwareBytes)} of software`)
  if (need.gpus > maxGpus) return overQuota(maxGpus > 0 ? `lends at most ${counted(maxGpus, 'GPU')}` : 'lends no GPU')
  if ((shape.limitMs ?? 0) <= maxTimeMs) return undefined
  return overQuota(`runs a guest's task for at most ${formatDuration(maxTimeMs / 1000)}`)
}

/** How many such tasks could run here at once. */
export function slotsFor(host: Host, demand: Demand): number {
  let slots = 0
  for (const pool of host.pools.values()) if (!pool.lackFor(demand)) slots += timesFitting(demand.need, pool.capacity)
  const bound = demand.isGuest && lendable(host)
  return bound ? Math.min(slots, timesFitting(demand.need, bound)) : slots
}

/**
 * A runner knows only one partition, and the size of one of its machines. A script may name another partition, or span
 * machines. So a task with options of its own that fits nowhere here is left for its batch system to judge.
 */
function unlessOversize(host: Host, demand: Demand): Demand {
  const { shape: asked, isGuest } = demand
  if (isGuest || !asked.system) return demand
  const fitsAPool = (some: Demand): boolean => [...host.pools.values()].some((pool) => !pool.lackFor(some))
  if (fitsAPool(demand)) return demand
  const shape = { ...asked, cpus: 1, memoryMiB: 0, gpus: 0, gpuType: undefined, nodes: 1, limitMs: undefined, asked }
  const standIn = { ...demand, shape, need: roomFor(shape) }
  return fitsAPool(standIn) ? standIn : demand
}
