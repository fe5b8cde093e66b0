/**
 * Holds one attempt to its memory, processes, disk and CPUs, and names the limit that it broke. Linux only.
 * A cgroup does the first two where one can be had. Otherwise, and always for disk, the attempt is measured as it runs.
 */

import { setTimeout as delay } from 'node:timers/promises'
import { formatSize } from '../../../protocols/units.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { errorMessage } from '../../base/errors.ts'
import { TooDeepError } from '../../files/pinned-walk.ts'
import { CpuSet } from '../isolation/cpu-set.ts'
import { isOwnersTask } from '../isolation/rules.ts'
import { Cgroup, cgroupParents } from '../processes/cgroup.ts'
import { countProcesses, diskBytes, exceedsMemory, sharedMemoryBytes } from '../processes/usage.ts'
import { freeBytes } from '../task-files/disk-space.ts'
import type { Verdict } from '../verdict.ts'
import type { Logs } from './attempt.ts'

const MiB = 2 ** 20
const MEMORY_PACE = { everyMs: 100, maxRestMs: 2_000 }
const CPU_PACE = { everyMs: 200, maxRestMs: 2_000 }
const DISK_PACE = { everyMs: 1_000, maxRestMs: 120_000 }
/** A check is followed by a rest this many times as long, so that measuring stays a small part of the work. */
const REST_FACTOR = 10
/** The kernel's caps lie this far past the limits, so that a task that runs into one is seen to be over. */
const SLACK = { processes: 8, bytes: MiB }
/** A task that asked for no disk is stopped once it has taken this much of what was free, and of what is. */
const FREE_DISK_SHARE = 0.9

interface Amounts {
  cpus?: number
  memoryBytes?: number
  processes?: number
  /** Beyond its inputs, and with its logs. */
  diskBytes?: number
}

type Check = () => Promise<Verdict | undefined>

export class TaskLimits {
  readonly cgroup: Cgroup | undefined
  readonly cpuSet: CpuSet | undefined
  readonly #amounts: Amounts
  readonly #inputBytes: number
  readonly #spareBytes: number
  readonly #folders: [string, ...string[]]
  readonly #logs: Logs
  readonly #over = new AbortController()

  /** `folders` are those that the task may fill. Undefined if it has no limit. */
  static of(launch: Launch, isIsolated: boolean, folders: [string, ...string[]], logs: Logs): TaskLimits | undefined {
    if (process.platform !== 'linux') return undefined
    const { isolation, resources } = launch
    const share = (perCpuMiB = 0): number | undefined => Math.ceil(perCpuMiB * resources.cpus) * MiB || undefined
    const amounts = {
      cpus: isOwnersTask(launch.origin) ? undefined : resources.cpus,
      memoryBytes: resources.memoryMiB * MiB || share(isolation?.memoryPerCpu),
      processes: isIsolated ? isolation?.maxProcesses : undefined,
      diskBytes: resources.diskMiB * MiB || share(isolation?.diskPerCpu),
    }
    return Object.values(amounts).some(Boolean) ? new TaskLimits(launch, amounts, folders, logs) : undefined
  }

  private constructor(
    { attempt, inputs, resources }: Launch,
    amounts: Amounts,
    folders: [string, ...string[]],
    logs: Logs,
  ) {
    this.#logs = logs
    this.#spareBytes = resources.diskMiB ? Infinity : FREE_DISK_SHARE * freeBytes(folders[0])
    this.#amounts = amounts
    this.#folders = folders
    this.#inputBytes = inputs.reduce((bytes, input) => bytes + input.sizeBytes, 0)
    const parents = (amounts.memoryBytes || amounts.processes) && cgroupParents()
    this.cgroup = parents ? Cgroup.under(parents, attempt) : undefined
    this.cpuSet = amounts.cpus ? CpuSet.take(amounts.cpus) : undefined
  }

  /** The most that its folders may hold. */
  get maxBytes(): number | undefined {
    return this.#amounts.diskBytes && this.#amounts.diskBytes + this.#inputBytes
  }

  /** Call before the task starts. */
  arm(): void {
    this.cgroup?.make(this.#amounts.memoryBytes, this.#amounts.processes)
  }

  /** What goes before a command, to cap it between two measurements. No other process may count as its user's. */
  get caps(): string[] {
    const { processes } = this.#amounts
    const forks = processes && !this.cgroup ? [`--nproc=${processes + SLACK.processes}`] : []
    const size = this.maxBytes ? [`--fsize=${this.maxBytes + SLACK.bytes}`] : []
    return ['prlimit', '--core=0', ...forks, ...size, '--']
  }

  /** Checks until `checkLast` or `disarm`. */
  watch(task: { pids(): Promise<number[]> }, onBroken: (verdict: Verdict) => void): void {
    const { memoryBytes, processes, diskBytes } = this.#amounts
    const measured: Check = async () => failedBy(this.#checkProcesses(await task.pids()))
    const counted: Check = async () => failedBy(this.#checkCgroup())
    if (memoryBytes || processes) void this.#repeat(MEMORY_PACE, this.cgroup ? counted : measured, onBroken)
    if (diskBytes) void this.#repeat(DISK_PACE, async () => this.#checkDisk(await task.pids()), onBroken)
    const gather: Check = async () => void (await this.cpuSet?.gather(await task.pids()))
    if (this.cpuSet && !this.cpuSet.isSealed) void this.#repeat(CPU_PACE, gather, onBroken)
  }

  /** Call once the processes are gone. Resolves to a limit that was broken since the last check. */
  async checkLast(): Promise<Verdict | undefined> {
    this.#over.abort()
    const broken = failedBy(this.#checkCgroup()) ?? (await this.#checkDisk([]))
    // A task that has ended takes no more room, and its work is kept.
    return broken?.noRoom ? undefined : broken
  }

  disarm(): void {
    this.#over.abort()
    this.cgroup?.remove()
    this.cpuSet?.giveBack()
  }

  async #repeat(
    { everyMs, maxRestMs }: typeof DISK_PACE,
    check: Check,
    onBroken: (verdict: Verdict) => void,
  ): Promise<void> {
    const { signal } = this.#over
    for (let restMs = 0; !signal.aborted; ) {
      // On the beat, so that all attempts share one reading of the process table.
      const waitMs = restMs + everyMs - ((performance.now() + restMs) % everyMs)
      try {
        await delay(waitMs, undefined, { signal })
        const beganMs = performance.now()
        const verdict = await check()
        if (verdict && !signal.aborted) return onBroken(verdict)
        restMs = Math.min(REST_FACTOR * (performance.now() - beganMs), maxRestMs)
      } catch (error) {
        if (!signal.aborted) console.error(`cannot measure a task: ${errorMessage(error)}`)
      }
    }
  }

  #checkCgroup(): string | undefined {
    if (this.#amounts.memoryBytes && this.cgroup?.ranOutOfMemory()) return this.#memoryReason
    return this.#amounts.processes && this.cgroup?.ranOutOfProcesses() ? this.#processReason : undefined
  }

  #checkProcesses(pids: number[]): string | undefined {
    const { memoryBytes, processes } = this.#amounts
    if (memoryBytes && exceedsMemory(pids, sharedMemoryBytes(pids), memoryBytes)) return this.#memoryReason
    return processes && countProcesses(pids) > processes ? this.#processReason : undefined
  }

  async #checkDisk(pids: number[]): Promise<Verdict | undefined> {
    if (!this.maxBytes) return undefined
    const limit = `disk limit of ${formatSize(this.maxBytes - this.#inputBytes)}`
    try {
      const logBytes = this.#logs.stdout.bytes + this.#logs.stderr.bytes
      const usedBytes = (await diskBytes(this.#folders, pids)) + logBytes
      if (usedBytes > this.maxBytes) return failedBy(`${limit} reached`)
      const spareBytes = Math.max(this.#spareBytes, FREE_DISK_SHARE * (usedBytes + freeBytes(this.#folders[0])))
      if (usedBytes <= spareBytes) return undefined
      return {
        result: 'fault',
        reason: `the site's disk has no room for more than ${formatSize(spareBytes)}`,
        noRoom: true,
      }
    } catch (error) {
      if (error instanceof TooDeepError) return failedBy(`${limit} cannot be checked: ${error.message}`)
      console.error(`cannot measure ${this.#folders[0]}: ${errorMessage(error)}`)
      return undefined
    }
  }

  get #memoryReason(): string {
    return `memory limit of ${formatSize(this.#amounts.memoryBytes ?? 0)} reached`
  }

  get #processReason(): string {
    return `process limit of ${this.#amounts.processes} reached`
  }
}

function failedBy(reason: string | undefined): Verdict | undefined {
  return reason === undefined ? undefined : { result: 'failed', reason }
}
