/**
 * Hands waiting attempts to batch systems, in turn and up to each one's cap. The system decides when they start.
 * Until then they count as queued, and can be taken back.
 */
import type { Demand, Gate } from '../../policy/estimates/backfill.ts'
import { fits, take } from '../../policy/estimates/room.ts'
import { lodge, release } from '../attempts/attempt-states.ts'
import { launch } from '../attempts/launch.ts'
import { type Attempt, isReady, lodgingOf } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'
import { surelyLendable } from './lending.ts'

export function lodgeAttempts(host: Host, clusters: Pool[]): void {
  if (!clusters.some(hasPlace)) return
  const { nowMs } = host.context
  const lendable = surelyLendable(host)
  const candidates = new Set(host.queue.groups.keys())
  const lodged: Attempt[] = []
  for (const attempt of host.queue.inTurn()) {
    if (!clusters.some(hasPlace) || candidates.size === 0) break
    const { placement } = attempt
    if (!isReady(attempt) || !candidates.has(placement.kind)) continue
    const isLendable = !placement.isGuest || !lendable || fits(placement.need, lendable)
    const pool = isLendable && clusterFor(placement, clusters, nowMs)
    if (!pool) {
      candidates.delete(placement.kind)
      continue
    }
    if (placement.isGuest && lendable) take(lendable, placement.need)
    lodge(host, attempt, pool)
    lodged.push(attempt)
  }
  for (const attempt of lodged) launch(host, attempt)
}

function clusterFor(demand: Demand, clusters: Pool[], nowMs: number): Pool | undefined {
  if (clusters.some(({ pilots }) => pilots?.willRun(demand))) return undefined
  const able = clusters.filter((pool) => pool.takes(demand, nowMs))
  const named = able.filter(({ machine }) => machine.cluster?.system === demand.system)
  return (named.length > 0 ? named : able).filter(hasPlace).sort(byPressure)[0]
}

function hasPlace({ lodged, machine }: Pool): boolean {
  return lodged.size < (machine.cluster?.maxQueued ?? 0)
}

function byPressure(a: Pool, b: Pool): number {
  const pressure = ({ lodged, othersWaiting, free, capacity }: Pool): number =>
    (lodged.size + othersWaiting.length - free.cpus) / capacity.cpus
  return pressure(a) - pressure(b)
}

/** Takes back what a worker could start now, the latest first, as those have the least to lose. Their home sends them again. */
export function recallLodged(host: Host, clusters: Pool[], gate: Gate<Pool>): void {
  for (const { lodged } of clusters) {
    if (!gate.isOpen) return
    const latestFirst = [...lodged].reverse()
    const leaving = latestFirst.filter((attempt) => lodgingOf(attempt)?.withdrawal)
    for (const attempt of new Set([...leaving, ...latestFirst])) {
      const mayMove = !attempt.record.task.pinned && gate.wouldAdmit(attempt.placement)
      if (mayMove && gate.admit(attempt.placement)) release(host, attempt, 'a worker at the site can start it sooner')
    }
  }
}
