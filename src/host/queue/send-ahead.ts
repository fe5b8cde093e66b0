/**
 * Hands short tasks to a worker before it has room for them, so that no slot idles for a round trip and a commit.
 * They keep their turns, and take their room in the pool at once: it is overdrawn, and starts nothing else until they
 * are through. A worker gets only as many as it has just got through, and gives back what it cannot start soon.
 */
import type { Outcome } from '../../../protocols/outcome.ts'
import { RULES } from '../../model/rules.ts'
import { occupySlots } from '../attempts/attempt-states.ts'
import { launch } from '../attempts/launch.ts'
import { type Attempt, isReady } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'
import { lendable } from './lending.ts'

export function sendAhead(host: Host, workers: Pool[]): void {
  // A task that room is being held for goes first.
  if (host.heldRoom) return
  for (const pool of workers) {
    const wanted = shortfall(pool, host.context.nowMs)
    if (wanted <= 0) continue
    const chosen: Attempt[] = []
    for (const attempt of host.queue.inTurn()) {
      if (chosen.length === wanted || !mayGoAhead(host, attempt, pool)) break
      chosen.push(attempt)
    }
    for (const attempt of chosen) {
      occupySlots(host, attempt, pool, { ahead: true })
      launch(host, attempt)
    }
  }
}

/** Call before the attempt is ended. */
export function notePace(host: Host, { record: { state } }: Attempt, { result, ranMs = Infinity }: Outcome): void {
  const pool = 'worker' in state ? host.pools.get(state.worker) : undefined
  // A batch system has a queue of its own, and the fleet decides task by task what a rented machine starts.
  if (!pool || pool.machine.cluster || pool.machine.tenancies) return
  if (result === 'succeeded' && ranMs < RULES.shortTaskMs) pool.shortEndsMs.push(host.context.nowMs)
}

function shortfall({ shortEndsMs, occupants }: Pool, nowMs: number): number {
  while ((shortEndsMs[0] ?? Infinity) < nowMs - RULES.aheadMs) shortEndsMs.shift()
  if (shortEndsMs.length === 0) return 0
  return shortEndsMs.length - occupants.filter(({ attempt }) => attempt.record.state.phase === 'starting').length
}

function mayGoAhead(host: Host, attempt: Attempt, pool: Pool): boolean {
  const { placement } = attempt
  const { expectedMs = Infinity, gpus } = placement.shape
  // A worker neither picks devices nor knows what guests may hold.
  if (gpus > 0 || (placement.isGuest && lendable(host))) return false
  const latestStartMs = host.context.nowMs + RULES.aheadPatienceMs
  return expectedMs < RULES.shortTaskMs && isReady(attempt) && pool.takes(placement, latestStartMs)
}
