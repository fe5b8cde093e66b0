/** An instance's worker says hello, and becomes a machine for its job's user alone. */
import type { WorkerId } from '../../../protocols/ids.ts'
import type { Machine } from '../../../protocols/worker.ts'
import type { InstanceRecord } from '../../model/records/fleet.ts'
import { tenancyOf } from '../../model/shape.ts'
import type { Tenanted } from '../../policy/matching.ts'
import { type Fleet, isWanted, tenancyOfInstance } from '../state/fleet.ts'
import { deliverLease, joinTimeoutMs, KEY_PREFIX } from './instance-states.ts'

/** How far one boot moves the estimate of all. */
const BOOT_WEIGHT = 1 / 8

export function expectsInstance({ instances }: Fleet, key: WorkerId): boolean {
  const instance = instances.get(key)
  return instance !== undefined && isWanted(instance)
}

/** Any worker's machine, as the host is to see it. Undefined for an instance that is on its way out. */
export function admit(fleet: Fleet, worker: WorkerId, machine: Machine): Tenanted | undefined {
  const instance = fleet.instances.get(worker)
  if (!instance) return worker.startsWith(KEY_PREFIX) && !machine.cluster ? undefined : machine
  if (!isWanted(instance)) return undefined
  const { record } = instance
  if (!record.joined) {
    record.joined = true
    // Time in which the node was down or asleep says nothing about boots.
    const sinceLaunchMs = fleet.context.nowMs - record.launchedMs
    const tookMs = instance.predatesBoot ? fleet.bootMs : Math.min(sinceLaunchMs, joinTimeoutMs(fleet))
    fleet.change({ neverJoined: 0, bootMs: fleet.bootMs + BOOT_WEIGHT * (tookMs - fleet.bootMs) })
    recallForInstance(fleet, record)
  }
  fleet.systems.set(machine.arch, { libc: machine.libc, cannotMount: machine.cannotMount })
  deliverLease(fleet, instance)
  // The worker offers all of the machine's memory, of which the system needs a part.
  const memoryMiB = Math.min(machine.memoryMiB, record.limits?.memoryMiB ?? Infinity)
  return { ...machine, memoryMiB, maxTasks: record.limits?.tasks, remote: true, tenancies: tenanciesOf(record) }
}

/** Whose tasks the instance may run. One that no job has claimed runs none. */
export function tenanciesOf({ request, charges, job }: InstanceRecord): number[] {
  const user = charges.find((charge) => charge.job === job)?.user
  if (user === undefined) return []
  const ifPrivate = request.network === 'private' ? [tenancyOf(user, 'private')] : []
  return [tenancyOfInstance(request.key), tenancyOf(user, 'any'), ...ifPrivate]
}

/** The tasks that it was rented for may be stuck in other sites' queues. */
export function recallForInstance({ home }: Fleet, record: InstanceRecord): void {
  for (const job of record.job ? home.view.jobsOf(record.job) : []) {
    if (job.isPlacedByFleet || job.progress.counts.pending > 0) continue
    for (const share of job.shares.values())
      if (!home.view.isOwn(share.host) && share.tally.running === 0) home.recall(job, share)
  }
}
