/** The one place where a task's process is born. */
import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Program } from './program.ts'

export interface Exit {
  code: number | null
  signal: NodeJS.Signals | null
}

export interface StartedProcess {
  /** It leads a session of its own. */
  pid: number
  exit: Promise<Exit>
}

/** Standard input is /dev/null, and `fds` become the descriptors from 1 up. Rejects with the system's error. */
export async function startProcess({ command, cwd, env }: Program, fds: number[]): Promise<StartedProcess> {
  const [file = '', ...args] = command
  const child: ChildProcess = spawn(file, args, { cwd, env, detached: true, stdio: ['ignore', ...fds] })
  if (child.pid === undefined) throw (await once(child, 'error'))[0]
  return {
    pid: child.pid,
    exit: new Promise((resolve) => child.once('exit', (code, signal) => resolve({ code, signal }))),
  }
}
