/**
 * The account's quotas on CPUs, as far as refusals have shown them. They are shared with whatever else the account runs,
 * so a refusal tells more than the quota's own figure would, and holds only for a while.
 */
import type { InstanceType, LaunchRequest } from '../../../protocols/cloud.ts'
import { type Fleet, type Quota, typeNamed } from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'

type Market = LaunchRequest['market']

const keyOf = ({ quota }: InstanceType, market: Market): string => `${quota} ${market}`

/** Call while the refused launch is still among the instances. Each refusal of a batch tightens the bound. */
export function noteQuota(fleet: Fleet, request: LaunchRequest, message: string): void {
  const type = typeNamed(fleet, request.type)
  if (!type) return
  const key = keyOf(type, request.market)
  const cpus = Math.min(heldCpus(fleet, key) - 1, quotaOf(fleet, key)?.cpus ?? Infinity)
  fleet.quotas.set(key, { cpus, message, untilMs: fleet.context.nowMs + FLEET_RULES.blockMs })
}

/** How many more instances of the type the quota may allow. */
export function roomInQuota(fleet: Fleet, type: InstanceType, market: Market): number {
  const key = keyOf(type, market)
  const quota = quotaOf(fleet, key)
  return quota ? Math.max(0, Math.floor((quota.cpus - heldCpus(fleet, key)) / type.cpus)) : Infinity
}

/** What the provider said, if a quota stands in the way at present. */
export function quotaRefusal(fleet: Fleet): string | undefined {
  return [...fleet.quotas.values()].find(({ untilMs }) => untilMs > fleet.context.nowMs)?.message
}

function quotaOf({ quotas, context }: Fleet, key: string): Quota | undefined {
  const quota = quotas.get(key)
  return quota && quota.untilMs > context.nowMs ? quota : undefined
}

function heldCpus(fleet: Fleet, key: string): number {
  let cpus = 0
  for (const { record } of fleet.instances.values()) {
    const type = typeNamed(fleet, record.request.type)
    if (type && record.phase !== 'doubtful' && keyOf(type, record.request.market) === key) cpus += type.cpus
  }
  return cpus
}
