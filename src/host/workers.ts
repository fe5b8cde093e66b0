/** Workers coming and going. A worker starts an attempt at most once and remembers it, so its word settles any doubt. */

import type { AttemptId, WorkerId } from '../../protocols/ids.ts'
import type { ModuleCatalog } from '../../protocols/worker.ts'
import { checkPeriodMs } from '../context/settings.ts'
import { holderOf, type Lodging, type OnWorker } from '../model/records/host.ts'
import { RULES } from '../model/rules.ts'
import type { Tenanted } from '../policy/matching.ts'
import { end, giveBack, lodge, occupySlots, onEnded, orderFor, release } from './attempts/attempt-states.ts'
import { launch } from './attempts/launch.ts'
import { refusalOf } from './negotiation/admission.ts'
import type { Attempt } from './state/attempt.ts'
import type { Host } from './state/host.ts'
import { Pool } from './state/pool.ts'

export function onWorkerUp(host: Host, worker: WorkerId, machine: Tenanted, heldIds: AttemptId[]): void {
  const pool = new Pool(worker, machine, host.context.nowMs)
  host.pools.set(worker, pool)
  stopAwaiting(host, worker)
  host.noteRoom()

  const held = new Set(heldIds)
  for (const attempt of host.attempts.values()) {
    const { record } = attempt
    const { id, state } = record
    const isHeld = held.has(id)
    if (isHeld && record.restored) {
      record.restored = undefined
      host.context.effects.write({ kind: 'attempt', record })
    }
    if (state.phase === 'starting' || state.phase === 'running') {
      if (state.worker === worker) resumeStarted(host, pool, attempt, state, isHeld)
    } else if (state.phase === 'queued' && state.lodging) {
      if (state.lodging.worker === worker) resumeLodged(host, pool, attempt, state.lodging, isHeld)
    } else if (state.phase === 'queued') {
      // The worker can have it only if this site's records are older than the worker's.
      if (isHeld) (machine.cluster ? lodge : occupySlots)(host, attempt, pool)
      else releaseIfUnfit(host, attempt)
    }
  }
  for (const id of held) {
    const phase = host.attempts.get(id)?.record.state.phase ?? 'ended'
    if (phase === 'ended') host.context.effects.order(worker, { type: 'forget', attempt: id })
  }
}

function resumeStarted(host: Host, pool: Pool, attempt: Attempt, state: OnWorker, isHeld: boolean): void {
  const { id } = attempt.record
  const { cancelled } = state
  pool.occupy(attempt, state.sinceMs)
  if (isHeld) {
    if (cancelled) host.context.effects.order(pool.worker, { type: 'kill', attempt: id })
  } else if (cancelled) onEnded(host, attempt, { result: 'cancelled' })
  else if (state.phase === 'starting' && !attempt.record.restored) (state.ahead ? giveBack : launch)(host, attempt)
  else end(host, attempt, { result: 'fault', reason: 'its worker no longer has it' })
}

function resumeLodged(host: Host, pool: Pool, attempt: Attempt, lodging: Lodging, isHeld: boolean): void {
  const order = orderFor(lodging)
  pool.lodged.add(attempt)
  if (isHeld) {
    if (order) host.context.effects.order(pool.worker, { type: order, attempt: attempt.record.id })
  } else if (order) onEnded(host, attempt, { result: lodging.cancelled ? 'cancelled' : 'released' })
  else if (attempt.record.restored) end(host, attempt, { result: 'fault', reason: 'its batch system no longer has it' })
  else launch(host, attempt)
}

/** The site may have come back smaller, lending less, or from a backup. */
function releaseIfUnfit(host: Host, attempt: Attempt): void {
  const refusal = refusalOf(host, attempt.placement)
  const mayYetFit = refusal?.reason === 'cannot-fit' && awaitsRunner(host)
  if (refusal && !mayYetFit) release(host, attempt, `the site now ${refusal.detail}`)
  else if (attempt.record.restored) release(host, attempt, 'the site was restored from a backup')
}

/** After a boot they say hello one by one. */
function awaitsRunner({ context, pools }: Host): boolean {
  return context.settings.runners?.some((runner) => !pools.has(runner)) === true
}

export function onModules(host: Host, worker: WorkerId, catalog: ModuleCatalog): void {
  const pool = host.pools.get(worker)
  if (!pool) return
  Object.assign(pool.machine, catalog)
  host.noteRoom()
  releaseAllUnfit(host)
}

/** A worker on this machine is back at once. One on another may be gone for good, or still running its tasks. */
export function onWorkerDown(host: Host, worker: WorkerId): void {
  const pool = host.pools.get(worker)
  if (!pool) return
  pool.connected = false
  if (!pool.machine.remote) return
  removePool(host, worker)
  awaitWorker(host, worker)
}

/** Gives up a worker's attempts unless it says hello within `lostAfter`. */
export function awaitWorker(host: Host, worker: WorkerId): void {
  if (host.missing.has(worker)) return
  const { context } = host
  const periodMs = checkPeriodMs(context.settings)
  const wait = (periods: number): void => {
    const dueMs = context.nowMs + periodMs
    const look = (): void => {
      // A node that slept could not have heard the worker, so the wait starts again.
      const left = context.nowMs - dueMs > periodMs ? RULES.checksPerLostAfter : periods - 1
      if (left > 0) return wait(left)
      host.missing.delete(worker)
      faultAll(host, worker, 'its worker fell silent', mayRunTwice)
    }
    host.missing.set(worker, context.after(periodMs, look))
  }
  wait(RULES.checksPerLostAfter)
}

function mayRunTwice({ placement }: Attempt): boolean {
  return !placement.record.template.patient
}

/** For a worker that is being ended. It may not hear so, and a task that must never run twice at once waits for `loseWorker`. */
export function dismissWorker(host: Host, worker: WorkerId, reason: string): void {
  stopAwaiting(host, worker)
  faultAll(host, worker, reason, mayRunTwice)
  removePool(host, worker)
}

/** For a worker that is known to be gone, with all that it ran. */
export function loseWorker(host: Host, worker: WorkerId, reason: string): void {
  stopAwaiting(host, worker)
  faultAll(host, worker, reason, () => true)
  removePool(host, worker)
}

function stopAwaiting(host: Host, worker: WorkerId): void {
  host.missing.get(worker)?.cancel()
  host.missing.delete(worker)
}

function faultAll(host: Host, worker: WorkerId, reason: string, isGivenUp: (attempt: Attempt) => boolean): void {
  for (const attempt of host.attempts.values()) {
    const holder = holderOf(attempt.record.state)
    if (holder?.worker !== worker) continue
    // An evicted task will run again, so it is no more over than any other until its worker has said so.
    const isUnwanted = holder.cancelled && holder.evicted === undefined
    if (!isUnwanted && !isGivenUp(attempt)) continue
    if (holder.cancelled) onEnded(host, attempt, { result: 'cancelled' })
    else end(host, attempt, { result: 'fault', reason })
  }
}

function removePool(host: Host, worker: WorkerId): void {
  // Even with no pool: tasks that were queued before a restart may have been waiting for it.
  host.pools.delete(worker)
  host.reviewQueue()
  releaseAllUnfit(host)
}

function releaseAllUnfit(host: Host): void {
  for (const { example, attempts } of [...host.queue.groups.values()]) {
    if (refusalOf(host, example)) for (const attempt of attempts) releaseIfUnfit(host, attempt)
  }
}
