/** Starts every queued attempt that the backfilling rule lets through. */
import TinyQueue from 'tinyqueue'
import { Gate } from '../estimates/backfill.ts'
import { seat } from './attempts.ts'
import { launch } from './launch.ts'
import type { Pool } from './pool.ts'
import { type Attempt, type Host, isReady } from './state.ts'

interface Cursor {
  attempt: Attempt
  rest: Iterator<Attempt>
}

export function startAttempts(host: Host): void {
  if (!host.mayStart) return
  for (const [attempt, pool] of admitted(host)) {
    seat(host, attempt, pool)
    launch(host, attempt)
  }
  host.mayStart = false
}

/** In order of arrival, up to the first that must wait. The rest of the queue matters only if it could pass that one. */
function admitted(host: Host): Map<Attempt, Pool> {
  const { nowMs, settings } = host.context
  const pools = [...host.pools.values()].filter((pool) => pool.connected)
  const gate = new Gate(pools, nowMs, settings.backfills)
  const passed = new Map<Attempt, Pool>()
  for (const attempt of host.queue) {
    if (gate.hasHead || !gate.isOpen) break
    const pool = isReady(attempt) && gate.admit(attempt.placement)
    if (pool) passed.set(attempt, pool)
  }
  if (gate.hasHead && gate.isOpen) backfill(host, gate, passed)
  return passed
}

/** Merges the lines by arrival. Once one attempt of a line is turned away, so would the rest be. */
function backfill(host: Host, gate: Gate<Pool>, passed: Map<Attempt, Pool>): void {
  const cursors = new TinyQueue<Cursor>([], (a, b) => a.attempt.arrival - b.attempt.arrival)
  const advance = (rest: Iterator<Attempt>): void => {
    let next = rest.next()
    while (!next.done && (passed.has(next.value) || !isReady(next.value))) next = rest.next()
    if (!next.done) cursors.push({ attempt: next.value, rest })
  }
  for (const line of host.queue.lines.values()) if (gate.wouldAdmit(line.like)) advance(line.attempts.values())
  for (let cursor = cursors.pop(); cursor && gate.isOpen; cursor = cursors.pop()) {
    const pool = gate.admit(cursor.attempt.placement)
    if (!pool) continue
    passed.set(cursor.attempt, pool)
    advance(cursor.rest)
  }
}
