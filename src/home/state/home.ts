/** What a home holds in memory. */

import type { JobId, Member, SiteId } from '../../../protocols/ids.ts'
import type { AttemptKey } from '../../../protocols/peer.ts'
import type { Context } from '../../context/context.ts'
import type { Rounds } from '../../context/rounds.ts'
import type { Transfers } from '../../context/transfers.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import { nameOf } from '../../model/jobs/stages.ts'
import { type Happening, slotOf } from '../../model/records/history.ts'
import type { EndedTask, LinkRecord, OpenAttempt, TaskRecord } from '../../model/records/home.ts'
import { Arrivals } from './arrival-batching.ts'
import { Standstills } from './blocked-jobs.ts'
import { Job } from './job.ts'
import { Deletions } from './pending-deletions.ts'
import { Experience } from './run-times.ts'
import type { Line } from './stage-queue.ts'
import type { Workflow } from './workflow.ts'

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
  /** The same attempts, by what their user submitted. */
  byJob: Map<Job | Workflow, Set<Flight>>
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
  readonly standstills: Standstills
  readonly deletions: Deletions
  readonly arrivals = new Arrivals()
  readonly jobs = new Map<JobId, Job>()
  readonly links = new Map<SiteId, Link>()
  /** Their open stages are among the jobs. */
  readonly workflows = new Map<JobId, Workflow>()
  /** Those that changed in this turn. */
  readonly changed = new Set<Job>()
  readonly changedWorkflows = new Set<Workflow>()
  /** Jobs that come after others, by the job whose start or whose end they await. */
  readonly awaitingStart = new Map<JobId, Set<Job | Workflow>>()
  readonly awaitingEnd = new Map<JobId, Set<Job | Workflow>>()
  /** Stages that have opened in this turn, and jobs whose wait is over. The fleet has yet to hear of them. */
  readonly released: Job[] = []
  /** By ticket, what to do with the tasks that are being read from disk. */
  readonly reads = new Map<number, (ended: EndedTask[][]) => void>()
  lastRead = 0
  /** Jobs in line for a round of requests. */
  readonly seeking = new Set<Job | Line>()
  /** Jobs that have asked since the last site or worker appeared, have tasks left, and are in no standstill. */
  readonly searching = new Set<Job>()
  /** By user, the jobs that wait for room under that user's cap on CPUs. */
  readonly atUserCap = new Map<string, Set<Job>>()
  openRounds = 0
  /** What each host is to be told at the end of this turn. */
  readonly settled = new Map<SiteId, AttemptKey[]>()
  readonly cancelled = new Map<SiteId, AttemptKey[]>()
  /** Set after a boot, while peers may yet show that the records are a backup's. */
  bootGrace: Timer | undefined
  knowsItWasRestored = false
  /** The jobs whose history says so already. */
  readonly restoredJobs = new WeakSet<Job | Workflow>()

  constructor(context: Context, rounds: Rounds, transfers: Transfers) {
    this.context = context
    this.rounds = rounds
    this.transfers = transfers
    this.experience = new Experience(context)
    this.deletions = new Deletions(context)
    this.standstills = new Standstills(context)
  }

  link(host: Member): Link {
    return this.links.get(host.id) ?? this.addLink({ host, issued: 0, acknowledged: 0 })
  }

  addLink(record: LinkRecord): Link {
    const confirmed = this.isOwn(record.host)
    const link = { record, placements: new Map(), byJob: new Map(), confirmed, missedChecks: 0 }
    this.links.set(record.host.id, link)
    return link
  }

  isOwn(host: Member): boolean {
    return host.id === this.context.self.id
  }

  /** Adds to the job's history. A stage has none but its workflow's. */
  note(job: Job | Workflow, happening: Happening): void {
    const { progress } = (job instanceof Job && job.workflow) || job
    const position = progress.historyLength++
    const stage = job instanceof Job && job.stage ? nameOf(job.stage) : undefined
    const record = { job: progress.id, position, slot: slotOf(position), atMs: this.context.nowMs, stage, happening }
    this.context.effects.write({ kind: 'history', record })
    this.markChanged(job)
  }

  markChanged(job: Job | Workflow): void {
    if (job instanceof Job) this.changed.add(job)
    else this.changedWorkflows.add(job)
  }

  /** A job as its user knows it, if it is in memory. */
  submitted(id: JobId): Job | Workflow | undefined {
    return this.jobs.get(id) ?? this.workflows.get(id)
  }

  /** The job itself, or a workflow's stages that are in memory. */
  jobsOf(id: JobId): Job[] {
    const job = this.submitted(id)
    return job instanceof Job ? [job] : [...(job?.open.values() ?? [])]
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
