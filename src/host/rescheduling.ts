/**
 * CASA's dynamic phase. Each period the host informs a few neighbours of its longest waiters. Those that would start
 * much sooner elsewhere are released to their home, with a referral: a host never passes work on by itself.
 */
import { LIMITS } from '../../protocols/limits.ts'
import type { Referral } from '../../protocols/peer.ts'
import { isWorthMoving, LEAST_GAIN_MS } from '../casa/reschedule.ts'
import type { Answers } from '../casa/rounds.ts'
import { append } from '../effects.ts'
import { RULES } from '../settings.ts'
import { release } from './attempts.ts'
import { forecastOf } from './outlook.ts'
import { type Attempt, type Host, isReady, type Placement } from './state.ts'

export function rescheduleLater(host: Host): void {
  if (host.rescheduling || host.queue.size === 0) return
  host.rescheduling = host.context.after(host.context.settings.rescheduleMs, () => {
    host.rescheduling = undefined
    for (const group of longestWaiters(host)) inform(host, group)
  })
}

/** Groups of attempts that one question can cover, those that came first in front. */
function longestWaiters(host: Host): Attempt[][] {
  const groups = new Map<string, Attempt[]>()
  let placement: Placement | undefined
  let key: string | undefined
  for (const attempt of host.queue) {
    if (attempt.placement !== placement) {
      placement = attempt.placement
      key = takeTurn(host, placement) ? likeness(placement) : undefined
    }
    if (key === undefined || attempt.record.task.pinned || !isReady(attempt)) continue
    if (groups.has(key) || groups.size < RULES.informsPerPeriod) append(groups, key, attempt)
  }
  return [...groups.values()]
}

function takeTurn(host: Host, placement: Placement): boolean {
  if (placement.restPeriods-- > 0 || placement.record.sites.only?.length === 1) return false
  // Released to a home that cannot be reached, a task would wait nowhere.
  return host.isOwn(placement.guest) || host.context.neighbours.get(placement.record.home) !== undefined
}

function likeness({ record: { home, shape, sites } }: Placement): string {
  return JSON.stringify([home, { ...shape, expectedMs: undefined }, sites])
}

function inform(host: Host, group: Attempt[]): void {
  const { neighbours, random } = host.context
  const last = group.at(-1) as Attempt
  const { shape, sites } = last.placement.record
  for (const placement of new Set(group.map((attempt) => attempt.placement))) {
    placement.restPeriods = Math.min(placement.informs++ >> 1, RULES.longestInformPeriods - 1)
  }
  const asked = random.sample(neighbours.permittedBy(sites), RULES.sitesPerRound).map((site) => site.id)
  if (asked.length === 0) return
  forecastOf(host)
  const waitMs = waitOf(host, last)
  if (!isWorthMoving(shape, waitMs, 0)) return
  const count = Math.min(group.length, LIMITS.attemptsPerMessage)
  const home = last.placement.guest.record.home.name
  host.rounds.ask(asked, { type: 'inform', shape, count, waitMs, home }, (answers) => withdraw(host, group, answers))
}

/** A forecast of "any moment now" is often wrong, so an attempt that has waited a while takes any slot that is free. */
function waitOf(host: Host, attempt: Attempt): number {
  const { nowMs } = host.context
  const leastMs = Math.min(nowMs - attempt.placement.record.acceptedMs, 2 * LEAST_GAIN_MS)
  return Math.min(Math.max(attempt.expectedStartMs - nowMs, leastMs), Number.MAX_SAFE_INTEGER)
}

/** Pairs the soonest offers with the last in line, so that no move changes the wait of those that stay. */
function withdraw(host: Host, group: Attempt[], { round, bids }: Answers): void {
  if (bids.length === 0) return
  const referrals = bids
    .flatMap(({ site, offer }) => offer.waves.map((wave) => ({ site, ...wave })))
    .sort((a, b) => a.startMs - b.startMs)
  forecastOf(host)
  const waiting = group.filter((attempt) => host.queue.has(attempt))
  for (const { site, count, startMs } of referrals) {
    const referral: Referral = { site: site.id, round, startMs }
    for (let moved = 0; moved < count; moved++) {
      const attempt = waiting.pop()
      if (!attempt || !isWorthMoving(attempt.placement.shape, waitOf(host, attempt), startMs)) return
      release(host, attempt, `${site.name} can start it sooner`, referral)
    }
  }
}
