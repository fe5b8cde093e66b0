/** What an instance type is made of, and how much of that its tasks get. */
import { type EC2Client, paginateDescribeInstanceTypes } from '@aws-sdk/client-ec2'
import type { CloudConfig, InstanceType } from '../../../protocols/cloud.ts'
import { ActionError } from '../../base/errors.ts'
import { withDeadline } from '../deadline.ts'
import { type Arch, type Hardware, SHIPPED_TYPES } from './shipped-types.ts'

export const AWS_ARCH = { x64: 'x86_64', arm64: 'arm64' } as const satisfies Record<Arch, string>

/** The kernel keeps a share of memory, and the system and the worker a fixed amount. */
const KERNEL_SHARE = 0.08
const SYSTEM_MEMORY_MIB = 320
const SYSTEM_DISK_MIB = 4096

/** The share of each CPU that a T type sustains without credits, by type or else by size. */
const BASELINES: Record<string, number> = {
  nano: 0.05,
  micro: 0.1,
  small: 0.2,
  medium: 0.2,
  large: 0.3,
  xlarge: 0.4,
  '2xlarge': 0.4,
  't2.xlarge': 0.225,
  't2.2xlarge': 0.17,
}

export function isBurstable(type: string): boolean {
  return /^t\d/.test(type)
}

/** EC2 has one quota for the usual families together, and one for each of the rest, of which VT shares G's. */
function quotaOf(type: string): string {
  const family = type.replace(/[\d-].*/, '')
  return /^([acdhimrtz]|i[ms])$/.test(family) ? 'standard' : family.replace(/^(gr|vt)$/, 'g')
}

export function volumeGiB({ diskSize }: CloudConfig): number {
  return Math.ceil(diskSize / 1024)
}

export function usableShare(hardware: Hardware, config: CloudConfig): Omit<InstanceType, 'usdPerHour'> {
  const { name, cpus, gpus, gpuType, arch } = hardware
  const size = name.slice(name.indexOf('.') + 1)
  return {
    name,
    cpus,
    gpus,
    gpuType,
    arch,
    quota: quotaOf(name),
    tasks: config.maxTasks[name],
    memoryMiB: Math.max(0, Math.floor(hardware.memoryMiB * (1 - KERNEL_SHARE)) - SYSTEM_MEMORY_MIB),
    diskMiB: volumeGiB(config) * 1024 - SYSTEM_DISK_MIB,
    speed: isBurstable(name) ? (BASELINES[name] ?? BASELINES[size] ?? 0.05) : 1,
  }
}

/** Asks EC2 only about a type that the shipped table lacks. */
export async function describeHardware(client: EC2Client, name: string, signal: AbortSignal): Promise<Hardware> {
  const shipped = SHIPPED_TYPES.find((type) => type.name === name)
  if (shipped) return shipped
  return withDeadline(signal, async (options) => {
    const Filters = [{ Name: 'instance-type', Values: [name] }]
    for await (const page of paginateDescribeInstanceTypes({ client }, { Filters }, options)) {
      const info = page.InstanceTypes?.find(({ InstanceType }) => InstanceType === name)
      const arch = (['x64', 'arm64'] as const).find((arch) =>
        info?.ProcessorInfo?.SupportedArchitectures?.includes(AWS_ARCH[arch]),
      )
      const cpus = info?.VCpuInfo?.DefaultVCpus
      const memoryMiB = info?.MemoryInfo?.SizeInMiB
      if (!arch || !cpus || !memoryMiB) continue
      const gpus = info.GpuInfo?.Gpus?.find(({ Manufacturer }) => Manufacturer === 'NVIDIA')?.Count ?? 0
      return { name, cpus, memoryMiB, arch, gpus }
    }
    throw new ActionError('this region has no such Linux type: correct cloud.types in site.yaml')
  })
}
