/** What a purchase costs, and what types of instance are compared by. */
import type { InstanceType } from '../../../protocols/cloud.ts'
import type { Shape } from '../../../protocols/peer.ts'
import { costUsd } from './billing.ts'
import type { Option, Purchase, Situation } from './situation.ts'

export function purchaseOf({ billing }: Situation, option: Option, count: number, forMs: number): Purchase {
  return { option, count, forMs, costUsd: count * costUsd(billing, option.usdPerHour, forMs) }
}

/** Proportional to what one task costs on an instance that is kept busy. */
export function priceOfWork({ usdPerHour, runMs, slots }: Option): number {
  return (usdPerHour * runMs) / slots
}

/**
 * The cloud broker (Kim and others, KAIST) chooses the type nearest to the request. It weighs three axes but gives no
 * scales. These are ours: a CPU counts as 4 GiB of memory or 100 GiB of disk.
 */
export function distance({ cpus, memoryMiB, diskMiB }: Shape, type: InstanceType): number {
  const disk = diskMiB === undefined ? 0 : (type.diskMiB - diskMiB) / 102_400
  return Math.hypot(type.cpus - cpus, (type.memoryMiB - memoryMiB) / 4_096, disk)
}
