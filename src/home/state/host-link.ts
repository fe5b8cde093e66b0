/** One host as this home sees it, with the attempts that it holds. The site's own host is one too. */

import type { AttemptKey } from '../../../protocols/peer.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import type { LinkRecord, OpenAttempt, TaskRecord } from '../../model/records/home.ts'
import type { Job, Submitted } from './job.ts'

export interface Link {
  record: LinkRecord
  /** Open attempts, by placement, lowest first, and by task. */
  placements: Map<number, Map<number, LiveAttempt>>
  /** The same attempts, by what their user submitted. */
  byJob: Map<Submitted, Set<LiveAttempt>>
  /** The host has said how far its placement numbers go, since this node booted. */
  confirmed: boolean
  forgotten?: Forgotten
  missedChecks: number
  nextCheck?: Timer
}

/** An open attempt, with what it belongs to. */
export interface LiveAttempt {
  job: Job
  task: TaskRecord
  attempt: OpenAttempt
  link: Link
  /** The ticket of the transfer, while its outputs are on their way home. */
  collecting?: number
  /** The same for a checkpoint, while it runs. */
  fetchingCheckpoint?: number
}

/** Placements that this site made before it was restored. */
export interface Forgotten {
  above: number
  upTo: number
  /** The attempts that it has taken back on, and how many untouched tasks lay before theirs. */
  adopted: Set<string>
  skipped: number
}

export function* attemptsAt(link: Link): Generator<LiveAttempt> {
  for (const attempts of link.placements.values()) yield* attempts.values()
}

export function keyOf({ task, attempt }: LiveAttempt): AttemptKey {
  return { job: task.job, placement: attempt.placement, task: task.task }
}
