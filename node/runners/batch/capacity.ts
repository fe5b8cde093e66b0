/** Turns what a batch system lists into what the core plans with. */

import type { BatchRunnerConfig } from '../../../protocols/runners.ts'
import type { Amounts, Load, Machine } from '../../../protocols/worker.ts'
import { numberedDevices } from '../../execution/isolation/gpu-devices.ts'
import { ownLibc } from '../machine.ts'
import type { Inventory, ListedJob } from './queue.ts'

/** The core plans through all waiting jobs after each poll. With this many, the wait looks long enough already. */
const MAX_WAITING = 2_000

/** A node does not wait longer than this for its batch system before it serves. */
export const FIRST_ANSWER_MS = 5_000

export function machineOf(inventory: Inventory, config: BatchRunnerConfig, labels: Record<string, string>): Machine {
  const { hosts, maxCpus = Infinity, maxNodes = hosts.length, maxTimeSeconds } = inventory
  const most = (kind: keyof Amounts): number => hosts.reduce((max, host) => Math.max(max, host[kind]), 0)
  const [gpuType, ...otherTypes] = new Set(hosts.filter((host) => host.gpus > 0).map((host) => host.gpuType))
  return {
    cpus: Math.min(most('cpus'), maxCpus),
    memoryMiB: most('memoryMiB'),
    // No batch system shares out the shared folder's disk.
    diskMiB: Number.MAX_SAFE_INTEGER,
    gpuDevices: numberedDevices(most('gpus')),
    gpuType: otherTypes.length === 0 ? gpuType : undefined,
    os: process.platform,
    arch: process.arch,
    libc: ownLibc(),
    labels,
    cluster: { system: config.kind, nodes: maxNodes, total: sum(hosts), maxQueued: config.maxQueued, maxTimeSeconds },
  }
}

/** `others` are other people's jobs. Without them the system did not answer, and all of it counts as down. */
export function loadOf({ hosts, partition }: Inventory, others: ListedJob[] | undefined): Load {
  const down = hosts.filter((host) => !host.isUp || !others)
  const up = new Set(hosts.filter((host) => host.isUp).map((host) => host.name))
  const load: Load = { running: down.length > 0 ? [sum(down)] : [], waiting: [] }
  for (const job of others ?? []) {
    if (job.state === 'running') {
      const share = job.hosts.filter((host) => up.has(host)).length / job.hosts.length
      if (share > 0) load.running.push(part(job, share))
    } else if (job.state === 'waiting' && load.waiting.length < MAX_WAITING) {
      if (!partition || job.partitions.length === 0 || job.partitions.includes(partition))
        load.waiting.push(part(job, 1))
    }
  }
  return load
}

function part({ cpus, memoryMiB, gpus, limitMs }: ListedJob, share: number): Load['running'][number] {
  const of = (amount: number): number => Math.round(amount * share)
  return { cpus: of(cpus), memoryMiB: of(memoryMiB), gpus: of(gpus), limitMs }
}

export function sum(amounts: Amounts[]): Amounts {
  const of = (kind: keyof Amounts): number => amounts.reduce((total, each) => total + each[kind], 0)
  return { cpus: of('cpus'), memoryMiB: of('memoryMiB'), gpus: of('gpus') }
}
