/**
 * Holds one attempt to its memory, processes, disk and CPUs, and names the limit that it broke. Linux only.
 * A cgroup does the first two where one can be had. Otherwise, and always for disk, the attempt is measured as it runs.
 */

import { setTimeout as delay } from 'node:timers/promises'
import { formatSize } from '../../../protocols/units.ts'
import { errorMessage } from '../../base/errors.ts'
import { TooDeepError } from '../../files/pinned-walk.ts'
import { CpuSet } from '../isolation/cpu-set.ts'
import type { LaunchPlan, Limits } from '../launch-plan.ts'
import { Cgroup, cgroupParents } from '../processes/cgroup.ts'
import { countProcesses, diskBytes, exceedsMemory } from '../processes/usage.ts'
import { freeBytes } from '../task-files/disk-space.ts'
import { limitReached, type Verdict } from '../verdict.ts'
import type { Logs } from './attempt.ts'

const MiB = 2 ** 20
const MEMORY_PACE = { everyMs: 100, maxRestMs: 2_000 }
const CPU_PACE = { everyMs: 200, maxRestMs: 2_000 }
const DISK_PACE = { everyMs: 1_000, maxRestMs: 120_000 }
/** A check is followed by a rest this many times as long, so that measuring stays a small part of the work. */
const REST_FACTOR = 10
/** The kernel's caps lie this far past the limits, so that a task that runs into one is seen to be over. */
const SLACK = { processes: 8, bytes: MiB }
/**
 * A task that asked for no disk is stopped once it has taken this share both of the space that was free
 * at its start, and of what would be free now without it.
 */
const FREE_DISK_SHARE = 0.9

type Check = () => Promise<Verdict | undefined>

export class TaskLimits {
  readonly cgroup: Cgroup | undefined
  readonly cpuSet: CpuSet | undefined
  #limits: Limits
  /** A task cannot leave its CPUs in a sandbox. Any other is moved back to them now and then. */
  readonly #canLeaveCpus: boolean
  readonly #spareBytes: number
  /** The folders that count against the disk limit. */
  readonly #folders: [string, ...string[]]
  #logs: Logs
  readonly #over = new AbortController()

  /** Undefined if the task has none of these limits. */
  static of(name: string, plan: LaunchPlan, logs: Logs): TaskLimits | undefined {
    const { cpus, memoryBytes, processes, disk } = plan.limits
    const isLimited = process.platform === 'linux' && (cpus || memoryBytes || processes || disk)
    return isLimited ? new TaskLimits(name, plan, logs) : undefined
  }

  private constructor(name: string, { limits, account, sandbox, workspace }: LaunchPlan, logs: Logs) {
    const { root, task, home, tmp } = workspace
    this.#limits = limits
    this.#logs = logs
    this.#canLeaveCpus = !sandbox
    // Unless the task is isolated, the root also holds the worker's own files.
    this.#folders = account.kind === 'runner' ? [task, home, tmp] : [root]
    this.#spareBytes = limits.disk?.isDefault ? FREE_DISK_SHARE * freeBytes(task) : Infinity
    const parents = (limits.memoryBytes || limits.processes) && cgroupParents()
    this.cgroup = parents ? Cgroup.under(parents, name) : undefined
    this.cpuSet = limits.cpus ? CpuSet.take(limits.cpus) : undefined
  }

  /** The most that its folders may hold. */
  get maxBytes(): number | undefined {
    const { disk } = this.#limits
    return disk && disk.bytes + disk.inputBytes
  }

  /** For the next task in a kept sandbox, whose limits differ only by the size of its inputs. */
  passTo(limits: Limits, logs: Logs): void {
    this.#limits = limits
    this.#logs = logs
  }

  /** Call before the task starts. */
  arm(): void {
    this.cgroup?.make(this.#limits.memoryBytes, this.#limits.processes)
  }

  /** What goes before a command, to cap it between two measurements. No other process may count as its user's. */
  get caps(): string[] {
    const { processes } = this.#limits
    const forks = processes && !this.cgroup ? [`--nproc=${processes + SLACK.processes}`] : []
    const size = this.maxBytes ? [`--fsize=${this.maxBytes + SLACK.bytes}`] : []
    return ['prlimit', '--core=0', ...forks, ...size, '--']
  }

  /** Checks until `checkLast` or `disarm`. */
  watch(task: { pids(): Promise<number[]> }, onBroken: (verdict: Verdict) => void): void {
    const { memoryBytes, processes, disk } = this.#limits
    const measured: Check = async () => this.#checkProcesses(await task.pids())
    const counted: Check = async () => this.#checkCgroup()
    if (memoryBytes || processes) void this.#repeat(MEMORY_PACE, this.cgroup ? counted : measured, onBroken)
    if (disk) void this.#repeat(DISK_PACE, async () => this.#checkDisk(await task.pids()), onBroken)
    const moveBack: Check = async () => void (await this.cpuSet?.moveBack(await task.pids()))
    if (this.cpuSet && this.#canLeaveCpus) void this.#repeat(CPU_PACE, moveBack, onBroken)
  }

  /** Call once the processes are gone. Resolves to a limit that was broken since the last check. */
  checkLast(): Promise<Verdict | undefined> {
    this.#over.abort()
    return this.checkNow({ isEmpty: false })
  }

  /** As `checkLast`, but the watch goes on. `isEmpty` says that the task's folders are known to be. */
  async checkNow({ isEmpty }: { isEmpty: boolean }): Promise<Verdict | undefined> {
    const hasWritten = !isEmpty || this.#logs.stdout.bytes + this.#logs.stderr.bytes > (this.maxBytes ?? Infinity)
    const broken = this.#checkCgroup() ?? (hasWritten ? await this.#checkDisk([]) : undefined)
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
      // All attempts check at the same instants, so that they share one reading of the process table.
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

  #checkCgroup(): Verdict | undefined {
    const { memoryBytes, processes } = this.#limits
    if (memoryBytes && this.cgroup?.ranOutOfMemory()) return limitReached('memory', formatSize(memoryBytes))
    return processes && this.cgroup?.ranOutOfProcesses() ? limitReached('process', processes) : undefined
  }

  #checkProcesses(pids: number[]): Verdict | undefined {
    const { memoryBytes, processes } = this.#limits
    if (memoryBytes && exceedsMemory(pids, memoryBytes)) return limitReached('memory', formatSize(memoryBytes))
    return processes && countProcesses(pids) > processes ? limitReached('process', processes) : undefined
  }

  async #checkDisk(pids: number[]): Promise<Verdict | undefined> {
    if (!this.maxBytes) return undefined
    const limit = formatSize(this.#limits.disk?.bytes ?? 0)
    try {
      const logBytes = this.#logs.stdout.bytes + this.#logs.stderr.bytes
      const usedBytes = (await diskBytes(this.#folders, pids)) + logBytes
      if (usedBytes > this.maxBytes) return limitReached('disk', limit)
      const spareBytes = Math.max(this.#spareBytes, FREE_DISK_SHARE * (usedBytes + freeBytes(this.#folders[0])))
      if (usedBytes <= spareBytes) return undefined
      return {
        result: 'fault',
        reason: `the site's disk has no room for more than ${formatSize(spareBytes)}`,
        noRoom: true,
      }
    } catch (error) {
      if (error instanceof TooDeepError) {
        return { result: 'failed', reason: `disk limit of ${limit} cannot be checked: ${error.message}` }
      }
      console.error(`cannot measure ${this.#folders[0]}: ${errorMessage(error)}`)
      return undefined
    }
  }
}
