/** A host's side of staying in step with homes. Every message here may be lost, repeated or late. */
import type { Member } from '../../../protocols/ids.ts'
import type { AttemptKey, Cancel, Check, Objective, Settle } from '../../../protocols/peer.ts'
import { checkPeriodMs } from '../../context/settings.ts'
import { RULES } from '../../model/rules.ts'
import { type Attempt, attemptsOf, type Guest } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import { cancel, drop, release } from './attempt-states.ts'
import { markSeen, markSeenBelow } from './placement-numbers.ts'
import { ensureReport, report, sendReport } from './reports.ts'

export function findAttempt(guest: Guest | undefined, key: AttemptKey): Attempt | undefined {
  const placement = guest?.placements.get(key.placement)
  return placement?.record.job === key.job ? placement.attempts.get(key.task) : undefined
}

/** Says how an attempt stands. To call one gone is a promise never to run it, so its number is used up first. */
export function reportOn(host: Host, guest: Guest, key: AttemptKey): void {
  const attempt = findAttempt(guest, key)
  if (attempt) {
    confirm(host, attempt)
    report(host, attempt)
  } else {
    markSeen(host, guest, key.placement)
    sendReport(host, guest, { ...key, phase: 'gone' })
  }
}

export function confirm(host: Host, attempt: Attempt): void {
  if (!attempt.unconfirmed) return
  attempt.unconfirmed = false
  host.mayStart = true
}

export function onCheck(host: Host, from: Member, check: Check): void {
  const guest = host.guestOf(from)
  markSeenBelow(host, guest, check.floor)
  for (const key of check.attempts) reportOn(host, guest, key)
  ensureReport(host, guest)
}

export function onCancel(host: Host, from: Member, { attempts }: Cancel): void {
  const guest = host.guestOf(from)
  for (const key of attempts) {
    const attempt = findAttempt(guest, key)
    if (attempt) cancel(host, attempt)
    else reportOn(host, guest, key)
  }
}

export function onSettle(host: Host, from: Member, { attempts }: Settle): void {
  for (const key of attempts) {
    const attempt = findAttempt(host.guests.get(from.id), key)
    if (attempt) drop(host, attempt)
  }
}

export function onObjective(host: Host, from: Member, { job, keepQueued }: Objective): void {
  const waiting = [...host.guestOf(from).placements.values()]
    .filter(({ record }) => record.job === job)
    .flatMap(({ attempts }) => [...attempts.values()].filter((attempt) => host.queue.has(attempt)))
  for (const attempt of waiting.slice(keepQueued)) release(host, attempt, 'its home asked for that')
}

/** Reports all that is held for a home, which settles what it no longer wants. */
export function remind(host: Host, guest: Guest): void {
  for (const attempt of attemptsOf(guest)) report(host, attempt)
  ensureReport(host, guest)
}

/** Keeps reminding the home for as long as anything of its is here. The site's own home shares its disk, and needs none. */
export function remindLater(host: Host, guest: Guest): void {
  if (guest.reminder || host.isOwn(guest)) return
  guest.reminder = host.context.after(checkPeriodMs(host.context.settings), () => {
    guest.reminder = undefined
    if (!host.context.neighbours.get(guest.record.home.id)) {
      releaseUnstaged(host, guest)
      dropUnclaimed(host, guest)
    }
    if (guest.placements.size === 0) return
    remind(host, guest)
    remindLater(host, guest)
  })
}

/** Attempts that wait for inputs count in every offer, and an absent home may never send those. */
function releaseUnstaged(host: Host, guest: Guest): void {
  const { nowMs, settings } = host.context
  for (const placement of guest.placements.values()) {
    if (placement.staging === undefined || nowMs - placement.record.acceptedMs < settings.lostAfterMs) continue
    host.transfers.cancel(placement.staging)
    placement.staging = undefined
    for (const attempt of placement.attempts.values()) release(host, attempt, 'its inputs could not be reached')
  }
}

function dropUnclaimed(host: Host, guest: Guest): void {
  const { nowMs } = host.context
  for (const attempt of attemptsOf(guest)) {
    const { state } = attempt.record
    if (state.phase === 'ended' && nowMs - state.sinceMs > RULES.keepResultsMs) drop(host, attempt)
  }
}
