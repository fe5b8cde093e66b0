/** What a silent host leaves unknown: how its tasks stand, and whether the cancelled ones have stopped. */
import type { JobId } from '../../../protocols/ids.ts'
import type { Home } from '../state/home.ts'
import type { Link, LiveAttempt } from '../state/host-link.ts'

export interface Doubt {
  site: string
  silentSinceMs?: number
  /** How many tasks were queued or running there when it fell silent. */
  tasks: number
  /** How many cancelled tasks it has yet to confirm the end of. */
  cancels: number
  /** It has been silent for so long that the home has closed their attempts. */
  isGivenUp: boolean
}

export function noteSilence(home: Home, { record, placements }: Link, sinceMs: number): void {
  if (placements.size === 0 || record.silentSinceMs !== undefined || home.isOwn(record.host)) return
  record.silentSinceMs = sinceMs
  home.context.effects.write({ kind: 'link', record })
}

/** A host that is back reports all that it holds, and is told to end what the home has closed. */
export function endSilence(home: Home, { record }: Link): void {
  if (record.silentSinceMs === undefined) return
  record.silentSinceMs = record.unconfirmed = undefined
  home.context.effects.write({ kind: 'link', record })
}

/** For a cancelled attempt that is closed without its host's word. */
export function noteUnconfirmed(home: Home, { job, task, link: { record } }: LiveAttempt): void {
  if (task.state !== 'cancelled') return
  const { id } = job.submitted.record
  record.unconfirmed ??= []
  const entry = record.unconfirmed.find((other) => other.job === id)
  if (entry) entry.tasks++
  else record.unconfirmed.push({ job: id, tasks: 1 })
  home.context.effects.write({ kind: 'link', record })
}

export function doubtsAbout(home: Home, id: JobId): Doubt[] {
  const job = home.submitted(id)
  const doubts: Doubt[] = []
  for (const { record, byJob } of home.links.values()) {
    const { host, silentSinceMs, unconfirmed } = record
    if (silentSinceMs === undefined && !job?.progress.cancelled) continue
    const closed = unconfirmed?.find((entry) => entry.job === id)?.tasks ?? 0
    const attempts = [...((job && byJob.get(job)) ?? [])]
    const tasks = attempts.filter(({ attempt }) => attempt.standing === 'current').length
    const cancels = closed + attempts.filter(({ task }) => task.state === 'cancelled').length
    if (tasks + cancels > 0) doubts.push({ site: host.name, silentSinceMs, tasks, cancels, isGivenUp: closed > 0 })
  }
  return doubts
}
