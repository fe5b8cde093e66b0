/**
 * CASA's dynamic phase. The host informs a few neighbours of its longest waiters. Those that would start sooner
 * elsewhere are released to their home, with a referral: a host never passes work on by itself.
 */
import type { Member, SiteId } from '../../../protocols/ids.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Vacancy } from '../../../protocols/peer.ts'
import type { Answers, Question } from '../../context/rounds.ts'
import { RULES } from '../../model/rules.ts'
import { assumedStagingMs } from '../../policy/casa/default-policy.ts'
import { orderFor, release } from '../attempts/attempt-states.ts'
import { estimateWaits, type WaitEstimate } from '../queue/wait-estimates.ts'
import { type Attempt, isReady, lodgingOf } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import type { AttemptGroup } from '../state/queue.ts'

/** A new group is made known to every neighbour, a few at a time, at this pace. It also spaces a host's informs. */
const SPREAD_MS = 1_000

export function rescheduleLater(host: Host): void {
  const { settings, neighbours, nowMs } = host.context
  if (!host.hasNewGroups || settings.casa.informs === 'never' || neighbours.size === 0) return
  host.hasNewGroups = false
  const delayMs =
    settings.casa.informs === 'standing' ? Math.min(SPREAD_MS, settings.rescheduleMs) : settings.rescheduleMs
  wakeAt(host, nowMs + delayMs)
}

/** A site that has just appeared knows of no group, and may be idle. The others need not be told again. */
export function informAfresh(host: Host, newcomer: SiteId): void {
  const all = host.context.neighbours.permittedBy({}).map(({ id }) => id)
  for (const group of host.queue.groups.values()) {
    if (group.rests > 0) group.informed = new Set(all)
    group.informed.delete(newcomer)
    group.nextInformMs = group.rests = 0
    host.hasNewGroups = true
  }
}

export function onVacancy(host: Host, from: Member, { topics }: Vacancy): void {
  const groups = [...host.queue.groups.values()].filter(
    ({ topic, example }) => topics.includes(topic) && host.context.neighbours.isPermitted(from, example.record.sites),
  )
  groups.sort((a, b) => topics.indexOf(a.topic) - topics.indexOf(b.topic))
  for (const group of groups) inform(host, group, [from.id])
}

function wakeAt(host: Host, atMs: number): void {
  if (host.rescheduling && host.rescheduling.atMs <= atMs) return
  host.rescheduling?.cancel()
  host.rescheduling = host.context.agenda.at(atMs, () => reschedule(host))
}

function reschedule(host: Host): void {
  const { nowMs, settings } = host.context
  host.rescheduling = undefined
  const groups = [...host.queue.groups.values()]
  const due = byLongestWait(groups.filter((group) => group.nextInformMs <= nowMs))
  if (settings.casa.informs === 'periodic') for (const group of due) informNeighbours(host, group)
  else for (const group of due.slice(0, RULES.informsAtOnce)) spread(host, group)
  const nextMs = groups.reduce((soonest, group) => Math.min(soonest, group.nextInformMs), Infinity)
  if (nextMs < Infinity) wakeAt(host, Math.max(nextMs, nowMs + Math.min(SPREAD_MS, settings.rescheduleMs)))
}

function byLongestWait(groups: AttemptGroup[]): AttemptGroup[] {
  const arrival = ({ attempts }: AttemptGroup): number => attempts.values().next().value?.arrival ?? 0
  return groups.sort((a, b) => arrival(a) - arrival(b))
}

/** As published: the same neighbours, in every period. */
function informNeighbours(host: Host, group: AttemptGroup): void {
  const { neighbours, random, self, settings, nowMs } = host.context
  const permitted = neighbours.permittedBy(group.example.record.sites)
  const sites = settings.casa.sample(permitted, settings.casa.sitesPerRound, self, random).map((site) => site.id)
  inform(host, group, sites)
  group.nextInformMs = nowMs + settings.rescheduleMs
}

/** Once every neighbour knows of a group, vacancies take over, and further informs only look for better estimates. */
function spread(host: Host, group: AttemptGroup): void {
  const { neighbours, random, settings, nowMs } = host.context
  const fresh = neighbours.permittedBy(group.example.record.sites).filter((site) => !group.informed.has(site.id))
  const sites = random.sample(fresh, settings.casa.sitesPerRound).map((site) => site.id)
  if (!inform(host, group, sites)) {
    group.nextInformMs = nowMs + settings.rescheduleMs
    return
  }
  for (const site of sites) group.informed.add(site)
  if (fresh.length > sites.length && group.rests === 0) return
  if (fresh.length === sites.length) group.informed.clear()
  group.nextInformMs =
    nowMs + settings.rescheduleMs * Math.min(RULES.informBackoff ** ++group.rests, RULES.longestInformPeriods)
}

/** False if there is nobody to ask, or nothing that could move. */
function inform(host: Host, group: AttemptGroup, sites: SiteId[]): boolean {
  const { settings, neighbours } = host.context
  const { guest, record } = group.example
  // Released to a home that cannot be reached, a task would wait nowhere.
  if (sites.length === 0 || !(host.isOwn(guest) || neighbours.get(record.home))) return false
  const waiting = movable(host, group)
  const last = waiting.at(-1)
  if (!last) return false
  const { shape } = last.placement
  const waitMs = waitOf(host, estimateWaits(host, group.example), last)
  const topic = settings.casa.informs === 'standing' ? group.topic : undefined
  const question: Question = {
    type: 'inform',
    shape,
    count: waiting.length,
    waitMs,
    waitedMs: Math.max(0, host.context.nowMs - (waiting[0] ?? last).sinceMs),
    home: guest.record.home.name,
    topic,
  }
  host.rounds.ask(sites, question, (answers) => withdraw(host, group, waiting, answers))
  return true
}

function movable(host: Host, group: AttemptGroup): Attempt[] {
  const { nowMs, settings } = host.context
  const leastWaitMs = settings.casa.informs === 'periodic' ? host.waited.totalMs / (host.waited.count || 1) : 0
  const pinnedMs = settings.casa.informs === 'periodic' ? Infinity : RULES.pinnedMs
  const waiting: Attempt[] = []
  for (const attempt of group.attempts) {
    if (waiting.length === LIMITS.attemptsPerMessage || nowMs - attempt.placement.record.acceptedMs < leastWaitMs) break
    const lodging = lodgingOf(attempt)
    const isPinned = attempt.record.task.pinned && nowMs - attempt.placement.record.acceptedMs < pinnedMs
    if ((lodging ? !orderFor(lodging) : isReady(attempt)) && !isPinned) waiting.push(attempt)
  }
  return waiting
}

/** A forecast of "any moment now" is often wrong, so an attempt that has waited a while takes any slot that is free. */
function waitOf(host: Host, estimate: WaitEstimate, attempt: Attempt): number {
  const waitedMs = host.context.nowMs - attempt.placement.record.acceptedMs
  return Math.min(
    Math.max(estimate.waitOf(attempt), Math.min(waitedMs, 2 * RULES.leastGainMs)),
    Number.MAX_SAFE_INTEGER,
  )
}

/** A free slot goes to the task that has waited longest. A later start goes to the last in the queue, which gains most. */
function withdraw(host: Host, { example }: AttemptGroup, informed: Attempt[], { round, bids }: Answers): void {
  if (bids.length === 0) return
  const { casa } = host.context.settings
  const isHome = (site: Member): boolean => casa.prefersHome && site.id === example.record.home
  const offered = bids
    .flatMap(({ site, offer: { waves, slack, stagingMs = assumedStagingMs(example.shape) } }) =>
      waves.map((wave) => ({ site, slack, stagingMs, isHome: isHome(site), ...wave })),
    )
    .sort((a, b) => a.startMs - b.startMs || Number(b.isHome) - Number(a.isHome) || a.slack - b.slack)
  const estimate = estimateWaits(host, example)
  const waiting = informed.filter((attempt) => host.queue.has(attempt))
  const waitsMs = new Map(waiting.map((attempt) => [attempt, waitOf(host, estimate, attempt)]))
  for (const { site, count, startMs, stagingMs } of offered) {
    const gains = (attempt: Attempt): boolean => casa.isWorthMoving(waitsMs.get(attempt) ?? 0, startMs, stagingMs)
    const gaining = waiting.filter((attempt) => waitsMs.has(attempt) && gains(attempt))
    for (const attempt of startMs === 0 ? gaining.slice(0, count) : gaining.slice(-count)) {
      waitsMs.delete(attempt)
      release(host, attempt, `${site.name} can start it sooner`, { site: site.id, round, startMs })
    }
  }
}
