/** The types of instance that fit a job and can be had. */
import type { InstanceType } from '../../protocols/cloud.ts'
import type { Option, RunEstimate } from '../burst/situation.ts'
import { mismatch } from '../casa/matching.ts'
import { roomFor, timesFitting } from '../estimates/room.ts'
import type { Job } from '../home/job.ts'
import { machineOf, sourceFor } from './market.ts'
import { roomInQuota } from './quotas.ts'
import type { Fleet } from './state.ts'

export function slotsOn(fleet: Fleet, job: Job, type: InstanceType): number {
  const { shape } = job
  if (mismatch(shape, machineOf(type, fleet.context.settings.cloud?.labels ?? {}))) return 0
  return Math.min(job.list.maxParallel, timesFitting(roomFor(shape), type))
}

export function optionsFor(fleet: Fleet, job: Job, onType: (type: InstanceType) => RunEstimate): Option[] {
  return (job.mayRent(fleet.context.self) ? (fleet.catalog?.types ?? []) : []).flatMap((type) => {
    const source = sourceFor(fleet, job, type)
    const slots = slotsOn(fleet, job, type)
    if (!source || slots === 0) return []
    const most =
      roomInQuota(fleet, type, source.market) + (source.market === 'spot' ? roomInQuota(fleet, type, 'on-demand') : 0)
    return [{ type, slots, most, usdPerHour: source.usdPerHour, ...onType(type) }]
  })
}
