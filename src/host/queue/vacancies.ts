/**
 * A host remembers each task that waits at another site and that it was told about, and sends a `vacancy` message when
 * it has room for one. Free slots then find waiting work at once, with no polling. Each inform earns at most one message.
 */
import type { SiteId } from '../../../protocols/ids.ts'
import { RULES } from '../../model/rules.ts'
import type { Demand, Gate } from '../../policy/estimates/backfill.ts'
import { compareTurns, isAbsent } from '../state/fair-share.ts'
import type { Host, RemoteWaiter } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'
import { gateFor } from './wait-estimates.ts'

export function rememberWaiter(host: Host, site: SiteId, topic: number, demand: Demand): void {
  const key = `${site} ${topic}`
  host.remoteWaiters.delete(key)
  host.remoteWaiters.set(key, { key, site, topic, demand })
  if (host.remoteWaiters.size > RULES.standingInforms) forgetOne(host, site)
  // The room may be there already, and only promised to someone who will not take it.
  callLater(host)
}

/** For a site whose link has closed. A call would only open it again, and a site that returns informs this one afresh. */
export function forgetWaiters({ remoteWaiters }: Host, site: SiteId): void {
  for (const waiter of remoteWaiters.values()) if (waiter.site === site) remoteWaiters.delete(waiter.key)
}

/** The oldest, but a site that has more than half of them makes room from its own. */
function forgetOne({ remoteWaiters }: Host, site: SiteId): void {
  const own = [...remoteWaiters.values()].filter((waiter) => waiter.site === site)
  const [oldest] = own.length > remoteWaiters.size / 2 ? own : remoteWaiters.values()
  if (oldest) remoteWaiters.delete(oldest.key)
}

/** Calls one site at a time, so that they do not all come for the same slot. */
export function callBack(host: Host): void {
  if (!host.mayHaveRoom || host.nextCall) return
  host.mayHaveRoom = false
  if (host.remoteWaiters.size === 0) return
  const gate = gateFor(host)
  const fitting = (): RemoteWaiter[] =>
    gate.isOpen ? [...host.remoteWaiters.values()].filter(({ demand }) => gate.wouldAdmit(demand)) : []
  if (fitting().length === 0) return
  callLater(host)

  for (const promised of host.shadow.likelyTasks(host.context.nowMs)) gate.admit(promised)
  // The widest first, as narrow tasks find room more easily.
  const candidates = fitting().sort((a, b) => b.demand.need.cpus - a.demand.need.cpus)
  const site = candidates[0]?.site
  if (site !== undefined) call(host, site, candidates)
}

/**
 * A sweep keeps its hosts' queues full, so they never have room to call about. A slot that comes free is therefore
 * held for a moment for a user who waits elsewhere and runs nothing here, if it would be that user's turn.
 */
export function holdRoom(host: Host, gate: Gate<Pool>): void {
  if (!gate.isOpen) return
  const claimant = host.heldRoom ? undefined : findClaimant(host, gate)
  if (claimant) {
    // The task comes after a call, an inform, an offer, a release and an assignment.
    const holdMs = Math.max(RULES.holdMs, 3 * host.context.neighbours.roundTripMs(claimant.site))
    const expiry = host.context.after(holdMs, () => {
      host.heldRoom = undefined
      host.mayStart = true
    })
    host.heldRoom = { demand: claimant.demand, expiry }
    call(host, claimant.site, [claimant])
  }
  if (!host.heldRoom) return
  if (isAbsent(host.queue.submitterOf(host.heldRoom.demand))) return void gate.admit(host.heldRoom.demand)
  host.heldRoom.expiry.cancel()
  host.heldRoom = undefined
}

function findClaimant({ remoteWaiters, queue }: Host, gate: Gate<Pool>): RemoteWaiter | undefined {
  const [next] = remoteWaiters.size > 0 ? queue.inTurn() : []
  if (!next) return undefined
  const nextInTurn = queue.submitterOf(next.placement)
  for (const waiter of remoteWaiters.values()) {
    const submitter = queue.submitterOf(waiter.demand)
    if (isAbsent(submitter) && compareTurns(submitter, nextInTurn) < 0 && gate.wouldAdmit(waiter.demand)) return waiter
  }
  return undefined
}

function call(host: Host, site: SiteId, remoteWaiters: RemoteWaiter[]): void {
  const called = remoteWaiters.filter((waiter) => waiter.site === site)
  for (const { key } of called) host.remoteWaiters.delete(key)
  host.context.effects.send(site, { type: 'vacancy', topics: called.map(({ topic }) => topic) })
}

function callLater(host: Host): void {
  host.nextCall ??= host.context.after(RULES.vacancyMs, () => {
    host.nextCall = undefined
    host.mayHaveRoom = true
  })
}
