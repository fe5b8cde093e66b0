/**
 * The life of an attempt at its host. Nothing else changes an attempt's state.
 *
 *   queued → starting → running → ended → dropped
 *
 * Any phase can skip ahead, and none goes back. Each change is stored before a worker or a home hears of it.
 */
import type { Outcome } from '../../protocols/outcome.ts'
import type { Referral } from '../../protocols/peer.ts'
import { roomFor } from '../estimates/room.ts'
import type { Pool } from './pool.ts'
import type { AttemptRecord, AttemptState, PlacementRecord } from './records.ts'
import { report } from './reports.ts'
import type { Attempt, Guest, Host, Placement } from './state.ts'

export function holdPlacement(host: Host, guest: Guest, record: PlacementRecord): Placement {
  const { shape } = record
  const need = roomFor(shape, !host.isOwn(guest))
  const kind = kindOf(record)
  const placement = { record, guest, shape, need, kind, attempts: new Map() }
  guest.placements.set(record.number, placement)
  return placement
}

function kindOf({ home, shape, sites }: PlacementRecord): string {
  const { cpus, memoryMiB, gpus, gpuType, diskMiB, os, arch, labels, limitMs, inputBytes, renter, tenancy } = shape
  return JSON.stringify([
    home,
    cpus,
    memoryMiB,
    gpus,
    gpuType,
    diskMiB,
    os,
    arch,
    labels,
    limitMs,
    inputBytes,
    renter,
    tenancy,
    sites,
  ])
}

export function holdAttempt(host: Host, placement: Placement, record: AttemptRecord): Attempt {
  const attempt = { record, placement, arrival: 0 }
  host.attempts.set(record.id, attempt)
  placement.attempts.set(record.task.task, attempt)
  if (record.state.phase === 'queued') {
    host.hasNewLines ||= !host.queue.lines.has(placement.kind)
    host.queue.add(attempt)
    placement.guest.queued++
    host.forecast = undefined
    host.mayStart = true
  }
  return attempt
}

/** Gives a queued attempt its slots in the pool. */
export function seat(host: Host, attempt: Attempt, pool: Pool): void {
  const { nowMs } = host.context
  const { need, record } = attempt.placement
  const gpuDevices = need.gpus > 0 ? pool.freeGpus().slice(0, need.gpus) : []
  host.waited.count++
  host.waited.totalMs += nowMs - record.acceptedMs
  vacate(host, attempt)
  pool.occupy(attempt, nowMs)
  become(host, attempt, { phase: 'starting', worker: pool.worker, gpuDevices, sinceMs: nowMs })
}

export function markRunning(host: Host, attempt: Attempt): void {
  const { state } = attempt.record
  if (state.phase !== 'starting') return
  const { worker, gpuDevices, sinceMs, cancelled } = state
  become(host, attempt, { phase: 'running', worker, gpuDevices, sinceMs, cancelled })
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
    host.pools.get(state.worker)?.vacate(attempt, state.sinceMs)
    host.context.effects.order(state.worker, { type: 'forget', attempt: id })
  }
  host.forecast = undefined
  host.mayStart = host.mayHaveRoom = true
}
