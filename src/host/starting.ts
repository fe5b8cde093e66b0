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

/** Merges the lines by arrival. Once one attempt of a line is turned away, so would the rest be. */
function admitted(host: Host): [Attempt, Pool][] {
  const { nowMs, settings } = host.context
  const gate = new Gate(
    [...host.pools.values()].filter((pool) => pool.connected),
    nowMs,
    settings.backfills,
  )
  if (host.queue.size === 0 || !gate.isOpen) return []
  const firsts = [...host.queue.lines.values()].flatMap((line) => nextReady(line.attempts.values()) ?? [])
  const cursors = new TinyQueue(firsts, (a, b) => a.attempt.arrival - b.attempt.arrival)
  const passed: [Attempt, Pool][] = []
  for (let cursor = cursors.pop(); cursor && gate.isOpen; cursor = cursors.pop()) {
    const pool = gate.admit(cursor.attempt.placement)
    if (!pool) continue
    passed.push([cursor.attempt, pool])
    const next = nextReady(cursor.rest)
    if (next) cursors.push(next)
  }
  return passed
}

function nextReady(rest: Iterator<Attempt>): Cursor | undefined {
  for (let next = rest.next(); !next.done; next = rest.next())
    if (isReady(next.value)) return { attempt: next.value, rest }
  return undefined
}
