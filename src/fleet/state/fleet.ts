/** What a fleet holds in memory. */

import type { Catalog, InstanceType } from '../../../protocols/cloud.ts'
import type { WorkerId } from '../../../protocols/ids.ts'
import type { Machine } from '../../../protocols/worker.ts'
import type { Context } from '../../context/context.ts'
import type { Rounds } from '../../context/rounds.ts'
import type { HomeAccess } from '../../home/fleet-access.ts'
import { type JobView, stepOf } from '../../home/state/job.ts'
import { OWN_MACHINES } from '../../home/state/run-times.ts'
import type { AttemptView, HostAccess } from '../../host/fleet-access.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import { append } from '../../model/collections/multimap.ts'
import { digest } from '../../model/digest.ts'
import type { AccountRecord, FleetRecord, InstanceRecord } from '../../model/records/fleet.ts'
import type { Situation } from '../../policy/burst/situation.ts'

export interface Instance {
  record: InstanceRecord
  /** A call to launch it may have had an effect that this node has not heard of. */
  inDoubt: boolean
  /** It was read from disk, so the node may have been away when it tried to join. */
  predatesBoot?: boolean
  /** When its launch was answered, until a listing tells its age. A launch may wait long for its turn. */
  answeredMs?: number
  hasWorked?: boolean
  /** When a listing last left it out, and for how long they have. */
  missing?: { atMs: number; forMs: number }
  idleSinceMs?: number
  /** Since when its lease is known to be over. */
  expiredMs?: number
  /** It died at launch, and the fleet has taken in why. */
  hasFailed?: boolean
  /** It has had notice of an interruption. */
  leaving?: boolean
}

/** What is planned for as one: a job with a deadline or a budget, or those stages of such a workflow that share a queue. */
export interface PlanGroup {
  /** The lead: the member with the most work left. The plan counts work in its tasks. Between stages, the last lead. */
  job: JobView
  members: Set<JobView>
  hasSlowInstances?: boolean
  surveyed?: { atMs: number; situation: Situation }
  /** When queued tasks were last called back for its instances. */
  recalledMs?: number
  /** The sites whose delay its history has told of, and the instances whose release. */
  told: Set<string>
  /** The instances that its latest plan counts on. */
  needs: Set<WorkerId>
  review?: Timer
  /** How many of its purchases in a row ran nothing, and when the last was given up. */
  unusedPurchases?: { purchases: number; atMs: number }
  /** The kind of warning that its history has last. */
  warned?: string
}

/** The most CPUs that the site can have under one quota, and the refusal that showed it. */
export interface Quota {
  cpus: number
  message: string
  untilMs: number
}

export function classOf({ instances }: Fleet, worker: WorkerId): string {
  return instances.get(worker)?.record.request.type ?? OWN_MACHINES
}

export function typeNamed({ catalog }: Fleet, name: string | undefined): InstanceType | undefined {
  return catalog?.types.find((type) => type.name === name)
}

/** A plan for this job alone, which the fleet does not hold yet. */
export function groupFor(job: JobView): PlanGroup {
  return { job, members: new Set([job]), needs: new Set(), told: new Set() }
}

export function keyOfGroup(job: JobView): object {
  return job.kind === 'stage' ? job.queue : job
}

export function groupOf({ groups }: Fleet, job: JobView): PlanGroup | undefined {
  return groups.get(keyOfGroup(job))
}

/** The plans that may count on an instance, as it was launched for their job or workflow. */
export function launchersOf({ groups }: Fleet, { record }: Instance): PlanGroup[] {
  return [...groups.values()].filter(({ job }) => job.submitted.record.id === record.job)
}

/** How many times as long as one of the lead's the member's task should take. */
export function weightOf({ job }: PlanGroup, member: JobView, task?: number): number {
  const ratio =
    stepOf(member) !== stepOf(job) && member.meanRunMs && job.meanRunMs ? member.meanRunMs / job.meanRunMs : 1
  return ratio * (task === undefined ? 1 : member.sizeOf(task))
}

export class Fleet {
  readonly context: Context
  readonly rounds: Rounds
  readonly home: HomeAccess
  readonly host: HostAccess
  /** Those that have not ended. */
  readonly instances = new Map<WorkerId, Instance>()
  /** When each of those that a lagging listing could still show alive was seen to end. */
  readonly endedMs = new Map<WorkerId, number>()
  readonly accounts = new Map<string, AccountRecord>()
  readonly groups = new Map<object, PlanGroup>()
  /** Until when a type is not to be tried in a zone and market. */
  readonly blocked = new Map<string, number>()
  readonly quotas = new Map<string, Quota>()
  record: FleetRecord = { neverJoined: 0 }
  catalog: Catalog | undefined
  /** By architecture, what the last instance said of its system. None is rented for software that it could not run. */
  readonly systems = new Map<string, Pick<Machine, 'libc' | 'cannotMount'>>()
  /** Nothing is launched before a listing has shown whether this site's records are complete. */
  hasListed = false
  /** The provider's latest objection to launching anything. */
  objection: { message: string; untilMs: number } | undefined
  /** Set from when a listing is planned until it is answered. */
  listing: Timer | undefined
  /** Set for when the next lease is due to end. */
  leaseCheck: Timer | undefined
  /** Something changed that may call for a renewal or a termination. */
  needsMaintenance = false

  constructor(context: Context, rounds: Rounds, home: HomeAccess, host: HostAccess) {
    this.context = context
    this.rounds = rounds
    this.home = home
    this.host = host
  }

  get bootMs(): number {
    return this.record.bootMs ?? this.context.settings.cloud?.bootMs ?? 0
  }

  add(record: InstanceRecord): Instance {
    const instance = { record, inDoubt: false }
    this.instances.set(record.request.key, instance)
    this.store(instance)
    return instance
  }

  store(instance: Instance): void {
    this.context.effects.write({ kind: 'instance', record: instance.record })
    this.needsMaintenance = true
  }

  change(change: Partial<FleetRecord>): void {
    this.context.effects.write({ kind: 'fleet', record: Object.assign(this.record, change) })
  }
}

/** Whether the site still wants it, and so lets its worker join. */
export function isWanted({ record }: Instance): boolean {
  return !record.terminating && record.phase !== 'doubtful'
}

/** Whether it is, or will be, there to take tasks. */
export function isUsable(instance: Instance): boolean {
  return isWanted(instance) && !instance.leaving
}

/** Whether it is being kept ready for the site's minimum. */
export function isUnclaimed(instance: Instance): boolean {
  return isUsable(instance) && !instance.record.job
}

export function workByWorker({ host }: Fleet): Map<WorkerId, AttemptView[]> {
  const work = new Map<WorkerId, AttemptView[]>()
  for (const attempt of host.view.attempts.values()) {
    const { state } = attempt.record
    if ('worker' in state) append(work, state.worker, attempt)
  }
  return work
}

/** The tasks that could start if they had a slot. */
export function readyCount({ progress, unready, submitted }: JobView): number {
  return progress.held || submitted.progress.held ? 0 : progress.counts.pending + progress.counts.queued - unready
}

/** The tenancy that only this instance has. */
export const tenancyOfInstance = (key: WorkerId): number => digest(key)

export function leaseEndMs({ record }: Instance): number {
  return record.launchedMs + 1000 * record.leaseSeconds
}
