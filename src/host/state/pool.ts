/** The slots of one worker, and the attempts in them. A batch system is one large worker that other people use too. */
import type { WorkerId } from '../../../protocols/ids.ts'
import type { Shape } from '../../../protocols/peer.ts'
import { firstWhere } from '../../model/collections/sorted.ts'
import type { PilotPlan } from '../../model/pilot-plan.ts'
import { RULES } from '../../model/rules.ts'
import { type Demand, dueMsOf, type Occupant, type PoolView } from '../../policy/estimates/backfill.ts'
import { copyOf, give, type Room, take } from '../../policy/estimates/room.ts'
import { expectedRunMs, leastStayMs, longestRunMs } from '../../policy/estimates/run-time.ts'
import { mismatch, type Tenanted } from '../../policy/matching.ts'
import type { Attempt } from './attempt.ts'

interface Occupancy extends Occupant {
  attempt: Attempt
}

export class Pool implements PoolView {
  readonly worker: WorkerId
  readonly machine: Tenanted
  readonly capacity: Room
  readonly free: Room
  /** In order of `dueMs`. */
  readonly occupants: Occupancy[] = []
  /** In a batch system: other people's jobs that run, theirs that wait, and this site's attempts that wait. */
  others: Occupant[] = []
  othersWaiting: Demand[] = []
  readonly lodged = new Set<Attempt>()
  /** When its latest short tasks ended, oldest first. */
  readonly shortEndsMs: number[] = []
  connected = true
  /** It takes no task that is expected to end later. */
  untilMs: number
  /** If set, it takes only this renter's tasks. */
  reservedFor: number | undefined
  /** Set on a pilot. */
  plan: PilotPlan | undefined
  /** Set on a batch system: whether its pilots are to run a task, and whether no more of those can be started. */
  pilots: { willRun(demand: Demand): boolean; areAllUp(demand: Demand): boolean } | undefined

  constructor(worker: WorkerId, machine: Tenanted, nowMs: number) {
    const { cpus, memoryMiB, gpuDevices, cluster, leftMs = Infinity } = machine
    this.worker = worker
    this.machine = machine
    this.capacity = copyOf(cluster?.total ?? { cpus, memoryMiB, gpus: gpuDevices.length })
    if (machine.maxTasks) this.capacity.tasks = machine.maxTasks
    // The fleet opens a rented pool once it has seen what can be paid for.
    this.untilMs = machine.tenancies ? -Infinity : nowMs + leftMs
    this.free = copyOf(this.capacity)
  }

  /** Why the task could never run here, in words that follow the site's name. */
  lackFor({ shape, isGuest }: Demand): string | undefined {
    const { machine, plan } = this
    if (machine.tenancies && isGuest) return 'lends no rented machine'
    const isReserved = plan?.project !== undefined && plan.project !== shape.project
    if (plan && (isGuest ? !plan.takesGuests : isReserved)) return 'keeps its pilots for others'
    if (machine.ownerOnly && (isGuest || shape.submitter !== undefined)) return 'cannot isolate tasks'
    if (plan && shape.inPlace && shape.submitter !== undefined) return "runs a pilot under no user's own account"
    if ('asked' in shape && machine.cluster?.system !== shape.system) return 'has no such batch system'
    const isApart = machine.remote && !machine.sharesFolders && machine.leftMs === undefined
    if ((shape.inPlace || shape.datasets) && isApart)
      return 'has no worker for it that was started with --shared-folders'
    return mismatch(shape, machine)
  }

  takes(demand: Demand, startMs: number): boolean {
    const { shape, only, system } = demand
    if (only) return only === this
    if (this.reservedFor !== undefined && this.reservedFor !== shape.renter) return false
    if (this.pilots?.areAllUp(demand) || (system && this.machine.leftMs !== undefined)) return false
    return startMs + this.#runMsOf(shape) <= this.untilMs && !this.lackFor(demand)
  }

  occupy(attempt: Attempt, startedMs: number): void {
    const { shape, need } = attempt.placement
    const dueMs = dueMsOf(shape, startedMs)
    this.occupants.splice(this.#firstDueFrom(dueMs), 0, { attempt, shape, need, startedMs, dueMs })
    take(this.free, need)
  }

  vacate(attempt: Attempt, startedMs: number): void {
    for (let at = this.#firstDueFrom(dueMsOf(attempt.placement.shape, startedMs)); at < this.occupants.length; at++) {
      if (this.occupants[at]?.attempt !== attempt) continue
      this.occupants.splice(at, 1)
      give(this.free, attempt.placement.need)
      return
    }
  }

  replaceOthers(others: Occupant[]): void {
    for (const { need } of this.others) give(this.free, need)
    for (const { need } of others) take(this.free, need)
    this.others = others
  }

  /** A batch system picks the devices itself. */
  pickGpus(count: number): string[] {
    if (count === 0 || this.machine.cluster) return []
    const busy = this.occupants.flatMap(({ attempt: { record } }) =>
      'gpuDevices' in record.state ? record.state.gpuDevices : [],
    )
    return this.machine.gpuDevices.filter((device) => !busy.includes(device)).slice(0, count)
  }

  /** A lease can be renewed under a task that takes longer than was thought. A pilot's time cannot. */
  #runMsOf(shape: Shape): number {
    if (this.machine.leftMs !== undefined) return longestRunMs(shape)
    return (shape.expectedMs ?? shape.limitMs) === undefined
      ? RULES.leastTrialMs
      : leastStayMs(shape, expectedRunMs(shape))
  }

  #firstDueFrom(dueMs: number): number {
    return firstWhere(this.occupants, (seat) => seat.dueMs >= dueMs)
  }
}
