/** Whether this site takes a home's tasks at all, and on what terms. */
import { LIMITS } from '../../protocols/limits.ts'
import type { Refusal, Shape } from '../../protocols/peer.ts'
import { counted, formatDuration } from '../../protocols/units.ts'
import { mismatch } from '../casa/matching.ts'
import type { Demand } from '../estimates/backfill.ts'
import { roomFor, timesFitting } from '../estimates/room.ts'
import type { Host } from './state.ts'

export function refusalOf(host: Host, homeName: string, shape: Shape): Refusal | undefined {
  const { self, settings } = host.context
  if (homeName !== self.name) {
    const { sites, maxCpus = Infinity, maxTimeMs = Infinity } = settings.lending
    if (sites === 'none' || (sites !== 'all' && !sites.includes(homeName))) {
      return { reason: 'not-lending', detail: `does not lend to ${homeName}` }
    }
    if (shape.cpus > maxCpus) return { reason: 'over-quota', detail: `lends at most ${counted(maxCpus, 'CPU')}` }
    if ((shape.limitMs ?? 0) > maxTimeMs) {
      return { reason: 'over-quota', detail: `runs a guest's task for at most ${formatDuration(maxTimeMs / 1000)}` }
    }
  }
  let detail = 'has no worker'
  for (const { machine } of host.pools.values()) {
    const lack = mismatch(shape, machine)
    if (!lack) return undefined
    if (!machine.tenancies || detail === 'has no worker') detail = lack
  }
  // It may quote the user's text, and must leave room for the words that a release puts before it.
  return { reason: 'cannot-fit', detail: detail.slice(0, LIMITS.reasonLength / 2) }
}

/** A guest's task that names no time limit gets this site's. */
export function demandOf(host: Host, homeName: string, asked: Shape): Demand {
  const { self, settings } = host.context
  const isGuest = homeName !== self.name
  const limitMs = asked.limitMs ?? (isGuest ? settings.lending.maxTimeMs : undefined)
  const shape = limitMs === asked.limitMs ? asked : { ...asked, limitMs }
  return { shape, need: roomFor(shape, isGuest) }
}

/** How many such tasks could run here at once. */
export function slotsFor(host: Host, { shape, need }: Demand): number {
  let slots = 0
  for (const { machine, capacity } of host.pools.values()) {
    if (!mismatch(shape, machine)) slots += timesFitting(need, capacity)
  }
  return slots
}
