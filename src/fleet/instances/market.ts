/** What can be rented now, where, and at what price. */

import type { InstanceType, LaunchRequest, LaunchResult } from '../../../protocols/cloud.ts'
import type { Machine } from '../../../protocols/worker.ts'
import type { JobView } from '../../home/state/job.ts'
import { checkpointEveryMs } from '../../model/jobs/checkpoints.ts'
import type { Option, RunEstimate } from '../../policy/burst/situation.ts'
import { suitsSpot } from '../../policy/burst/spot.ts'
import { roomFor, timesFitting } from '../../policy/estimates/room.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import { mismatch } from '../../policy/matching.ts'
import type { Fleet } from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'
import { noteQuota, roomInQuota } from './quotas.ts'

const WAITERS_SEEN = 100

export type Source = Pick<LaunchRequest, 'market' | 'usdPerHour' | 'network' | 'zone'>

/** The first way to get the type that has not lately failed: spot in each zone if that suits the job, then on demand in each. */
export function sourceFor(fleet: Fleet, job: JobView | undefined, type: InstanceType): Source | undefined {
  const zones = fleet.catalog?.zones
  const network = job?.record.spec.placement.cloud === 'private' || zones?.public.length === 0 ? 'private' : 'public'
  const { spotUsdPerHour, usdPerHour } = type
  const atRiskMs = job ? Math.min(expectedRunMs(job.shape), checkpointEveryMs(job.record.spec) ?? Infinity) : 0
  const takesSpot =
    spotUsdPerHour !== undefined &&
    suitsSpot({ spotUsdPerHour, usdPerHour, atRiskMs, faults: job ? mostFaultsOf(job) : 0 })
  const markets = [
    ...(takesSpot ? [{ market: 'spot', usdPerHour: spotUsdPerHour } as const] : []),
    { market: 'on-demand', usdPerHour: type.usdPerHour } as const,
  ]
  const isOpen = (...parts: string[]): boolean => (fleet.blocked.get(parts.join(' ')) ?? 0) <= fleet.context.nowMs
  for (const { market, usdPerHour } of markets) {
    if (roomInQuota(fleet, type, market) === 0) continue
    const zone = zones?.[network].find((zone) => isOpen(type.name, market) && isOpen(type.name, market, zone))
    if (zone !== undefined) return { market, usdPerHour, network, zone }
  }
  return undefined
}

/** Of the tasks that wait. A job may have very many, and the first are the next to be placed. */
function mostFaultsOf(job: JobView): number {
  let [most, left] = [0, WAITERS_SEEN]
  for (const { faults } of job.waiting) {
    most = Math.max(most, faults)
    if (--left === 0) break
  }
  return most
}

export function block(fleet: Fleet, request: LaunchRequest, why: Exclude<LaunchResult, { id: string }>): void {
  const { nowMs } = fleet.context
  const { type, market, zone } = request
  if (why.result === 'quota') return noteQuota(fleet, request, why.message)
  fleet.blocked.set(
    why.result === 'no-capacity' ? `${type} ${market} ${zone}` : `${type} ${market}`,
    nowMs + FLEET_RULES.blockMs,
  )
  if (why.result === 'rejected' || why.result === 'throttled' || why.result === 'unknown') {
    fleet.objection = { message: why.message, untilMs: nowMs + FLEET_RULES.objectionMs }
  }
}

export const SPENDING_HELD =
  'spending is on hold, as this site was restored and may have spent more than it knows; ' +
  "check this month's bill, then run `peerbatch cloud resume --spent USD`"

export function deathNotice(reason: string): string {
  return `instances die at launch (${reason}); once that is mended, run \`peerbatch cloud resume\``
}

/** Why nothing may be launched just now. */
export function pauseOf({ context, host, record, objection, catalog, hasListed }: Fleet): string | undefined {
  if (!context.settings.cloud) return 'this site has no cloud in its site.yaml'
  if (record.unconfirmed) return SPENDING_HELD
  if (record.stopped) return 'the cloud was stopped; `peerbatch cloud resume` allows it again'
  if (host.view.record.drainedAll) return 'the site is drained; `peerbatch resume` ends that'
  if (record.launchFailure) return deathNotice(record.launchFailure)
  if (record.neverJoined >= FLEET_RULES.neverJoinedLimit) {
    return `${record.neverJoined} instances in a row never joined; run \`peerbatch doctor\`, then \`peerbatch cloud resume\``
  }
  if (objection && objection.untilMs > context.nowMs) return `the provider refuses to launch: ${objection.message}`
  return catalog && hasListed ? undefined : 'the provider has not answered yet'
}

/** What an instance of the type will say of itself. */
export function machineOf(
  { cpus, memoryMiB, diskMiB, gpus, gpuType, arch }: InstanceType,
  { labels = {}, libc }: Partial<Pick<Machine, 'labels' | 'libc'>> = {},
): Machine {
  return {
    cpus,
    memoryMiB,
    diskMiB,
    gpuDevices: Array.from({ length: gpus }, (_, at) => `${at}`),
    gpuType,
    os: 'linux',
    arch,
    libc,
    labels,
  }
}

export function slotsOn(fleet: Fleet, job: JobView, type: InstanceType): number {
  const { shape } = job
  if (mismatch(shape, { ...machineOf(type, fleet.context.settings.cloud), ...fleet.systems.get(type.arch) })) return 0
  return Math.min(job.list.maxParallel, timesFitting(roomFor(shape), type))
}

/** The types of instance that fit the job and can be had. */
export function optionsFor(fleet: Fleet, job: JobView, onType: (type: InstanceType) => RunEstimate): Option[] {
  return (job.mayRent(fleet.context.self) ? (fleet.catalog?.types ?? []) : []).flatMap((type) => {
    const source = sourceFor(fleet, job, type)
    const slots = slotsOn(fleet, job, type)
    if (!source || slots === 0) return []
    const most =
      roomInQuota(fleet, type, source.market) + (source.market === 'spot' ? roomInQuota(fleet, type, 'on-demand') : 0)
    return [{ type, slots, most, usdPerHour: source.usdPerHour, ...onType(type) }]
  })
}
