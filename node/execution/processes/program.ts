/** What a task's first process is started from, and what is known of it then. */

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

/** What wait4(2) tells of a process, and of the descendants that it waited for. */
export interface KernelCounts {
  cpuSeconds: number
  /** Of the largest process. A process starts with the figure of the one that spawned it. Unknown in a kept sandbox. */
  maxResidentKiB?: number
  pageFaults: number
}

export interface StartedProcess {
  /** It leads a session of its own. */
  pid: number
  exit: Promise<Exit>
  /** Whether that process is known to be another task's first. */
  isSibling?(pid: number): boolean
}
