/**
 * The life of an attempt at its host. Nothing else changes an attempt's state.
 *
 *   queued → starting → running → ended → dropped
 *
 * A queued attempt may be lodged with a batch system, which then decides when it starts.
 * Any phase can skip ahead, and none goes back. Each change is stored before a worker or a home hears of it.
 */

import type { Outcome } from '../../../protocols/outcome.ts'
import type { Referral } from '../../../protocols/peer.ts'
import { assert } from '../../model/assert.ts'
import {
  type AttemptRecord,
  type AttemptState,
  holderOf,
  type Lodging,
  type OnWorker,
  type PlacementRecord,
} from '../../model/records/host.ts'
import { give, roomFor, take } from '../../policy/estimates/room.ts'
import { type Attempt, type Guest, lodgingOf, type Placement, takesCheckpoints } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'
import { outputsOf } from './file-access.ts'
import { report } from './reports.ts'
import { noteEnding } from './usage.ts'

const PHASES = ['queued', 'starting', 'running', 'ended']

export function holdPlacement(host: Host, guest: Guest, record: PlacementRecord): Placement {
  const { shape, template } = record
  const isGuest = !host.isOwn(guest)
  const system = !isGuest && template.batch?.options.length ? template.batch.system : undefined
  const demand = { shape, need: roomFor(shape), home: guest.record.home.name, isGuest, system }
  const placement = { record, guest, ...demand, kind: kindOf(record, system), attempts: new Map() }
  guest.placements.set(record.number, placement)
  return placement
}

/** A home's guess at the run time changes with every result, so a kind tells only whether there is a guess. */
function kindOf({ home, shape, sites }: PlacementRecord, system: string | undefined): string {
  // Not a spread: V8 makes a new hidden class for each object that gains a key after one, and this runs for every job.
  const needs = Object.assign({}, shape, { asked: shape.asked && true, expectedMs: shape.expectedMs !== undefined })
  return JSON.stringify([home, needs, sites, system])
}

export function holdAttempt(host: Host, placement: Placement, record: AttemptRecord): Attempt {
  const sinceMs = placement.record.acceptedMs - (record.task.waitedMs ?? 0)
  // One that comes from another queue has been passed by all that started here meanwhile.
  const passedBy = record.task.waitedMs ? 'other' : undefined
  const attempt: Attempt = { record, placement, arrival: 0, sinceMs, passedBy }
  host.attempts.set(record.id, attempt)
  placement.attempts.set(record.task.task, attempt)
  if (record.state.phase === 'queued') {
    host.hasNewGroups ||= !host.queue.groups.has(placement.kind)
    host.queue.add(attempt)
    placement.guest.queued++
    host.reviewQueue()
  } else if (record.state.phase !== 'ended') countRunning(host, placement)
  else openOutputs(attempt)
  return attempt
}

/** Gives a queued attempt its slots in the pool. */
export function occupySlots(host: Host, attempt: Attempt, pool: Pool, { ahead }: Pick<OnWorker, 'ahead'> = {}): void {
  const { nowMs } = host.context
  const { need, record } = attempt.placement
  const gpuDevices = pool.pickGpus(need.gpus)
  const cancelled = lodgingOf(attempt)?.cancelled
  host.waited.count++
  host.waited.totalMs += nowMs - record.acceptedMs
  host.queue.seniority?.noteStart(attempt, nowMs)
  countRunning(host, attempt.placement)
  dequeue(host, attempt)
  pool.occupy(attempt, nowMs)
  const rented = pool.machine.tenancies && true
  become(host, attempt, {
    phase: 'starting',
    worker: pool.worker,
    rented,
    ahead,
    gpuDevices,
    sinceMs: nowMs,
    cancelled,
  })
}

export function lodge(host: Host, attempt: Attempt, pool: Pool): void {
  pool.lodged.add(attempt)
  become(host, attempt, { phase: 'queued', lodging: { worker: pool.worker } })
}

export function markRunning(host: Host, attempt: Attempt): void {
  const lodging = lodgingOf(attempt)
  const cluster = lodging && host.pools.get(lodging.worker)
  if (cluster) occupySlots(host, attempt, cluster)
  const { state } = attempt.record
  if (state.phase !== 'starting') return
  become(host, attempt, { ...state, phase: 'running' })
  report(host, attempt)
  if (lodging?.evicted) evict(host, attempt, lodging.evicted)
}

export function cancel(host: Host, attempt: Attempt): void {
  const { state } = attempt.record
  if (state.phase === 'ended') report(host, attempt)
  else if (state.phase !== 'queued') kill(host, attempt, state)
  else if (state.lodging) amend(host, attempt, { ...state.lodging, cancelled: true })
  else end(host, attempt, { result: 'cancelled' })
}

/** Gives an attempt back to its home, unless it has started. A batch system's word on that comes later. */
export function release(host: Host, attempt: Attempt, reason: string, referral?: Referral): void {
  const lodging = lodgingOf(attempt)
  if (lodging) amend(host, attempt, { withdrawal: { reason, referral }, ...lodging })
  else if (host.queue.has(attempt)) end(host, attempt, { result: 'released', reason }, referral)
}

/** Gives an attempt back even if it has started, which is then this site's fault and not the task's. */
export function evict(host: Host, attempt: Attempt, reason: string): void {
  const { state } = attempt.record
  if (state.phase === 'ended') return
  if (state.phase !== 'queued') return kill(host, attempt, { ...state, evicted: reason })
  release(host, attempt, reason)
  // A batch system is only polled, so it may have started the attempt already.
  const lodging = lodgingOf(attempt)
  if (lodging) become(host, attempt, { phase: 'queued', lodging: { ...lodging, evicted: reason } })
}

/** Takes a worker's outcome. A worker knows that it was told to stop but not why, so the reason is added here. */
export function onEnded(host: Host, attempt: Attempt, outcome: Outcome): void {
  const { state } = attempt.record
  const withdrawal = outcome.result === 'released' ? lodgingOf(attempt)?.withdrawal : undefined
  const evicted = outcome.result === 'cancelled' && 'evicted' in state ? state.evicted : undefined
  if (withdrawal) end(host, attempt, { ...outcome, reason: withdrawal.reason }, withdrawal.referral)
  else if (outcome.result === 'released' && state.phase === 'starting' && state.ahead) giveBack(host, attempt)
  else if (metPilotsEnd(host, attempt, outcome)) end(host, attempt, { ...outcome, stopped: 'moved' })
  else if (evicted && takesCheckpoints(attempt)) end(host, attempt, moved(outcome, evicted))
  else end(host, attempt, evicted ? { ...outcome, result: 'fault', reason: evicted } : outcome)
}

/** A task that had only the last part of a pilot's time is not to blame if that was too short for a checkpoint. */
function metPilotsEnd({ pools }: Host, { record: { state } }: Attempt, { stopped, ranMs = 0 }: Outcome): boolean {
  const pool = stopped === 'slice' && 'worker' in state ? pools.get(state.worker) : undefined
  return (
    !!pool?.plan && 'sinceMs' in state && ranMs > (pool.untilMs - state.sinceMs) / 2 && ranMs < pool.plan.timeMs / 2
  )
}

/** What it has made so far is in its checkpoint. */
function moved({ outputs: _files, foldersAndLinks: _others, ...outcome }: Outcome, reason: string): Outcome {
  return { ...outcome, result: 'fault', stopped: 'moved', reason }
}

/** For one that was sent ahead, and never started. */
export function giveBack(host: Host, attempt: Attempt): void {
  end(host, attempt, { result: 'released', reason: 'its worker had no room for it in time' })
}

export function end(host: Host, attempt: Attempt, ending: Outcome, referral?: Referral): void {
  if (attempt.record.state.phase === 'ended') return
  const outcome = takesCheckpoints(attempt) || ending.checkpoint ? offerLastCheckpoint(attempt, ending) : ending
  noteEnding(host, attempt, outcome.ranMs)
  vacate(host, attempt)
  become(host, attempt, { phase: 'ended', outcome, referral, sinceMs: host.context.nowMs })
  openOutputs(attempt)
  report(host, attempt)
}

/** It goes home in place of any earlier one, unless the task needs none any more. Returns the rest of the outcome. */
function offerLastCheckpoint({ record }: Attempt, { checkpoint, ...outcome }: Outcome): Outcome {
  const latest = checkpoint ?? record.checkpoints?.latest
  record.checkpoints = latest && { latest, offered: outcome.result === 'succeeded' ? undefined : latest }
  return outcome
}

/** Deletes the attempt, and ends it if it still runs. */
export function drop(host: Host, attempt: Attempt): void {
  const { record, placement } = attempt
  noteEnding(host, attempt)
  vacate(host, attempt)
  for (const output of outputsOf(attempt)) placement.guest.outputs.delete(output)
  host.attempts.delete(record.id)
  placement.attempts.delete(record.task.task)
  host.context.effects.write({ kind: 'delete-attempt', record })
  if (placement.attempts.size > 0) return
  host.transfers.cancel(placement.staging)
  placement.waitLimit?.cancel()
  placement.guest.placements.delete(placement.record.number)
  host.context.effects.write({ kind: 'delete-placement', record: placement.record })
}

function become(host: Host, { record }: Attempt, state: AttemptState): void {
  assert(PHASES.indexOf(state.phase) >= PHASES.indexOf(record.state.phase), 'an attempt never goes back')
  record.state = state
  host.context.effects.write({ kind: 'attempt', record })
}

function kill(host: Host, attempt: Attempt, state: OnWorker): void {
  if (state.cancelled) return
  become(host, attempt, { ...state, cancelled: true })
  const isMove = state.evicted !== undefined && takesCheckpoints(attempt)
  host.context.effects.order(state.worker, { type: 'kill', attempt: attempt.record.id, ...(isMove && { isMove }) })
}

function amend(host: Host, attempt: Attempt, lodging: Lodging): void {
  const order = orderFor(lodging)
  if (!order || order === orderFor(lodgingOf(attempt))) return
  become(host, attempt, { phase: 'queued', lodging })
  host.context.effects.order(lodging.worker, { type: order, attempt: attempt.record.id })
}

/** What the batch system is to do with an attempt that is no longer wanted there. */
export function orderFor(lodging: Lodging | undefined): 'kill' | 'withdraw' | undefined {
  return lodging?.cancelled ? 'kill' : lodging?.withdrawal && 'withdraw'
}

function openOutputs(attempt: Attempt): void {
  for (const output of outputsOf(attempt)) attempt.placement.guest.outputs.add(output)
}

function countRunning(host: Host, placement: Placement): void {
  host.queue.noteStart(placement)
  if (placement.isGuest) give(host.lent, placement.need)
}

function dequeue(host: Host, attempt: Attempt): void {
  const lodging = lodgingOf(attempt)
  if (lodging) host.pools.get(lodging.worker)?.lodged.delete(attempt)
  host.queue.delete(attempt)
  attempt.placement.guest.queued--
  host.noteRoom()
}

/** Takes the attempt out of the queue, or off its worker. */
function vacate(host: Host, attempt: Attempt): void {
  const { record, placement } = attempt
  const { id, state } = record
  if (state.phase === 'ended') return
  const worker = holderOf(state)?.worker
  if (worker) host.context.effects.order(worker, { type: 'forget', attempt: id })
  if (state.phase === 'queued') return dequeue(host, attempt)
  host.pools.get(state.worker)?.vacate(attempt, state.sinceMs)
  host.queue.noteEnd(placement)
  host.queue.seniority?.noteEnd(attempt, host.context.nowMs)
  if (placement.isGuest) take(host.lent, placement.need)
  host.noteRoom()
}
