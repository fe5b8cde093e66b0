/** What a task's first process is started from, and what is known of it then. */

export interface Program {
  command: string[]
  cwd: string
  env: Record<string, string>
}

export interface Exit {
  code: number | null
  signal: string | null
}

export interface StartedProcess {
  /** It leads a session of its own. */
  pid: number
  exit: Promise<Exit>
  /** Whether that process is known to be another task's first. */
  isSibling?(pid: number): boolean
}
