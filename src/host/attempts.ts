/**
 * The life of an attempt at its host. Nothing else changes an attempt's state.
 *
 *   queued → starting → running → ended → dropped
 *
 * Any phase can skip ahead, and none goes back. Each change is stored before a worker or a home hears of it.
 */
import type { Outcome } from '../../protocols/outcome.ts'
import type { Referral } from '../../protocols/peer.ts'
import { give, roomFor, take } from '../estimates/room.ts'
import type { AttemptRecord, AttemptState, PlacementRecord } from './records.ts'
import { report } from './reports.ts'
import type { Attempt, Guest, Host, Placement, Pool } from './state.ts'

export function holdPlacement(host: Host, guest: Guest, record: PlacementRecord): Placement {
  const need = roomFor(record.shape, !host.isOwn(guest))
  const placement = { record, guest, shape: record.shape, need, attempts: new Map(), informs: 0, restPeriods: 0 }
  guest.placements.set(record.number, placement)
  return placement
}

export function holdAttempt(host: Host, placement: Placement, record: AttemptRecord): Attempt {
  const attempt = { record, placement, expectedStartMs: Infinity }
  host.attempts.set(record.id, attempt)
  placement.attempts.set(record.task.task, attempt)
  if (record.state.phase === 'queued') {
    host.queue.add(attempt)
    placement.guest.queued++
    host.mayStart = true
  }
  return attempt
}

export function occupy(pool: Pool, attempt: Attempt): void {
  pool.running.add(attempt)
  take(pool.free, attempt.placement.need)
}

/** Gives a queued attempt its slots in the pool. */
export function seat(host: Host, attempt: Attempt, pool: Pool): void {
  const gpuDevices = attempt.placement.need.gpus > 0 ? freeGpus(pool).slice(0, attempt.placement.need.gpus) : []
  vacate(host, attempt)
  occupy(pool, attempt)
  become(host, attempt, { phase: 'starting', worker: pool.worker, gpuDevices, sinceMs: host.context.nowMs })
}

export function markRunning(host: Host, attempt: Attempt): void {
  const { state } = attempt.record
  if (state.phase !== 'starting') return
  become(host, attempt, { ...state, phase: 'running' })
  report(host, attempt)
}

export function cancel(host: Host, attempt: Attempt): void {
  const { state } = attempt.record
  if (state.phase === 'queued') end(host, attempt, { result: 'cancelled' })
  else if (state.phase === 'ended') report(host, attempt)
  else if (!state.cancelled) {
    become(host, attempt, { ...state, cancelled: true })
    host.context.effects.order(state.worker, { type: 'kill', attempt: attempt.record.id })
  }
}

/** Gives an attempt back to its home, unless it has gone to a worker. */
export function release(host: Host, attempt: Attempt, reason: string, referral?: Referral): void {
  if (host.queue.has(attempt)) end(host, attempt, { result: 'released', reason }, referral)
}

export function end(host: Host, attempt: Attempt, outcome: Outcome, referral?: Referral): void {
  if (attempt.record.state.phase === 'ended') return
  vacate(host, attempt)
  become(host, attempt, { phase: 'ended', outcome, referral, sinceMs: host.context.nowMs })
  report(host, attempt)
}

/** Deletes the attempt, and ends it if it still runs. */
export function drop(host: Host, attempt: Attempt): void {
  const { record, placement } = attempt
  vacate(host, attempt)
  host.attempts.delete(record.id)
  placement.attempts.delete(record.task.task)
  host.context.effects.write({ kind: 'delete-attempt', record })
  if (placement.attempts.size > 0) return
  host.transfers.cancel(placement.staging)
  placement.guest.placements.delete(placement.record.number)
  host.context.effects.write({ kind: 'delete-placement', record: placement.record })
}

function become(host: Host, { record }: Attempt, state: AttemptState): void {
  record.state = state
  host.context.effects.write({ kind: 'attempt', record })
}

/** Takes the attempt out of the queue, or off its worker. */
function vacate(host: Host, attempt: Attempt): void {
  const { id, state } = attempt.record
  if (state.phase === 'ended') return
  if (state.phase === 'queued') {
    host.queue.delete(attempt)
    attempt.placement.guest.queued--
  } else {
    const pool = host.pools.get(state.worker)
    if (pool?.running.delete(attempt)) give(pool.free, attempt.placement.need)
    host.context.effects.order(state.worker, { type: 'forget', attempt: id })
  }
  host.outlook = undefined
  host.mayStart = true
}

function freeGpus({ machine, running }: Pool): string[] {
  const busy = [...running].flatMap(({ record: { state } }) => ('gpuDevices' in state ? state.gpuDevices : []))
  return machine.gpuDevices.filter((device) => !busy.includes(device))
}
