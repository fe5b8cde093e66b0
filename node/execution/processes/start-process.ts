/** The one place where a task's process is born. */
import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Program } from '../worker/program-check.ts'
import type { Libc } from './libc.ts'
import { PosixSpawn } from './posix-spawn.ts'
import type { Marker } from './process-mark.ts'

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

/** Standard input is /dev/null, and `fds` become the descriptors from 1 up. Rejects with the system's error. */
export type StartProcess = (program: Program, fds: number[], mark: number) => Promise<StartedProcess>

/** Node's `spawn` stands behind the quick way. It also runs a script with no #! line, and names each error. */
export function processStarter(libc: Libc | undefined, marker: Marker | undefined): StartProcess {
  const quick = libc && PosixSpawn.using(libc)
  return async (program, fds, mark) => {
    const started = quick?.start(program, fds, mark)
    return started ?? forkProcess({ ...program, command: marker?.(program.command, mark) ?? program.command }, fds)
  }
}

/** Sets no mark. */
export async function forkProcess({ command, cwd, env }: Program, fds: number[]): Promise<StartedProcess> {
  const [file = '', ...args] = command
  const child: ChildProcess = spawn(file, args, { cwd, env, detached: true, stdio: ['ignore', ...fds] })
  if (child.pid === undefined) throw (await once(child, 'error'))[0]
  return {
    pid: child.pid,
    exit: new Promise((resolve) => child.once('exit', (code, signal) => resolve({ code, signal }))),
  }
}
