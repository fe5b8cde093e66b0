/**
 * A broken host fails tasks at once, so it always looks idle, and would be given a whole job to fail.
 * A host is set aside for a job when its run of setbacks is too long to be chance, given how the job does elsewhere.
 */
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import { permits } from '../../context/neighbours.ts'
import { RULES } from '../../model/rules.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { heldIn, type Share } from '../state/share.ts'

const SUSPECT_AFTER = 3
/** The odds below which a run of setbacks is taken to be the host's doing. */
const CHANCE = 0.01
const LEAST_FAILURE_RATE = 0.1

export function noteSetback(home: Home, share: Share): void {
  share.setbacks++
  share.setbackMs = home.context.nowMs
  share.needsTopUp = false
}

/** How many more tasks the host may have: up to the limit, none, or a single one on probation. */
export function allowance(home: Home, job: Job, share: Share | undefined): number {
  if (share?.noRoom && home.context.nowMs < share.noRoom.untilMs) return 0
  const held = heldIn(share)
  if (share && isStoppedAt(home, share)) return 0
  if (!share || !isToBlame(job, share)) return Math.max(0, PEER_LIMITS.attemptsHeld - held)
  const onProbation = home.context.nowMs - share.setbackMs >= RULES.probationMs
  return onProbation && held === 0 ? 1 : 0
}

/** The host goes on offering, as a request does not name its job. It is tried again now and then, in case it has relented. */
export function isStoppedAt(home: Home, { stoppedMs = -Infinity }: Share): boolean {
  return home.context.nowMs - stoppedMs < RULES.probationMs
}

function isToBlame(job: Job, share: Share): boolean {
  if (share.setbacks < SUSPECT_AFTER) return false
  // With no sound host to compare it with, the job itself is as likely at fault.
  const sound = soundShares(job)
  if (sound.length === 0) return false
  const failed = sound.reduce((sum, { tally }) => sum + tally.failed, 0)
  const succeeded = sound.reduce((sum, { tally }) => sum + tally.succeeded, 0)
  const failureRate = Math.max(LEAST_FAILURE_RATE, failed / (failed + succeeded + 1))
  return failureRate ** share.setbacks * (1 + share.tally.succeeded) < CHANCE
}

function soundShares({ shares }: Job): Share[] {
  return [...shares.values()].filter(
    ({ setbacks, tally }) => setbacks < SUSPECT_AFTER && tally.succeeded + tally.running + tally.queued > 0,
  )
}

/** Takes the queued tasks back from each host that is newly to blame, and lets a host that is cleared back in. */
export function reviewHosts(home: Home, job: Job): void {
  for (const share of job.shares.values()) {
    const setAside = isToBlame(job, share)
    if (setAside === share.setAside) continue
    share.setAside = setAside
    share.tally.setAside = setAside || undefined
    if (setAside) {
      const finishedElsewhere = soundShares(job).reduce((sum, { tally }) => sum + tally.succeeded, 0)
      home.note(job, { type: 'set-aside', site: share.host.name, finishedElsewhere })
      recall(home, job, share)
    } else home.wake(job)
  }
}

/**
 * Counts it against a host that has started none of the job's tasks for `lostAfter`, while another has run out of them.
 * A host on probation gets longer each time, as its inputs may simply take that long to arrive.
 */
export function reviewStalled(home: Home, job: Job, share: Share): void {
  const { self, settings } = home.context
  const isIdle = ({ host, tally, setbacks }: Share): boolean =>
    tally.succeeded > 0 && tally.queued === 0 && setbacks === 0 && permits(job.sites(self), host.name)
  if (![...job.shares.values()].some(isIdle)) return
  const patienceMs = settings.lostAfterMs * Math.max(1, 1 + share.setbacks - SUSPECT_AFTER)
  if (recallIfStalled(home, job, share, patienceMs)) noteSetback(home, share)
}

export function recallIfStalled(home: Home, job: Job, share: Share, patienceMs: number): boolean {
  const { nowMs } = home.context
  if (share.tally.queued === 0 || share.tally.running > 0 || nowMs - share.activeMs < patienceMs) return false
  share.activeMs = nowMs
  recall(home, job, share)
  home.changed.add(job)
  return true
}

export function recall(home: Home, job: Job, share: Share, keepQueued = 0): void {
  if (share.tally.queued === 0) return
  home.context.effects.send(share.host.id, { type: 'objective', job: job.record.id, keepQueued })
}
