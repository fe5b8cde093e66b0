/**
 * The watchdog of the paper on virtual organization clusters. It keeps each pool of pilots between its minimum and
 * its maximum: more when tasks wait for them, and fewer by ending only those that are idle.
 */

import { isReady } from '../../host/state/attempt.ts'
import { append } from '../../model/collections/multimap.ts'
import type { PilotPlan } from '../../model/pilot-plan.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import { timesFitting } from '../../policy/estimates/room.ts'
import { PILOT_RULES, type Pilot, type Pilots, pause, retirePilot, startPilot } from './pilots.ts'

/** For the end of each turn, once all that can start has. */
export function watchPilots(pilots: Pilots): void {
  const { context, host, plans, all, nextCheck } = pilots
  if (plans.length === 0 && all.size === 0) return
  const { nowMs, agenda } = context
  const dueMs = (): number =>
    Math.min(nextCheck.atMs, host.view.queue.size > 0 ? nextCheck.lastMs + PILOT_RULES.busyCheckMs : Infinity)
  if (nowMs >= dueMs()) {
    check(pilots)
    host.startAttempts()
    Object.assign(nextCheck, { lastMs: nowMs, atMs: nowMs + PILOT_RULES.checkMs })
  }
  if (nextCheck.timer?.atMs === dueMs()) return
  nextCheck.timer?.cancel()
  // The turn that this brings about does the work.
  nextCheck.timer = agenda.at(dueMs(), () => {})
}

function check(pilots: Pilots): void {
  const { host } = pilots
  const waiting = new Map<PilotPlan, Demand[]>()
  for (const attempt of host.view.queue) {
    const plan = isReady(attempt) && pilots.planFor(attempt.placement)
    if (plan) append(waiting, plan, attempt.placement)
  }
  for (const pilot of pilots.all.values()) if (!pilot.retired) inspect(pilots, pilot)
  for (const plan of pilots.plans) {
    if (host.view.pools.get(plan.runner)?.connected && !pilots.paused.has(plan))
      resize(pilots, plan, waiting.get(plan) ?? [])
  }
}

/** Ends a pilot that has no link to this node, or is left from an earlier site.yaml, unless it may have tasks. */
function inspect(pilots: Pilots, pilot: Pilot): void {
  const { nowMs } = pilots.context
  const pool = pilots.poolOf(pilot)
  const { plan, startedMs = nowMs, busyMs } = pilot
  if (pool?.occupants.length || pilots.host.view.missing.has(pilot.id)) pilot.busyMs = nowMs
  else if (!plan) retirePilot(pilots, pilot)
  else if (!pool) {
    const silentMs = nowMs - (busyMs ?? startedMs)
    if (silentMs > PILOT_RULES.joinMs) retirePilot(pilots, pilot)
    if (silentMs > PILOT_RULES.patienceMs && busyMs === undefined)
      pause(pilots, plan, 'its compute hosts cannot reach the port for workers of this node')
  }
}

function resize(pilots: Pilots, plan: PilotPlan, waiting: Demand[]): void {
  const { nowMs } = pilots.context
  const least = pilots.host.view.record.drainedAll ? 0 : plan.min
  const idle = (): Pilot[] => pilots.of(plan).filter((pilot) => pilots.poolOf(pilot)?.occupants.length === 0)
  // What an idle pilot could take is waiting for something else, such as the bound on guests.
  const unserved = waiting.filter((demand) => !idle().some((pilot) => pilots.poolOf(pilot)?.takes(demand, nowMs)))
  for (const pilot of idle()) {
    const isSpare = pilots.of(plan).length > least && nowMs - (pilot.busyMs ?? nowMs) >= plan.idleMs
    const isTooOld = unserved.length > 0 && pilots.of(plan).length >= plan.max
    if (isSpare || isTooOld) retirePilot(pilots, pilot)
  }

  const kept = pilots.of(plan)
  const coming = kept.filter(({ busyMs }) => busyMs === undefined)
  const needed = Math.ceil(unserved.reduce((sum, { need }) => sum + 1 / timesFitting(need, plan.room), 0) - 1e-9)
  const wanted = Math.min(Math.max(kept.length - coming.length + needed, least), plan.max)
  for (let count = kept.length; count < wanted; count++) startPilot(pilots, plan)
  const queued = coming.filter(({ startedMs }) => startedMs === undefined)
  for (const pilot of queued.reverse().slice(0, Math.max(0, kept.length - wanted))) retirePilot(pilots, pilot)
}
