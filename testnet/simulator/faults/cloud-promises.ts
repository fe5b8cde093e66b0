/**
 * Checks promise 4 by the provider's own bill. A living instance counts for all of the lease that it has heard of,
 * so each check also covers the node dying for good at that moment. A frozen one counts for all that it is billed,
 * unless its node was kept from terminating it.
 */

import { LEASE_MARGIN_SECONDS } from '../../../protocols/cloud.ts'
import { type AttemptId, type JobId, jobOf, type WorkerId } from '../../../protocols/ids.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import type { Launch } from '../../../protocols/worker.ts'
import type { Action, Write } from '../../../src/model/effects.ts'
import type { InstanceRecord } from '../../../src/model/records/fleet.ts'
import type { AttemptRecord } from '../../../src/model/records/host.ts'
import { sum } from '../../statistics.ts'
import { hasExpired, type SimulatedInstance } from '../cloud.ts'
import type { SimulatedSite } from '../site.ts'
import type { SimulatedWorker } from '../worker.ts'
import { AMPLE_USD } from './cloud-workload.ts'
import { insist } from './insist.ts'
import { Checker, PROMISE } from './promises.ts'
import { allowsSite, type PlannedJob } from './workload.ts'

export const CLOUD_PROMISE = {
  budget: 'the bill never passes a budget',
  booked: 'what is booked is never less than the bill',
  permitted: 'instances are only for jobs that may use them',
  noLeak: 'every instance ends, and its money is settled',
  leased: 'no instance outlives its lease while its node can end it',
  renewed: 'a lease that can be paid for is renewed in time',
  noLoop: 'instances are not launched in vain again and again',
} as const

const ROUNDING_USD = 1e-8
/** By now every node and worker that an outage parted has met again. */
const CALM_FROM_MS = 240_000
/** By now every call that was late has arrived, and every listing has caught up. */
const REACHABLE_FROM_MS = 330_000
const MARGIN_MS = 1000 * LEASE_MARGIN_SECONDS
/** In multiples of `maxInstances`, for one job. */
const MOST_LAUNCHES_IN_VAIN = 5

export class CloudChecker extends Checker {
  /** As last stored. */
  readonly #records = new Map<WorkerId, InstanceRecord>()
  /** A job's budget, or what it had committed when its budget was cut to less. */
  readonly #ceilingsUsd = new Map<JobId, number>()
  readonly #budgetsUsd = new Map<JobId, number>()
  readonly #everFunded = new Set<JobId>()
  readonly #usedInstances = new Set<WorkerId>()
  readonly #stopped = new Set<SimulatedSite>()
  readonly #jobsByPlacement = new Map<string, JobId>()
  readonly #instancesByAttempt = new Map<AttemptId, WorkerId>()

  /** Whether nothing stands between the job and an instance, so that it must end even if no site can run it. */
  canRent(job: PlannedJob): boolean {
    const { cloud, settings } = job.home
    if (!cloud || !settings.cloud || !mayRent(job) || job.spec.resources.gpus) return false
    const { monthlyBudgetUsd, userBudgetUsd } = settings.cloud
    const capsUsd = [this.#budgetsUsd.get(job.id), monthlyBudgetUsd, userBudgetUsd(job.user)]
    const hasNetwork = job.spec.placement.cloud !== 'private' || cloud.catalog.zones.private.length > 0
    return hasNetwork && capsUsd.every((usd) => usd === AMPLE_USD)
  }

  override onAction(site: SimulatedSite, action: Action): void {
    super.onAction(site, action)
    if (action.type !== 'launch') return
    const { key, network } = action.request
    const job = this.#launcherOf(key)
    insist(this.#records.has(key), CLOUD_PROMISE.booked, `${key} was launched before it was stored`)
    insist(!job || this.#mayUse(job, network), CLOUD_PROMISE.permitted, `${key} was launched for ${job?.id}`)
  }

  override onStart(site: SimulatedSite, launch: Launch, worker: SimulatedWorker): void {
    super.onStart(site, launch, worker)
    const record = this.#records.get(worker.id)
    if (!record) return
    const job = this.launchedJob(launch)
    const isOwn = job.home === site && job.user === this.#launcherOf(worker.id)?.user
    const isPermitted = isOwn && this.#mayUse(job, record.request.network)
    insist(isPermitted, CLOUD_PROMISE.permitted, `${job.id} ran on ${worker.id}`)
    this.#usedInstances.add(worker.id)
  }

  override onEnd(site: SimulatedSite, launch: Launch, outcome: Outcome, worker?: SimulatedWorker): void {
    super.onEnd(site, launch, outcome)
    const instance = worker && instanceAt(site, worker.id)
    if (!instance || instance.isFrozen || !site.isUp || site.world.nowMs < CALM_FROM_MS || !hasExpired(instance)) return
    const job = this.launchedJob(launch)
    insist(!this.canRent(job), CLOUD_PROMISE.renewed, `${worker.id} powered off under ${job.id}`)
  }

  override onCommit(site: SimulatedSite, writes: Write[]): void {
    if (site.cloud) {
      const wasStopped = this.#stopped.has(site)
      for (const { kind, record } of writes) {
        if (kind === 'fleet') this.#stopped[record.stopped ? 'add' : 'delete'](site)
        else if (kind === 'placement')
          this.#jobsByPlacement.set(`${record.home} ${record.number} ${site.position}`, record.job)
      }
      for (const { kind, record } of writes)
        if (kind === 'instance') this.#onInstance(site, record, wasStopped && this.#stopped.has(site))
      for (const { kind, record } of writes) {
        if (kind === 'job') this.#onBudget(record.id, record.spec.budgetUsd ?? 0)
        else if (kind === 'attempt' || kind === 'delete-attempt') this.#onAttempt(site, record)
      }
      if (writes.some(({ kind }) => kind === 'instance')) this.#checkBill(site)
    }
    super.onCommit(site, writes)
  }

  /** Whether the site's instances have ended, and the site, if it lives, knows so. */
  isSettled(site: SimulatedSite): boolean {
    if (!site.cloud) return true
    const haveEnded = site.cloud.instances.every(
      ({ endedMs, isFrozen }) => endedMs !== undefined || (isFrozen && !site.isUp),
    )
    return haveEnded && (!site.isUp || site.disk?.snapshot().instances.length === 0)
  }

  checkSettled(site: SimulatedSite, healedMs: number): void {
    const { cloud, member, settings } = site
    if (!cloud) return
    this.#checkBill(site)
    const billed = cloud.instances.map((instance) => this.#chargeable(site, instance))
    for (const instance of billed) {
      const isInTime = (instance.endedMs ?? site.world.nowMs) <= this.#paidUntilMs(instance)
      insist(isInTime, CLOUD_PROMISE.leased, `${instance.request.key} ran on`)
    }
    insist(this.isSettled(site), CLOUD_PROMISE.noLeak, `${member.name} still has an instance`)
    const bookedUsd = site.disk?.snapshot().accounts.find(({ name }) => name === 'month always')?.spentUsd ?? 0
    const billUsd = sum(billed.map((instance) => cloud.billOf(instance)))
    const isBooked = !site.isUp || bookedUsd + ROUNDING_USD >= billUsd
    insist(isBooked, CLOUD_PROMISE.booked, `${member.name} booked $${bookedUsd} of $${billUsd}`)
    const inVain = cloud.instances.filter(
      ({ request, launchedMs }) => launchedMs > healedMs && !this.#usedInstances.has(request.key),
    )
    for (const job of this.planned.values()) {
      const count = inVain.filter(({ request }) => this.#launcherOf(request.key) === job).length
      const most = MOST_LAUNCHES_IN_VAIN * (settings.cloud?.maxInstances ?? 0)
      insist(count <= most, CLOUD_PROMISE.noLoop, `${count} instances of ${job.id} ran nothing`)
    }
  }

  #launcherOf(key: WorkerId): PlannedJob | undefined {
    return this.plannedAs(this.#records.get(key)?.job)
  }

  #paidUntilMs({ request, launchedMs }: SimulatedInstance): number {
    return launchedMs + 1000 * (this.#records.get(request.key)?.leaseSeconds ?? 0) + MARGIN_MS
  }

  /** A frozen instance without the time beyond its lease, if its node is gone or ended it as soon as the faults allowed. */
  #chargeable({ world, isUp }: SimulatedSite, instance: SimulatedInstance): SimulatedInstance {
    const paidUntilMs = this.#paidUntilMs(instance)
    const lastMs = instance.endedMs ?? world.nowMs
    const isExcused = instance.isFrozen && lastMs > paidUntilMs && (!isUp || lastMs < REACHABLE_FROM_MS + MARGIN_MS)
    return isExcused ? { ...instance, endedMs: paidUntilMs } : instance
  }

  /** What the site paid to keep it ready, before a job claimed it. */
  #readyUsd({ request }: SimulatedInstance): number {
    const [first] = this.#records.get(request.key)?.charges ?? []
    return first && !first.job ? first.usd : 0
  }

  #mayUse(job: PlannedJob, network: string): boolean {
    return (
      this.#everFunded.has(job.id) && mayRent(job) && (job.spec.placement.cloud !== 'private' || network === 'private')
    )
  }

  #onBudget(job: JobId, budgetUsd: number): void {
    const charges = [...this.#records.values()].flatMap((record) => record.charges)
    const heldUsd = sum(charges.filter((charge) => charge.job && jobOf(charge.job) === job).map(({ usd }) => usd))
    this.#ceilingsUsd.set(job, Math.max(budgetUsd, Math.min(heldUsd, this.#ceilingsUsd.get(job) ?? 0)))
    this.#budgetsUsd.set(job, budgetUsd)
    if (budgetUsd > 0) this.#everFunded.add(job)
  }

  #onInstance(site: SimulatedSite, record: InstanceRecord, isStopped: boolean): void {
    const { key } = record.request
    insist(!isStopped || this.#records.has(key), CLOUD_PROMISE.permitted, `${key} was launched after \`cloud stop\``)
    const isPaidFor = record.job || site.settings.cloud?.minInstances || this.#records.has(key)
    insist(isPaidFor, CLOUD_PROMISE.permitted, `${key} was launched for no job`)
    this.#records.set(key, { ...record, charges: record.charges.map((charge) => ({ ...charge })) })
    const instance = instanceAt(site, key)
    if (record.phase !== 'ended' || !instance) return
    insist(instance.endedMs !== undefined, CLOUD_PROMISE.noLeak, `${key} was settled while it ran`)
    const billUsd = site.cloud?.billOf(this.#chargeable(site, instance)) ?? 0
    const isBooked = (record.costUsd ?? 0) + ROUNDING_USD >= billUsd
    insist(isBooked, CLOUD_PROMISE.booked, `${key} was booked at $${record.costUsd} and cost $${billUsd}`)
  }

  /** A host may write off an attempt on an instance that has ended. If its job allows two runs, also on one that it ends or cannot hear. */
  #onAttempt(site: SimulatedSite, { id, home, placement, task, state }: AttemptRecord): void {
    if ('worker' in state && this.#records.has(state.worker)) this.#instancesByAttempt.set(id, state.worker)
    const key = this.#instancesByAttempt.get(id)
    if (!key || state.phase !== 'ended' || state.outcome.result !== 'fault' || state.outcome.ranMs !== undefined) return
    this.#instancesByAttempt.delete(id)
    const placed = this.#jobsByPlacement.get(`${home} ${placement} ${site.position}`) as JobId
    const job = this.plannedAs(placed) as PlannedJob
    const instance = instanceAt(site, key)
    const isLost = this.#records.get(key)?.terminating || instance?.worker?.wasCutOff
    const hasCause = instance?.endedMs !== undefined || (isLost && job.spec.whenUnreachable === 'rerun')
    insist(hasCause, PROMISE.noRerun, `task ${task.task} of ${job.id} was given up on ${key}: ${state.outcome.reason}`)
    this.writeOff(placed, task.task, id)
  }

  #checkBill(site: SimulatedSite): void {
    const { cloud, settings, member } = site
    if (!cloud || !settings.cloud) return
    const living = cloud.instances.filter(({ endedMs }) => endedMs === undefined).length
    insist(living <= settings.cloud.maxInstances, PROMISE.limits, `${member.name} has ${living} instances`)
    const checkOwed = (whose: string, capUsd: number, billsUsd: number[]): void => {
      const usd = sum(billsUsd)
      insist(usd <= capUsd + ROUNDING_USD, CLOUD_PROMISE.budget, `${whose} could owe $${usd} of $${capUsd}`)
    }
    const instances = cloud.instances.map((instance) => this.#chargeable(site, instance))
    const billsUsd = instances.map((instance) => cloud.mostBillOf(instance))
    checkOwed(member.name, settings.cloud.monthlyBudgetUsd, billsUsd)

    const jobsShareUsd = (instance: SimulatedInstance): number =>
      Math.max(0, cloud.mostBillOf(instance) - this.#readyUsd(instance))
    const ceilingUsd = ({ id }: PlannedJob): number => this.#ceilingsUsd.get(id) ?? 0
    const jobs = [...this.planned.values()].filter(({ home }) => home === site)
    for (const user of new Set(jobs.map((job) => job.user))) {
      const budgetsUsd = sum(jobs.filter((job) => job.user === user).map(ceilingUsd))
      const capUsd = Math.min(settings.cloud.userBudgetUsd(user), budgetsUsd)
      const own = instances.filter(({ request }) => this.#launcherOf(request.key)?.user === user)
      checkOwed(`${user} at ${member.name}`, capUsd, own.map(jobsShareUsd))
    }
    for (const job of jobs) {
      const isAlone = (key: WorkerId): boolean =>
        this.#records.get(key)?.charges.every((charge) => !charge.job || jobOf(charge.job) === job.id) === true
      const own = instances.filter(({ request }) => this.#launcherOf(request.key) === job && isAlone(request.key))
      checkOwed(job.id, ceilingUsd(job), own.map(jobsShareUsd))
    }
  }
}

function instanceAt({ cloud }: SimulatedSite, key: WorkerId): SimulatedInstance | undefined {
  return cloud?.instances.find(({ request }) => request.key === key)
}

function mayRent({ spec, home }: PlannedJob): boolean {
  return spec.placement.cloud !== 'never' && allowsSite(spec, home)
}
