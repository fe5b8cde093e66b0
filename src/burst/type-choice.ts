/** The cloud broker's choice of type (Kim and others, KAIST): the nearest to the request. */
import type { InstanceType } from '../../protocols/cloud.ts'
import type { Shape } from '../../protocols/peer.ts'

/** The paper weighs its three axes but gives no scales. These are ours: a CPU counts as 4 GiB of memory or 100 GiB of disk. */
export function distance({ cpus, memoryMiB, diskMiB }: Shape, type: InstanceType): number {
  const disk = diskMiB === undefined ? 0 : (type.diskMiB - diskMiB) / 102_400
  return Math.hypot(type.cpus - cpus, (type.memoryMiB - memoryMiB) / 4_096, disk)
}
