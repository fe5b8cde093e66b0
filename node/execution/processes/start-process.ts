/** Starts a task's first process: by posix_spawn where that works, and otherwise by Node's `spawn`. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Libc } from './libc.ts'
import { posixSpawner } from './posix-spawn.ts'
import type { Marker } from './process-mark.ts'
import type { Program, StartedProcess } from './program.ts'

/** Standard input is /dev/null, and `fds` become the descriptors from 1 up. Rejects with the system's error. */
export type StartProcess = (program: Program, fds: number[], mark: number) => Promise<StartedProcess>

/** What posix_spawn refuses is left to Node's `spawn`, which also runs a script with no #! line, and names each error. */
export function processStarter(libc: Libc | undefined, marker: Marker | undefined): StartProcess {
  const trySpawn = libc && posixSpawner(libc)
  return async (program, fds, mark) => {
    const started = trySpawn?.(program, fds, mark)
    return started ?? forkProcess({ ...program, command: marker?.(program.command, mark) ?? program.command }, fds)
  }
}

/** Sets no mark. */
export async function forkProcess({ command, cwd, env }: Program, fds: number[]): Promise<StartedProcess> {
  const [file = '', ...args] = command
  const child = spawn(file, args, { cwd, env, detached: true, stdio: ['ignore', ...fds] })
  if (child.pid === undefined) throw (await once(child, 'error'))[0]
  return {
    pid: child.pid,
    exit: new Promise((resolve) => child.once('exit', (code, signal) => resolve({ code, signal }))),
  }
}
