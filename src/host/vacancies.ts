/**
 * Standing informs. A host remembers the informs that it could not satisfy, and calls back when it has room for one.
 * Free slots then find waiting work at once, with no polling. Each inform earns at most one call.
 */
import type { SiteId } from '../../protocols/ids.ts'
import type { Demand } from '../estimates/backfill.ts'
import { RULES } from '../settings.ts'
import { gateBehindQueue } from './outlook.ts'
import type { Host, Interest } from './state.ts'

export function rememberInterest(host: Host, site: SiteId, topic: number, demand: Demand): void {
  const key = `${site} ${topic}`
  host.interests.delete(key)
  host.interests.set(key, { key, site, topic, demand })
  const [oldest = key] = host.interests.keys()
  if (host.interests.size > RULES.standingInforms) host.interests.delete(oldest)
  // The room may be there already, and only promised to someone who will not take it.
  callLater(host)
}

/** Calls one site at a time, so that they do not all come for the same slot. */
export function callBack(host: Host): void {
  if (!host.mayHaveRoom || host.nextCall) return
  host.mayHaveRoom = false
  if (host.interests.size === 0) return
  const gate = gateBehindQueue(host)
  const fitting = (): Interest[] =>
    gate.isOpen ? [...host.interests.values()].filter(({ demand }) => gate.wouldAdmit(demand)) : []
  if (fitting().length === 0) return
  callLater(host)

  for (const promised of host.shadow.likelyTasks(host.context.nowMs)) gate.admit(promised)
  // The widest first, as narrow tasks find room more easily.
  const candidates = fitting().sort((a, b) => b.demand.need.cpus - a.demand.need.cpus)
  const site = candidates[0]?.site
  if (site === undefined) return
  const called = candidates.filter((interest) => interest.site === site)
  for (const { key } of called) host.interests.delete(key)
  host.context.effects.send(site, { type: 'vacancy', topics: called.map(({ topic }) => topic) })
}

function callLater(host: Host): void {
  host.nextCall ??= host.context.after(RULES.vacancyMs, () => {
    host.nextCall = undefined
    host.mayHaveRoom = true
  })
}
