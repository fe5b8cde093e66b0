/** What a home holds in memory. */

import type { JobId, Member, SiteId } from '../../../protocols/ids.ts'
import type { AttemptKey } from '../../../protocols/peer.ts'
import type { Context } from '../../context/context.ts'
import type { Rounds } from '../../context/rounds.ts'
import type { Transfers } from '../../context/transfers.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import { nameOf } from '../../model/jobs/stages.ts'
import { type JobEvent, slotOf } from '../../model/records/history.ts'
import type { EndedTask, LinkRecord } from '../../model/records/home.ts'
import { ArrivalBatching } from './arrival-batching.ts'
import { BlockedJobs } from './blocked-jobs.ts'
import type { Link } from './host-link.ts'
import type { Job, PlainJob, Submitted, WorkflowQueue } from './job.ts'
import { PendingDeletions } from './pending-deletions.ts'
import { RunTimes } from './run-times.ts'
import type { Workflow } from './workflow.ts'

export class Home {
  readonly context: Context
  readonly rounds: Rounds
  readonly transfers: Transfers
  readonly runTimes: RunTimes
  readonly blockedJobs: BlockedJobs
  readonly deletions: PendingDeletions
  readonly arrivals = new ArrivalBatching()
  readonly jobs = new Map<JobId, Job>()
  readonly links = new Map<SiteId, Link>()
  /** Their open stages are among the jobs. */
  readonly workflows = new Map<JobId, Workflow>()
  /** Those that changed in this turn. */
  readonly changed = new Set<Job>()
  readonly changedWorkflows = new Set<Workflow>()
  /** Jobs that come after others, by the job whose start or whose end they await. */
  readonly awaitingStart = new Map<JobId, Set<Submitted>>()
  readonly awaitingEnd = new Map<JobId, Set<Submitted>>()
  /** Arrays that come after others task by task, by the job that they follow. */
  readonly followers = new Map<JobId, Set<PlainJob>>()
  /** Stages that have opened in this turn, and jobs whose wait is over. The fleet has yet to hear of them. */
  readonly released: Job[] = []
  /** By ticket, what to do with the tasks that are being read from disk. */
  readonly reads = new Map<number, (ended: EndedTask[][]) => void>()
  lastRead = 0
  /** Jobs in line for a round of requests. */
  readonly seeking = new Set<Job | WorkflowQueue>()
  /** Jobs that have asked since the last site or worker appeared, have tasks left, and are not blocked. */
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
  /** The jobs whose history already tells of the restore. */
  readonly restoredJobs = new WeakSet<Job | Workflow>()

  constructor(context: Context, rounds: Rounds, transfers: Transfers) {
    this.context = context
    this.rounds = rounds
    this.transfers = transfers
    this.runTimes = new RunTimes(context)
    this.deletions = new PendingDeletions(context)
    this.blockedJobs = new BlockedJobs(context)
  }

  linkTo(host: Member): Link {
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
  note(job: Job | Workflow, happening: JobEvent): void {
    const { progress } = job.kind === 'stage' ? job.submitted : job
    const position = progress.historyLength++
    const stage = job.kind === 'stage' ? nameOf(job.stage) : undefined
    const record = { job: progress.id, position, slot: slotOf(position), atMs: this.context.nowMs, stage, happening }
    this.context.effects.write({ kind: 'history', record })
    if (job.kind === 'workflow') this.changedWorkflows.add(job)
    else this.changed.add(job)
  }

  /** A job as its user knows it, if it is in memory. */
  submitted(id: JobId): Submitted | undefined {
    const job = this.jobs.get(id)
    return job?.kind === 'plain' ? job : this.workflows.get(id)
  }

  /** The job itself, or a workflow's stages that are in memory. */
  jobsOf(id: JobId): Job[] {
    const job = this.submitted(id)
    return job?.kind === 'plain' ? [job] : [...(job?.open.values() ?? [])]
  }

  /** Has the job ask for offers afresh, as soon as it can. */
  wake(job: Job): void {
    job.search.restart = true
    this.seeking.add(job)
  }
}
