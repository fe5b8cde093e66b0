/**
 * Pilots: batch jobs whose work is to be a worker of this site, so that short tasks skip the batch queue.
 *
 *   queued → started → gone
 *
 * To its batch runner a pilot is an attempt like any other, and the runner remembers it. Its id names its plan and
 * is also its worker's id, so the core stores nothing and takes its pilots up from what the runner holds.
 */

import type { AttemptId, WorkerId } from '../../../protocols/ids.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { formatDuration } from '../../../protocols/units.ts'
import type { Load } from '../../../protocols/worker.ts'
import type { Context } from '../../context/context.ts'
import type { HostAccess, PoolState } from '../../host/fleet-access.ts'
import type { Pool } from '../../host/state/pool.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import type { PilotId, PilotPlan } from '../../model/pilot-plan.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import { fits } from '../../policy/estimates/room.ts'
import { longestRunMs } from '../../policy/estimates/run-time.ts'

export const PILOT_RULES = {
  checkMs: 10_000,
  /** While tasks wait, the watchdog looks this often. */
  busyCheckMs: 1_000,
  /** How long tasks wait for a pilot that has started to reach its node, and how long it may go on trying. */
  patienceMs: 30_000,
  joinMs: 120_000,
  /** How long tasks are submitted directly after a pilot has failed, before another is tried. */
  pauseMs: 30 * 60_000,
} as const

const PREFIX = 'pilot'

export interface Pilot {
  id: PilotId
  runner: WorkerId
  /** Absent if site.yaml has changed since. */
  plan: PilotPlan | undefined
  startedMs?: number
  /** When it last had a task, or else joined. */
  busyMs?: number
  retired: boolean
}

export const isPilot = (id: string): id is PilotId => id.startsWith(PREFIX)

export class Pilots {
  readonly context: Context
  readonly host: HostAccess
  readonly plans: PilotPlan[]
  readonly all = new Map<string, Pilot>()
  /** The last pilot of each plan to have joined. It shows what the rest will lack, such as a sandbox. */
  readonly lastJoined = new Map<PilotPlan, PoolState>()
  /** With the reason. */
  readonly paused = new Map<PilotPlan, string>()
  readonly nextCheck: { lastMs: number; atMs: number; timer?: Timer } = { lastMs: -Infinity, atMs: -Infinity }

  constructor(context: Context, host: HostAccess) {
    this.context = context
    this.host = host
    this.plans = context.settings.pilots ?? []
  }

  of(plan: PilotPlan): Pilot[] {
    return [...this.all.values()].filter((pilot) => pilot.plan === plan && !pilot.retired)
  }

  poolOf({ id }: Pilot): PoolState | undefined {
    return this.host.view.pools.get(id)
  }

  /** The plan whose pilots a task waits for: its project's, or else one that is open to all. */
  planFor(demand: Demand): PilotPlan | undefined {
    const { shape, need, isGuest, system } = demand
    if (system || (shape.nodes ?? 1) > 1 || (shape.inPlace && shape.submitter !== undefined)) return undefined
    const suitable = this.plans.filter((plan) => {
      const cluster = this.host.view.pools.get(plan.runner)
      if (!cluster || this.paused.has(plan) || (isGuest && !plan.takesGuests)) return false
      if (cluster.lackFor(demand) || this.lastJoined.get(plan)?.lackFor(demand)) return false
      return fits(need, plan.room) && longestRunMs(shape) <= plan.timeMs - PILOT_RULES.joinMs
    })
    const reserved = isGuest
      ? undefined
      : suitable.find(({ project }) => project !== undefined && project === shape.project)
    return reserved ?? suitable.find(({ project }) => project === undefined)
  }
}

export function startPilot(pilots: Pilots, plan: PilotPlan): void {
  const { context } = pilots
  const id = `${PREFIX}${plan.key}${context.newId()}` as PilotId
  pilots.all.set(id, { id, runner: plan.runner, plan, retired: false })
  context.effects.actions.push({ type: 'start-pilot', id, plan })
}

export function retirePilot({ context, host }: Pilots, pilot: Pilot): void {
  pilot.retired = true
  host.limitWorker(pilot.id, -Infinity)
  context.effects.order(pilot.runner, { type: 'kill', attempt: pilot.id })
}

/** For any worker that says hello, once it has a pool. */
export function meetWorker(pilots: Pilots, worker: WorkerId, held: AttemptId[]): void {
  const pool = pilots.host.view.pools.get(worker)
  if (pool?.machine.cluster) return takeUp(pilots, pool, held.filter(isPilot))
  const pilot = pilots.all.get(worker)
  if (!pool || !pilot) return
  pilot.busyMs = pilots.context.nowMs
  pilot.startedMs ??= pilot.busyMs
  pilots.host.setPilotRules(worker, { plan: pilot.plan })
  if (pilot.plan) pilots.lastJoined.set(pilot.plan, pool)
  if (pilot.plan && !pilot.retired) pilots.paused.delete(pilot.plan)
  else pilots.host.limitWorker(worker, -Infinity)
}

function takeUp(pilots: Pilots, cluster: PoolState, held: PilotId[]): void {
  const runner = cluster.worker
  for (const pilot of pilots.all.values()) {
    if (pilot.runner !== runner) continue
    if (!held.includes(pilot.id)) pilots.all.delete(pilot.id)
    else if (pilot.retired) retirePilot(pilots, pilot)
  }
  for (const id of held) {
    const plan = pilots.plans.find(({ key }) => id.startsWith(PREFIX + key))
    if (!pilots.all.has(id)) pilots.all.set(id, { id, runner, plan, retired: false })
  }
  pilots.nextCheck.atMs = -Infinity
  const rules: Pool['pilots'] = {
    willRun: (demand) => pilots.planFor(demand) !== undefined,
    areAllUp(demand): boolean {
      const plan = pilots.planFor(demand)
      const pools = plan ? pilots.of(plan).flatMap((pilot) => pilots.poolOf(pilot) ?? []) : []
      return pools.length === plan?.max && pools.some((pool) => pool.takes(demand, pilots.context.nowMs))
    },
  }
  pilots.host.setPilotRules(runner, { pilots: rules })
}

export function onPilotStarted(pilots: Pilots, id: PilotId): void {
  const pilot = pilots.all.get(id)
  if (pilot) pilot.startedMs ??= pilots.context.nowMs
}

export function onPilotEnded(pilots: Pilots, id: PilotId, outcome: Outcome): void {
  const { context, host } = pilots
  const pilot = pilots.all.get(id)
  if (!pilot) return
  const { result, reason = result, stderr } = outcome
  pilots.all.delete(id)
  pilots.nextCheck.atMs = -Infinity
  context.effects.order(pilot.runner, { type: 'forget', attempt: id })
  host.loseWorker(id, `its pilot ended: ${reason}`)
  const ranItsTime = (outcome.ranMs ?? 0) > PILOT_RULES.joinMs
  if (!pilot.plan || pilot.retired || pilot.busyMs !== undefined || ranItsTime) return
  const lastWords =
    stderr && 'base64' in stderr.content ? atob(stderr.content.base64).trim().split('\n').at(-1) : undefined
  pause(pilots, pilot.plan, `one ended before it reached this node (${[reason, lastWords].filter(Boolean).join(': ')})`)
}

/** The tasks that waited for the plan's pilots go to the batch system themselves, until one that has started joins after all. */
export function pause(pilots: Pilots, plan: PilotPlan, cause: string): void {
  const { context, host, paused } = pilots
  if (paused.has(plan) || pilots.of(plan).some((pilot) => pilots.poolOf(pilot))) return
  const why = `pilots do not work on ${plan.runner}, so tasks are submitted directly for ${formatDuration(PILOT_RULES.pauseMs / 1000)}: ${cause}`
  paused.set(plan, why)
  context.after(PILOT_RULES.pauseMs, () => paused.delete(plan))
  for (const pilot of pilots.of(plan)) if (pilot.startedMs === undefined) retirePilot(pilots, pilot)
  context.effects.actions.push({ type: 'pause-pilots', why })
  host.reviewQueue()
}

/** A runner leaves this site's own jobs out of the load, but a pilot's CPUs are its worker's and not free. */
export function withPilots(pilots: Pilots, runner: WorkerId, load: Load): Load {
  const running = [...load.running]
  for (const { plan, startedMs, ...pilot } of pilots.all.values()) {
    if (!plan || pilot.runner !== runner || startedMs === undefined) continue
    running.push({ ...plan.room, limitMs: Math.max(1, startedMs + plan.timeMs - pilots.context.nowMs) })
  }
  return { ...load, running }
}
