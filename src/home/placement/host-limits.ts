/**
 * A site may lack the room for a task, or hold it to a limit that its user did not set. Neither is the task's doing.
 * Room may come back, so the task waits or goes elsewhere. A site's limit stays, so the task does not go there again.
 */
import type { Outcome } from '../../../protocols/outcome.ts'
import { RULES } from '../../model/rules.ts'
import type { Home } from '../state/home.ts'
import type { LiveAttempt } from '../state/host-link.ts'
import type { Share } from '../state/share.ts'
import { refresh } from '../state/task-states.ts'
import { passOver } from './cannot-start.ts'
import { recall } from './failing-hosts.ts'

const PAUSE = { firstMs: 5_000, longestMs: 60_000 }

/** For a current attempt, once it is closed. */
export function waitForRoom(home: Home, live: LiveAttempt, { reason = '', ranMs }: Outcome): void {
  const { job, task, attempt } = live
  const site = attempt.host.name
  const isNews = pause(home, live, job.share(attempt.host, home.context.nowMs))
  if (isNews || ranMs !== undefined) {
    home.note(job, { type: 'fault', site, index: job.list.indexOf(task.task), reason, again: true })
  }
  if (ranMs !== undefined) task.ranOutAt = [...(task.ranOutAt ?? []), site]
  // It may be the task itself that fills the disk.
  const timesRunOut = task.ranOutAt?.filter((name) => name === site).length ?? 0
  if (timesRunOut >= RULES.faultsPerTask) return passOver(home, live, reason)
  task.reason = `waiting for room, as at ${site}: ${reason}`
  task.avoid = task.cannotStart ? undefined : attempt.host.id
  refresh(home, job, task)
  home.wake(job)
}

/** The host gets none of the job's tasks for a while. Returns whether it had been thought to have room. */
function pause(home: Home, { job }: LiveAttempt, share: Share): boolean {
  const { nowMs } = home.context
  const before = share.noRoom
  if (before && nowMs < before.untilMs) return false
  const pauseMs = before ? Math.min(2 * before.pauseMs, PAUSE.longestMs) : PAUSE.firstMs
  share.noRoom = { pauseMs, untilMs: nowMs + pauseMs }
  share.needsTopUp = false
  recall(home, job, share)
  home.context.after(pauseMs, () => job.unfinished > 0 && home.wake(job))
  return !before
}

/** Hosts of every release begin the reason with the limit's name. Instances are all alike, and cost money. */
export function metSitesLimit({ job, task, attempt }: LiveAttempt, { result, reason = '' }: Outcome): boolean {
  const { memoryMiB, diskMiB, timeSeconds } = job.record.spec.resources
  const asked = { memory: memoryMiB, disk: diskMiB, time: timeSeconds, process: undefined }
  const isImposed = Object.entries(asked).some(([limit, amount]) => !amount && reason.startsWith(`${limit} limit`))
  const hasTriedFew = (task.cannotStart?.length ?? 0) < RULES.faultsPerTask - 1
  return result === 'failed' && isImposed && hasTriedFew && !attempt.isRented
}

/** A site's limit on memory or disk is only what a task gets that asks for none. */
export function withAdvice({ reason = '' }: Outcome): string {
  const [, limit] = /^(mem|disk)\w* limit/.exec(reason) ?? []
  return limit && !reason.includes('--')
    ? `${reason}, which is the site's default: ask for more with --${limit}`
    : reason
}
