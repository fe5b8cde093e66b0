/**
 * CASA's dynamic phase. The host informs a few neighbours of its longest waiters. Those that would start sooner
 * elsewhere are released to their home, with a referral: a host never passes work on by itself.
 */
import type { Member, SiteId } from '../../../protocols/ids.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Vacancy } from '../../../protocols/peer.ts'
import type { Answers } from '../../context/rounds.ts'
import { RULES } from '../../model/rules.ts'
import { orderFor, release } from '../attempts/attempt-states.ts'
import { type Outlook, outlookOf } from '../queue/wait-estimates.ts'
import type { Attempt } from '../state/attempt.ts'
import { isReady, lodgingOf } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import type { Line } from '../state/queue.ts'

/** A new line is made known to every neighbour, a few at a time, at this pace. It also spaces a host's informs. */
const SPREAD_MS = 1_000

export function rescheduleLater(host: Host): void {
  const { settings, neighbours, nowMs } = host.context
  if (!host.hasNewLines || settings.casa.informs === 'never' || neighbours.size === 0) return
  host.hasNewLines = false
  const delayMs =
    settings.casa.informs === 'standing' ? Math.min(SPREAD_MS, settings.rescheduleMs) : settings.rescheduleMs
  wakeAt(host, nowMs + delayMs)
}

/** A site that has just appeared knows of no line, and may be idle. The others need not be told again. */
export function informAfresh(host: Host, newcomer: SiteId): void {
  const all = host.context.neighbours.permittedBy({}).map(({ id }) => id)
  for (const line of host.queue.lines.values()) {
    if (line.rests > 0) line.informed = new Set(all)
    line.informed.delete(newcomer)
    line.nextInformMs = line.rests = 0
    host.hasNewLines = true
  }
}

export function onVacancy(host: Host, from: Member, { topics }: Vacancy): void {
  const lines = [...host.queue.lines.values()].filter(
    ({ topic, like }) => topics.includes(topic) && host.context.neighbours.isPermitted(from, like.record.sites),
  )
  for (const line of byLongestWait(lines)) inform(host, line, [from.id])
}

function wakeAt(host: Host, atMs: number): void {
  if (host.rescheduling && host.rescheduling.atMs <= atMs) return
  host.rescheduling?.timer.cancel()
  host.rescheduling = { atMs, timer: host.context.agenda.at(atMs, () => reschedule(host)) }
}

function reschedule(host: Host): void {
  const { nowMs, settings } = host.context
  host.rescheduling = undefined
  const lines = [...host.queue.lines.values()]
  const due = byLongestWait(lines.filter((line) => line.nextInformMs <= nowMs))
  if (settings.casa.informs === 'periodic') for (const line of due) informNeighbours(host, line)
  else for (const line of due.slice(0, RULES.informsAtOnce)) spread(host, line)
  const nextMs = lines.reduce((soonest, line) => Math.min(soonest, line.nextInformMs), Infinity)
  if (nextMs < Infinity) wakeAt(host, Math.max(nextMs, nowMs + Math.min(SPREAD_MS, settings.rescheduleMs)))
}

function byLongestWait(lines: Line[]): Line[] {
  const arrival = ({ attempts }: Line): number => attempts.values().next().value?.arrival ?? 0
  return lines.sort((a, b) => arrival(a) - arrival(b))
}

/** As published: the same neighbours, in every period. */
function informNeighbours(host: Host, line: Line): void {
  const { neighbours, random, self, settings, nowMs } = host.context
  const permitted = neighbours.permittedBy(line.like.record.sites)
  const sites = settings.casa.sample(permitted, settings.casa.sitesPerRound, self, random).map((site) => site.id)
  inform(host, line, sites)
  line.nextInformMs = nowMs + settings.rescheduleMs
}

/** Once every neighbour knows of a line, vacancies take over, and further informs only look for better estimates. */
function spread(host: Host, line: Line): void {
  const { neighbours, random, settings, nowMs } = host.context
  const fresh = neighbours.permittedBy(line.like.record.sites).filter((site) => !line.informed.has(site.id))
  const sites = random.sample(fresh, settings.casa.sitesPerRound).map((site) => site.id)
  if (!inform(host, line, sites)) {
    line.nextInformMs = nowMs + settings.rescheduleMs
    return
  }
  for (const site of sites) line.informed.add(site)
  if (fresh.length > sites.length && line.rests === 0) return
  if (fresh.length === sites.length) line.informed.clear()
  line.nextInformMs =
    nowMs + settings.rescheduleMs * Math.min(RULES.informBackoff ** ++line.rests, RULES.longestInformPeriods)
}

/** False if there is nobody to ask, or nothing that could move. */
function inform(host: Host, line: Line, sites: SiteId[]): boolean {
  const { settings, neighbours } = host.context
  const { guest, record } = line.like
  // Released to a home that cannot be reached, a task would wait nowhere.
  if (sites.length === 0 || !(host.isOwn(guest) || neighbours.get(record.home))) return false
  const waiting = movable(host, line)
  const last = waiting.at(-1)
  if (!last) return false
  const { shape } = last.placement
  const waitMs = waitOf(host, outlookOf(host, line.like), last)
  const topic = settings.casa.informs === 'standing' ? line.topic : undefined
  const question = {
    type: 'inform',
    shape,
    count: waiting.length,
    waitMs,
    home: guest.record.home.name,
    topic,
  } as const
  host.rounds.ask(sites, question, (answers) => withdraw(host, line, waiting, answers))
  return true
}

function movable(host: Host, line: Line): Attempt[] {
  const { nowMs, settings } = host.context
  const leastWaitMs = settings.casa.informs === 'periodic' ? host.waited.totalMs / (host.waited.count || 1) : 0
  const waiting: Attempt[] = []
  for (const attempt of line.attempts) {
    if (waiting.length === LIMITS.attemptsPerMessage || nowMs - attempt.placement.record.acceptedMs < leastWaitMs) break
    const lodging = lodgingOf(attempt)
    if ((lodging ? !orderFor(lodging) : isReady(attempt)) && !attempt.record.task.pinned) waiting.push(attempt)
  }
  return waiting
}

/** A forecast of "any moment now" is often wrong, so an attempt that has waited a while takes any slot that is free. */
function waitOf(host: Host, outlook: Outlook, attempt: Attempt): number {
  const waitedMs = host.context.nowMs - attempt.placement.record.acceptedMs
  return Math.min(Math.max(outlook.waitOf(attempt), Math.min(waitedMs, 2 * RULES.leastGainMs)), Number.MAX_SAFE_INTEGER)
}

/** A free slot goes to the longest waiter. A later one goes to the last in line, who gains most, and whom nobody misses. */
function withdraw(host: Host, { like }: Line, group: Attempt[], { round, bids }: Answers): void {
  if (bids.length === 0) return
  const { casa } = host.context.settings
  const offered = bids
    .flatMap(({ site, offer }) => offer.waves.map((wave) => ({ site, slack: offer.slack, ...wave })))
    .sort((a, b) => a.startMs - b.startMs || a.slack - b.slack)
  const outlook = outlookOf(host, like)
  const waiting = group.filter((attempt) => host.queue.has(attempt))
  const waitsMs = new Map(waiting.map((attempt) => [attempt, waitOf(host, outlook, attempt)]))
  for (const { site, count, startMs } of offered) {
    const gains = (attempt: Attempt): boolean =>
      casa.isWorthMoving(attempt.placement.shape, waitsMs.get(attempt) ?? 0, startMs)
    const gaining = waiting.filter((attempt) => waitsMs.has(attempt) && gains(attempt))
    for (const attempt of startMs === 0 ? gaining.slice(0, count) : gaining.slice(-count)) {
      waitsMs.delete(attempt)
      release(host, attempt, `${site.name} can start it sooner`, { site: site.id, round, startMs })
    }
  }
}
