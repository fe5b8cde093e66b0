/** Starts every queued attempt that the backfilling rule lets through, and leaves the rest to batch systems. */

import TinyQueue from 'tinyqueue'
import { Gate } from '../../policy/estimates/backfill.ts'
import { occupySlots } from '../attempts/attempt-states.ts'
import { launch } from '../attempts/launch.ts'
import { type Attempt, isReady } from '../state/attempt.ts'
import { compareTurns, type Submitter } from '../state/fair-share.ts'
import type { Host } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'
import { lodgeAttempts, recallLodged } from './batch-submission.ts'
import { holdRoom } from './held-room.ts'
import { surelyLendable } from './lending.ts'
import { reclaim } from './reclaim.ts'
import { sendAhead } from './send-ahead.ts'

interface Cursor {
  submitter: Submitter
  attempt: Attempt
  rest: Iterator<Attempt>
}

export function startAttempts(host: Host): void {
  if (!host.mayStart) return
  findOverdue(host)
  startInOrder(host)
  // What has just started may have passed a task, or have been the overdue one.
  while (findOverdue(host)) startInOrder(host)
  host.mayStart = false
}

function startInOrder(host: Host): void {
  const { nowMs, settings } = host.context
  const workers: Pool[] = []
  const clusters: Pool[] = []
  for (const pool of host.pools.values()) if (pool.connected) (pool.machine.cluster ? clusters : workers).push(pool)
  const overdue = host.queue.seniority?.overdue?.placement
  const gate = new Gate(workers, nowMs, settings.backfills, surelyLendable(host), overdue)
  holdRoom(host, gate)
  for (const [attempt, pool] of admitted(host, gate)) {
    occupySlots(host, attempt, pool)
    launch(host, attempt)
  }
  sendAhead(host, workers)
  recallLodged(host, clusters, gate)
  lodgeAttempts(host, clusters)
  reclaim(host)
}

/** Returns whether the order of the queue has changed. */
function findOverdue(host: Host): boolean {
  const { nowMs } = host.context
  const pools = [...host.pools.values()]
  const cpus = pools.reduce((sum, { capacity }) => sum + capacity.cpus, 0)
  // A batch system orders what it has been given by its own rules.
  const canRun = (attempt: Attempt): boolean =>
    isReady(attempt) && pools.some((pool) => pool.connected && pool.takes(attempt.placement, nowMs))
  const hasChanged = host.queue.seniority?.review(nowMs, cpus, canRun) ?? false
  if (hasChanged) host.forecasts.clear()
  return hasChanged
}

/** In turn, up to the first that must wait. The rest of the queue matters only if it could pass that one. */
function admitted(host: Host, gate: Gate<Pool>): Map<Attempt, Pool> {
  const passed = new Map<Attempt, Pool>()
  for (const attempt of gate.isOpen ? host.queue.inTurn() : []) {
    const pool = isReady(attempt) && gate.admit(attempt.placement)
    if (pool) passed.set(attempt, pool)
    if (gate.hasHead || !gate.isOpen) break
  }
  if (gate.hasHead && gate.isOpen) backfill(host, gate, passed)
  return passed
}

/** Merges the groups. Once one attempt of a group is turned away, so would the rest be. */
function backfill(host: Host, gate: Gate<Pool>, passed: Map<Attempt, Pool>): void {
  const cursors = new TinyQueue<Cursor>(
    [],
    (a, b) => compareTurns(a.submitter, b.submitter) || a.attempt.arrival - b.attempt.arrival,
  )
  const advance = (submitter: Submitter, rest: Iterator<Attempt>): void => {
    let next = rest.next()
    while (!next.done && (passed.has(next.value) || !isReady(next.value))) next = rest.next()
    if (!next.done) cursors.push({ submitter, attempt: next.value, rest })
  }
  for (const { example, attempts } of host.queue.groups.values()) {
    if (gate.wouldAdmit(example)) advance(host.queue.submitterOf(example), attempts.values())
  }
  for (let cursor = cursors.pop(); cursor && gate.isOpen; cursor = cursors.pop()) {
    const pool = gate.admit(cursor.attempt.placement)
    if (!pool) continue
    passed.set(cursor.attempt, pool)
    advance(cursor.submitter, cursor.rest)
  }
}
