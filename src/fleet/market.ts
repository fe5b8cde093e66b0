/** What can be rented now, where, and at what price. */
import type { InstanceType, LaunchRequest, LaunchResult } from '../../protocols/cloud.ts'
import type { Machine } from '../../protocols/worker.ts'
import type { Job } from '../home/job.ts'
import { FLEET_RULES } from './rules.ts'
import type { Fleet } from './state.ts'

export type Source = Pick<LaunchRequest, 'market' | 'usdPerHour' | 'network' | 'zone'>

/** The first way to get the type that has not lately failed: spot in each zone, then on demand in each. */
export function sourceFor(fleet: Fleet, job: Job | undefined, type: InstanceType): Source | undefined {
  const zones = fleet.catalog?.zones
  const network = job?.record.spec.placement.cloud === 'private' || zones?.public.length === 0 ? 'private' : 'public'
  const markets = [
    ...(type.spotUsdPerHour === undefined ? [] : [{ market: 'spot', usdPerHour: type.spotUsdPerHour } as const]),
    { market: 'on-demand', usdPerHour: type.usdPerHour } as const,
  ]
  const isOpen = (...parts: string[]): boolean => (fleet.blocked.get(parts.join(' ')) ?? 0) <= fleet.context.nowMs
  for (const { market, usdPerHour } of markets) {
    const zone = zones?.[network].find((zone) => isOpen(type.name, market) && isOpen(type.name, market, zone))
    if (zone !== undefined) return { market, usdPerHour, network, zone }
  }
  return undefined
}

export function block(
  fleet: Fleet,
  { type, market, zone }: LaunchRequest,
  why: Exclude<LaunchResult, { id: string }>,
): void {
  const { nowMs } = fleet.context
  fleet.blocked.set(
    why.result === 'no-capacity' ? `${type} ${market} ${zone}` : `${type} ${market}`,
    nowMs + FLEET_RULES.blockMs,
  )
  if (why.result === 'rejected' || why.result === 'unknown') {
    fleet.objection = { message: why.message, untilMs: nowMs + FLEET_RULES.objectionMs }
  }
}

export const SPENDING_HELD =
  'spending is on hold, as this site was restored and may have spent more than it knows; ' +
  "check this month's bill, then run `peerbatch cloud resume --spent USD`"

/** Why nothing may be launched just now. */
export function pauseOf({ context, host, record, objection, catalog, hasListed }: Fleet): string | undefined {
  if (!context.settings.cloud) return 'this site has no cloud in its site.yaml'
  if (record.unconfirmed) return SPENDING_HELD
  if (record.stopped) return 'the cloud was stopped; `peerbatch cloud resume` allows it again'
  if (host.record.drainedAll) return 'the site is drained; `peerbatch resume` ends that'
  if (record.neverJoined >= FLEET_RULES.neverJoinedLimit) {
    return `${record.neverJoined} instances in a row never joined; run \`peerbatch doctor\`, then \`peerbatch cloud resume\``
  }
  if (objection && objection.untilMs > context.nowMs) return `the provider refuses to launch: ${objection.message}`
  return catalog && hasListed ? undefined : 'the provider has not answered yet'
}

/** What an instance of the type will say of itself. */
export function machineOf(
  { cpus, memoryMiB, diskMiB, gpus, gpuType, arch }: InstanceType,
  labels: Machine['labels'],
): Machine {
  return {
    cpus,
    memoryMiB,
    diskMiB,
    gpuDevices: Array.from({ length: gpus }, (_, at) => `${at}`),
    gpuType,
    os: 'linux',
    arch,
    labels,
  }
}
