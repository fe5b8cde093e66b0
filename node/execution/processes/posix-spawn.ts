/**
 * Starts a process without copying the worker's address space, as Node's `spawn` does, and without a second program to
 * set its mark. For a short task those two are most of the cost.
 */
import { constants, existsSync, readFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { type Libc, OPAQUE_BYTES, POSIX_SPAWN, RLIMIT_LOCKS, WNOHANG } from './libc.ts'
import { newMark } from './process-mark.ts'
import { parseMark } from './process-table.ts'
import { type Exit, exitOf, type KernelCounts, type Program, type StartedProcess } from './program.ts'

/** Returns undefined if it fails for any reason, and then nothing has run. */
type TrySpawn = (program: Program, fds: number[], mark: number) => StartedProcess | undefined

/** Undefined where processes cannot be marked. */
export function posixSpawner(libc: Libc): TrySpawn | undefined {
  const trial = newMark()
  const ownLockLimits = new BigUint64Array(2)
  libc.getrlimit(RLIMIT_LOCKS, ownLockLimits)
  if (parseMark(whileMarked(trial, () => readFileSync('/proc/self/limits', 'utf8'))) !== trial) return undefined

  const children = new Map<number, (exit: Exit) => void>()
  const answer = new Int32Array(1)
  const rusage = new BigInt64Array(OPAQUE_BYTES / 8)
  const actions = Buffer.alloc(OPAQUE_BYTES)
  const attributes = Buffer.alloc(OPAQUE_BYTES)
  libc.initAttributes(attributes)
  libc.setFlags(attributes, POSIX_SPAWN.SETSID | POSIX_SPAWN.SETSIGDEF | POSIX_SPAWN.SETSIGMASK)
  // Node ignores SIGPIPE, and a task must not inherit that.
  libc.setDefaultSignals(attributes, Buffer.alloc(OPAQUE_BYTES, 0xff))
  libc.setBlockedSignals(attributes, Buffer.alloc(OPAQUE_BYTES))
  process.on('SIGCHLD', reap)

  /** A child can get its mark only by inheritance, so the worker bears it for a moment. */
  function whileMarked<T>(mark: number, work: () => T): T {
    libc.setrlimit(RLIMIT_LOCKS, ownLockLimits.with(0, BigInt(mark)))
    try {
      return work()
    } finally {
      libc.setrlimit(RLIMIT_LOCKS, ownLockLimits)
    }
  }

  /**
   * Waits by pid, as the worker's other children are Node's to reap. It reaps one child in each turn of the event loop,
   * so that the next task starts in that child's slot, and runs, while the worker deals with the other children.
   */
  function reap(): void {
    for (const [pid, onExit] of children) {
      if (libc.wait4(pid, answer, WNOHANG, rusage) !== pid) continue
      children.delete(pid)
      onExit({ ...exitOf(answer[0] as number), counted: countsOf(rusage) })
      setImmediate(reap)
      return
    }
  }

  return ({ command, cwd, env }, fds, mark) => {
    const file = locate(command[0] ?? '', cwd, env.PATH ?? '')
    const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`)
    // C would cut a text short at a NUL character.
    if (!file || [cwd, ...command, ...variables].some((text) => text.includes('\0'))) return undefined
    libc.initActions(actions)
    try {
      const failed =
        libc.addOpen(actions, 0, '/dev/null', constants.O_RDONLY, 0) ||
        fds.some((fd, at) => libc.addDup(actions, fd, at + 1)) ||
        libc.addChdir(actions, cwd) ||
        whileMarked(mark, () => libc.spawn(answer, file, actions, attributes, [...command, null], [...variables, null]))
      if (failed) return undefined
    } finally {
      libc.destroyActions(actions)
    }
    const pid = answer[0] as number
    const exit = new Promise<Exit>((resolve) => children.set(pid, resolve))
    return { pid, exit, isSibling: (other) => other !== pid && children.has(other) }
  }
}

function locate(name: string, cwd: string, searchPath: string): string | undefined {
  if (name.includes('/')) return name
  return searchPath
    .split(':')
    .map((dir) => resolve(cwd, dir, name))
    .find(existsSync)
}

/** See getrusage(2). On a 64-bit machine every field has 64 bits. */
function countsOf(rusage: BigInt64Array): KernelCounts | undefined {
  if (process.arch === 'arm' || process.arch === 'ia32') return undefined
  const field = (at: number): number => Number(rusage[at])
  return {
    cpuSeconds: field(0) + field(2) + (field(1) + field(3)) / 1e6,
    maxResidentKiB: field(4),
    pageFaults: field(8),
  }
}
