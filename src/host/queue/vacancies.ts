/**
 * A host remembers each task that waits at another site and that it was told about, and sends a `vacancy` message when
 * it has room for one. Free slots then find waiting work at once, with no polling. Each inform earns at most one message.
 */
import type { SiteId } from '../../../protocols/ids.ts'
import { RULES } from '../../model/rules.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import type { Host, RemoteWaiter } from '../state/host.ts'
import { cpuMsOf } from '../state/queue.ts'
import { gateFor } from './wait-estimates.ts'

export function rememberWaiter(host: Host, site: SiteId, topic: number, demand: Demand, waitedMs = 0): void {
  const key = `${site} ${topic}`
  const { nowMs } = host.context
  host.remoteWaiters.delete(key)
  host.remoteWaiters.set(key, { key, site, topic, demand, sinceMs: nowMs - waitedMs, toldMs: nowMs })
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
  // The least work first, which shortens the most waits. Each of the others has its place in a queue.
  const candidates = fitting().sort((a, b) => cpuMsOf(a.demand) - cpuMsOf(b.demand))
  const site = candidates[0]?.site
  if (site !== undefined) sendVacancy(host, site, candidates)
}

export function sendVacancy(host: Host, site: SiteId, remoteWaiters: RemoteWaiter[]): void {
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
