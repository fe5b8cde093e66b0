/**
 * A busy host fills each free slot from its own queue at once, so it would never send a `vacancy` message. It therefore
 * holds a free slot for a moment, if a task that waits at another site has the better claim:
 *
 * - that of a user who runs nothing here, if it would be that user's turn;
 * - an overdue one that has waited far longer than any here, which evens out the waits at busy sites.
 */
import { RULES } from '../../model/rules.ts'
import type { Demand, Gate } from '../../policy/estimates/backfill.ts'
import { compareTurns, isAbsent } from '../state/fair-share.ts'
import type { Host, RemoteWaiter } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'
import { hasWaitedLong } from '../state/seniority.ts'
import { sendVacancy } from './vacancies.ts'

/** How many times as long as any task here another must have waited, to be worth a move. */
const FAR_LONGER = 1.3

export function holdRoom(host: Host, gate: Gate<Pool>): void {
  if (!gate.isOpen) return
  if (!host.heldRoom) callClaimant(host, gate)
  if (!host.heldRoom) return
  const { demand, isForOverdue, expiry } = host.heldRoom
  const overdue = host.queue.seniority?.overdue
  const hasCome = isForOverdue
    ? overdue && isAlike(overdue.placement, demand)
    : !isAbsent(host.queue.submitterOf(demand))
  if (!hasCome) return void gate.admit(demand)
  expiry.cancel()
  host.heldRoom = undefined
}

/** Whether this is the overdue task for which the slot is held. It can start now, although others wait here. */
export function isRoomHeldFor({ heldRoom }: Host, demand: Demand, waitedMs = 0): boolean {
  return heldRoom?.isForOverdue === true && hasWaitedLong(waitedMs) && isAlike(demand, heldRoom.demand)
}

function isAlike(a: Demand, b: Demand): boolean {
  return a.home === b.home && a.shape.submitter === b.shape.submitter && a.need.cpus === b.need.cpus
}

function callClaimant(host: Host, gate: Gate<Pool>): void {
  const wasInVain = host.heldInVain
  host.heldInVain = false
  if (host.remoteWaiters.size === 0 || host.queue.size === 0) return
  const inTurn = findInTurn(host, gate)
  const claimant = inTurn ?? (wasInVain ? undefined : findOverdue(host, gate))
  if (!claimant) return
  // Five messages pass before the task is here: a vacancy, an inform, an offer, a release and an assignment.
  // A round trip that was timed across a sleep or a jump of the clock can seem to have taken days.
  const roundTripMs = Math.min(host.context.neighbours.roundTripMs(claimant.site), RULES.longestRoundMs)
  const holdMs = Math.max(RULES.holdMs, 3 * roundTripMs)
  const expiry = host.context.after(holdMs, () => {
    host.heldRoom = undefined
    host.heldInVain = !inTurn
    host.mayStart = true
  })
  host.heldRoom = { demand: claimant.demand, expiry, isForOverdue: !inTurn }
  sendVacancy(host, claimant.site, [claimant])
}

function findInTurn({ remoteWaiters, queue }: Host, gate: Gate<Pool>): RemoteWaiter | undefined {
  const [next] = queue.inTurn()
  if (!next || next === queue.seniority?.overdue) return undefined
  const nextInTurn = queue.submitterOf(next.placement)
  for (const waiter of remoteWaiters.values()) {
    const submitter = queue.submitterOf(waiter.demand)
    if (isAbsent(submitter) && compareTurns(submitter, nextInTurn) < 0 && gate.wouldAdmit(waiter.demand)) return waiter
  }
  return undefined
}

function findOverdue({ remoteWaiters, queue, context }: Host, gate: Gate<Pool>): RemoteWaiter | undefined {
  const { nowMs, settings } = context
  // A site that was told longer ago than this has most likely heard of a task that has started since.
  const staleMs = nowMs - RULES.longestInformPeriods * settings.rescheduleMs
  let beforeMs = nowMs - FAR_LONGER * (nowMs - queue.sinceMs)
  let oldest: RemoteWaiter | undefined
  for (const waiter of remoteWaiters.values()) {
    const { demand, sinceMs, toldMs } = waiter
    if (sinceMs >= beforeMs || toldMs < staleMs || !hasWaitedLong(toldMs - sinceMs)) continue
    if (!queue.seniority?.mayGoOutOfTurn(demand, nowMs) || !gate.wouldAdmit(demand)) continue
    oldest = waiter
    beforeMs = sinceMs
  }
  return oldest
}
