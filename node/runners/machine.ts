/** What this machine offers to tasks: as site.yaml says, and otherwise as measured. */
import { spawnSync } from 'node:child_process'
import { existsSync, statfsSync } from 'node:fs'
import { availableParallelism, totalmem } from 'node:os'
import { dirname, resolve } from 'node:path'
import type { LocalRunnerConfig } from '../../protocols/runners.ts'
import type { Machine } from '../../protocols/worker.ts'
import { numberedDevices } from '../execution/isolation/gpu-devices.ts'

const MiB = 1024 * 1024
const NVIDIA_SMI_TIMEOUT_MS = 10_000

interface Gpu {
  index: string
  uuid: string
  name: string
}

export function describeMachine(config: LocalRunnerConfig, labels: Record<string, string>, workDir: string): Machine {
  // The cgroup's limit; without one it is 0, undefined or huge, depending on the release of Node.
  const memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY)
  return {
    cpus: config.cpus ?? availableParallelism(),
    memoryMiB: config.memory ?? Math.floor(memoryBytes / MiB),
    diskMiB: Math.floor(diskBytes(resolve(workDir)) / MiB),
    ...describeGpus(config),
    os: process.platform,
    arch: process.arch,
    libc: ownLibc(),
    labels,
  }
}

let libc: string | undefined

/** This machine's C library. Where getconf knows no glibc, Linux has musl. */
export function ownLibc(): string | undefined {
  if (process.platform !== 'linux') return undefined
  libc ??= spawnSync('/usr/bin/getconf', ['GNU_LIBC_VERSION'], { encoding: 'utf8' }).stdout?.trim() || 'musl'
  return libc
}

function diskBytes(dir: string): number {
  if (!existsSync(dir)) return diskBytes(dirname(dir))
  const { blocks, bsize } = statfsSync(dir)
  return blocks * bsize
}

function describeGpus({ gpus, gpuType }: LocalRunnerConfig): Pick<Machine, 'gpuDevices' | 'gpuType'> {
  const installed = gpus === 0 ? [] : installedGpus()
  const gpuDevices = [...new Set(Array.isArray(gpus) ? gpus : visibleDevices(gpus, installed))]
  const nameOf = (device: string): string | undefined =>
    installed.find(({ index, uuid }) => index === device || uuid.startsWith(device))?.name
  // A mixed set has no type, as a task that asks for one could get another.
  const [name, ...others] = new Set(gpuDevices.map(nameOf))
  return { gpuDevices, gpuType: gpuType ?? (others.length === 0 ? name : undefined) }
}

/** A node that was itself given some of the machine's GPUs hands out only those. */
function visibleDevices(count: number | undefined, installed: Gpu[]): string[] {
  const granted = process.env.CUDA_VISIBLE_DEVICES?.split(',').map((device) => device.trim())
  if (!granted) return count === undefined ? installed.map(({ index }) => index) : numberedDevices(count)
  const exists = (device: string): boolean =>
    /^(GPU|MIG)-/.test(device)
      ? count !== undefined || installed.length > 0
      : /^\d+$/.test(device) && (count !== undefined || installed.some(({ index }) => index === device))
  // CUDA reads the list up to its first invalid entry, which is how "-1" hides every device.
  const invalid = granted.findIndex((device) => !exists(device))
  return granted.slice(0, invalid < 0 ? undefined : invalid).slice(0, count)
}

function installedGpus(): Gpu[] {
  const query = ['--query-gpu=index,uuid,name', '--format=csv,noheader']
  const { status, stdout } = spawnSync('nvidia-smi', query, { encoding: 'utf8', timeout: NVIDIA_SMI_TIMEOUT_MS })
  if (status !== 0) return []
  return stdout.split('\n').flatMap((line) => {
    const [, index, uuid, name] = /^(\d+), (\S+), (.+)/.exec(line) ?? []
    return index && uuid && name ? { index, uuid, name: name.trim() } : []
  })
}
