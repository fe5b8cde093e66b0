/**
 * Standing informs. A host remembers the informs that it could not satisfy, and calls back when it has room for one.
 * Free slots then find waiting work at once, with no polling. Each inform earns at most one call.
 */
import type { SiteId } from '../../../protocols/ids.ts'
import { RULES } from '../../model/rules.ts'
import type { Demand, Gate } from '../../policy/estimates/backfill.ts'
import { compareTurns, isAbsent } from '../state/fair-share.ts'
import type { Host, Interest } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'
import { gateFor } from './wait-estimates.ts'

export function rememberInterest(host: Host, site: SiteId, topic: number, demand: Demand): void {
  const key = `${site} ${topic}`
  host.interests.delete(key)
  host.interests.set(key, { key, site, topic, demand })
  if (host.interests.size > RULES.standingInforms) forgetOne(host, site)
  // The room may be there already, and only promised to someone who will not take it.
  callLater(host)
}

/** For a site whose link has closed. A call would only open it again, and a site that returns informs this one afresh. */
export function forgetInterests({ interests }: Host, site: SiteId): void {
  for (const interest of interests.values()) if (interest.site === site) interests.delete(interest.key)
}

/** The oldest, but a site that has more than half of them makes room from its own. */
function forgetOne({ interests }: Host, site: SiteId): void {
  const own = [...interests.values()].filter((interest) => interest.site === site)
  const [oldest] = own.length > interests.size / 2 ? own : interests.values()
  if (oldest) interests.delete(oldest.key)
}

/** Calls one site at a time, so that they do not all come for the same slot. */
export function callBack(host: Host): void {
  if (!host.mayHaveRoom || host.nextCall) return
  host.mayHaveRoom = false
  if (host.interests.size === 0) return
  const gate = gateFor(host)
  const fitting = (): Interest[] =>
    gate.isOpen ? [...host.interests.values()].filter(({ demand }) => gate.wouldAdmit(demand)) : []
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
  const claimant = host.held ? undefined : findClaimant(host, gate)
  if (claimant) {
    const expiry = host.context.after(RULES.holdMs, () => {
      host.held = undefined
      host.mayStart = true
    })
    host.held = { demand: claimant.demand, expiry }
    call(host, claimant.site, [claimant])
  }
  if (!host.held) return
  if (isAbsent(host.queue.partyOf(host.held.demand))) return void gate.admit(host.held.demand)
  host.held.expiry.cancel()
  host.held = undefined
}

function findClaimant({ interests, queue }: Host, gate: Gate<Pool>): Interest | undefined {
  const [next] = interests.size > 0 ? queue.inTurn() : []
  if (!next) return undefined
  const sweeper = queue.partyOf(next.placement)
  for (const interest of interests.values()) {
    const party = queue.partyOf(interest.demand)
    if (isAbsent(party) && compareTurns(party, sweeper) < 0 && gate.wouldAdmit(interest.demand)) return interest
  }
  return undefined
}

function call(host: Host, site: SiteId, interests: Interest[]): void {
  const called = interests.filter((interest) => interest.site === site)
  for (const { key } of called) host.interests.delete(key)
  host.context.effects.send(site, { type: 'vacancy', topics: called.map(({ topic }) => topic) })
}

function callLater(host: Host): void {
  host.nextCall ??= host.context.after(RULES.vacancyMs, () => {
    host.nextCall = undefined
    host.mayHaveRoom = true
  })
}
