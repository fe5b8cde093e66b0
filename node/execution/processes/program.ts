/** What a task's first process is started from, and what is known of it then. */
import { signalName } from './process-table.ts'

export interface Program {
  command: string[]
  cwd: string
  env: Record<string, string>
  /** The variables whose values may not be an argument of any program, even for a moment. */
  secrets?: string[]
}

export interface Exit {
  code: number | null
  signal: string | null
  counted?: KernelCounts
}

/** See wait(2). */
export function exitOf(status: number): Exit {
  const signal = status & 0x7f
  if (signal === 0) return { code: status >> 8, signal: null }
  return { code: null, signal: signalName(signal) ?? String(signal) }
}

/** What wait4(2) tells of a process, and of the descendants that it waited for. */
export interface KernelCounts {
  cpuSeconds: number
  /** The peak of the largest process, from a reaper. */
  largestKiB?: number
  /** The same for a child of the worker, which starts with the worker's own figure. */
  maxResidentKiB?: number
  pageFaults?: number
}

export interface StartedProcess {
  /** It leads a session of its own. */
  pid: number
  exit: Promise<Exit>
  /** Whether that process is known to be another task's first. */
  isSibling?(pid: number): boolean
}
