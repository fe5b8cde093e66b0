/**
 * What a task can leave in a kept sandbox outside its workspace, as the worker sees it from outside.
 * The launcher is the sandbox's first process, so every other descends from it, and a task cannot signal it.
 * Its program cannot be read, so the kernel lets no task trace it or open its memory and descriptors.
 * What a task can still do to it shows in /proc, or is refused by the filter on system calls.
 */

import { closeSync, fstatSync, openSync, readSync, statSync } from 'node:fs'
import { orElse } from '../../base/errors.ts'
import type { KernelCounts } from '../processes/program.ts'
import { WatchedFile } from '../task-files/watched-file.ts'

const WRITABLE = ['/dev/shm', '/dev/pts/ptmx', '/dev/pts']
/** In /proc/PID/stat, counted from the field after the program's name. See proc_pid_stat(5). */
const STAT = { faults: 8, userTicks: 13, systemTicks: 14, nice: 16, threads: 17, policy: 38 }

const scratch = Buffer.allocUnsafe(4096)

export class SandboxState {
  readonly #fds: number[] = []
  readonly #folders: WatchedFile[] = []
  readonly #children: number
  readonly #stat: number
  /** Each reads something that must stay as it was at first. */
  readonly #readings: { read(): string; first: string }[] = []
  /** Of the processes that the launcher has waited for. */
  #counts = { cpuSeconds: 0, pageFaults: 0 }
  #scheduling: string | undefined
  #isSchedulingSame = true

  /** `uid` is the tasks'. Throws where the kernel does not protect the launcher, or does not show all this. */
  constructor(launcher: number, { uid, hasOwnNetwork }: { uid: number; hasOwnNetwork: boolean }) {
    const open = (file: string): number => {
      const fd = openSync(`/proc/${launcher}/${file}`, 'r')
      this.#fds.push(fd)
      return fd
    }
    const keepReading = (fd: number, read = textOf): void => {
      this.#readings.push({ read: () => read(fd), first: read(fd) })
    }
    try {
      if (statSync(`/proc/${launcher}/mem`).uid === uid) throw new Error('a task could trace its launcher')
      this.#children = open(`task/${launcher}/children`)
      this.#stat = open('stat')
      keepReading(open('limits'))
      const autogroup = orElse(undefined, () => open('autogroup'))
      if (autogroup !== undefined) keepReading(autogroup)
      // A closed connection holds its port for a minute, and a socket that was sent to itself outlives its process.
      if (hasOwnNetwork) {
        keepReading(open('net/dev'))
        keepReading(open('net/sockstat'), (fd) => textOf(fd).split('\n', 1).join())
      }
      // Its dates are in whole seconds, but its size counts its queues.
      keepReading(open('root/dev/mqueue'), modeAndSizeOf)
      for (const path of WRITABLE) this.#folders.push(new WatchedFile(`/proc/${launcher}/root${path}`))
      this.countTask()
    } catch (error) {
      this.close()
      throw error
    }
  }

  /** What the task that has just ended has used. */
  countTask(): KernelCounts {
    const stat = textOf(this.#stat)
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
    const scheduling = `${fields[STAT.nice]} ${fields[STAT.policy]}`
    this.#scheduling ??= scheduling
    this.#isSchedulingSame = scheduling === this.#scheduling && fields[STAT.threads] === '1'
    const before = this.#counts
    const ticks = Number(fields[STAT.userTicks]) + Number(fields[STAT.systemTicks])
    this.#counts = { cpuSeconds: ticks / 100, pageFaults: Number(fields[STAT.faults]) }
    return {
      cpuSeconds: this.#counts.cpuSeconds - before.cpuSeconds,
      pageFaults: this.#counts.pageFaults - before.pageFaults,
    }
  }

  /** Whether the launcher is the only process, and as it was. Call after `countTask`. */
  get isLauncherAlone(): boolean {
    return this.#isSchedulingSame && textOf(this.#children) === ''
  }

  /** `startMs` is the task's start. */
  isUnchangedSince(startMs: number): boolean {
    return (
      this.#readings.every(({ read, first }) => read() === first) &&
      this.#folders.every((folder) => folder.changeSince(startMs) === 'none')
    )
  }

  close(): void {
    for (const fd of this.#fds) closeSync(fd)
    for (const folder of this.#folders) folder.close()
  }
}

function modeAndSizeOf(fd: number): string {
  const { mode, size } = fstatSync(fd)
  return `${mode} ${size}`
}

function textOf(fd: number): string {
  return scratch.toString('latin1', 0, readSync(fd, scratch, 0, scratch.length, 0))
}
