/** What a home holds in memory. */
import type { JobId, Member, SiteId } from '../../protocols/ids.ts'
import type { AttemptKey } from '../../protocols/peer.ts'
import type { Timer } from '../agenda.ts'
import type { Rounds } from '../casa/rounds.ts'
import type { Context } from '../context.ts'
import type { Transfers } from '../transfers.ts'
import { Experience } from './experience.ts'
import { type Happening, slotOf } from './history.ts'
import type { Job } from './job.ts'
import type { LinkRecord, OpenAttempt, TaskRecord } from './records.ts'

/** An open attempt, with what it belongs to. */
export interface Flight {
  job: Job
  task: TaskRecord
  attempt: OpenAttempt
  link: Link
  /** The ticket of the transfer, while its outputs are on their way home. */
  collecting?: number
}

/** Placements that this site made before it was restored. */
export interface Forgotten {
  above: number
  upTo: number
  /** The attempts that it has taken back on, and how many untouched tasks lay before theirs. */
  adopted: Set<string>
  skipped: number
}

/** One host, as this home sees it. The site's own host is one too. */
export interface Link {
  record: LinkRecord
  /** Open attempts, by placement, lowest first, and by task. */
  placements: Map<number, Map<number, Flight>>
  /** The host has said how far its placement numbers go, since this node booted. */
  confirmed: boolean
  forgotten?: Forgotten
  missedChecks: number
  nextCheck?: Timer
}

export class Home {
  readonly context: Context
  readonly rounds: Rounds
  readonly transfers: Transfers
  readonly experience: Experience
  readonly jobs = new Map<JobId, Job>()
  readonly links = new Map<SiteId, Link>()
  /** Jobs that changed in this turn. */
  readonly changed = new Set<Job>()
  /** Jobs in line for a round of requests. */
  readonly seeking = new Set<Job>()
  openRounds = 0
  /** What each host is to be told at the end of this turn. */
  readonly settled = new Map<SiteId, AttemptKey[]>()
  readonly cancelled = new Map<SiteId, AttemptKey[]>()
  /** Set after a boot, while peers may yet show that the records are a backup's. */
  bootGrace: Timer | undefined
  knowsItWasRestored = false
  /** Those that have been told so. */
  readonly restoredJobs = new WeakSet<Job>()

  constructor(context: Context, rounds: Rounds, transfers: Transfers) {
    this.context = context
    this.rounds = rounds
    this.transfers = transfers
    this.experience = new Experience(context)
  }

  link(host: Member): Link {
    return this.links.get(host.id) ?? this.addLink({ host, issued: 0, acknowledged: 0 })
  }

  addLink(record: LinkRecord): Link {
    const link = { record, placements: new Map(), confirmed: this.isOwn(record.host), missedChecks: 0 }
    this.links.set(record.host.id, link)
    return link
  }

  isOwn(host: Member): boolean {
    return host.id === this.context.self.id
  }

  /** Adds to the job's history. */
  note(job: Job, happening: Happening): void {
    const position = job.progress.historyLength++
    const record = { job: job.record.id, position, slot: slotOf(position), atMs: this.context.nowMs, happening }
    this.context.effects.write({ kind: 'history', record })
    this.changed.add(job)
  }

  /** Has the job ask for offers afresh, as soon as it can. */
  wake(job: Job): void {
    job.search.restart = true
    this.seeking.add(job)
  }
}

export function* flightsAt(link: Link): Generator<Flight> {
  for (const flights of link.placements.values()) yield* flights.values()
}

export function keyOf({ task, attempt }: Flight): AttemptKey {
  return { job: task.job, placement: attempt.placement, task: task.task }
}
