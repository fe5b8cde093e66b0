/**
 * Starts a process without copying the worker's address space, as Node's `spawn` does, and without a second program to
 * set its mark. For a short task those two are most of the cost.
 */
import { constants, existsSync, readFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { type Libc, OPAQUE_BYTES, POSIX_SPAWN, RLIMIT_LOCKS, WNOHANG } from './libc.ts'
import { newMark } from './process-mark.ts'
import { parseMark, signalName } from './process-table.ts'
import type { Exit, Program, StartedProcess } from './program.ts'

export class PosixSpawn {
  readonly #libc: Libc
  readonly #attributes = Buffer.alloc(OPAQUE_BYTES)
  readonly #actions = Buffer.alloc(OPAQUE_BYTES)
  /** The worker's own, soft and hard. */
  readonly #lockLimits = new BigUint64Array(2)
  readonly #answer = new Int32Array(1)
  readonly #children = new Map<number, (exit: Exit) => void>()

  /** Undefined where it cannot mark processes. */
  static using(libc: Libc): PosixSpawn | undefined {
    const loaded = new PosixSpawn(libc)
    const mark = newMark()
    if (parseMark(loaded.#whileMarked(mark, () => readFileSync('/proc/self/limits', 'utf8'))) !== mark) return undefined
    process.on('SIGCHLD', () => loaded.#reap())
    return loaded
  }

  private constructor(libc: Libc) {
    this.#libc = libc
    libc.getrlimit(RLIMIT_LOCKS, this.#lockLimits)
    libc.initAttributes(this.#attributes)
    libc.setFlags(this.#attributes, POSIX_SPAWN.SETSID | POSIX_SPAWN.SETSIGDEF | POSIX_SPAWN.SETSIGMASK)
    // Node ignores SIGPIPE, and a task must not inherit that.
    libc.setDefaultSignals(this.#attributes, Buffer.alloc(OPAQUE_BYTES, 0xff))
    libc.setBlockedSignals(this.#attributes, Buffer.alloc(OPAQUE_BYTES))
  }

  /** Undefined if that fails for any reason, and then nothing has run. */
  start({ command, cwd, env }: Program, fds: number[], mark: number): StartedProcess | undefined {
    const libc = this.#libc
    const actions = this.#actions
    const file = locate(command[0] ?? '', cwd, env.PATH ?? '')
    const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`)
    // C would cut such a text short.
    if (!file || [cwd, ...command, ...variables].some((text) => text.includes('\0'))) return undefined
    libc.initActions(actions)
    try {
      const failed =
        libc.addOpen(actions, 0, '/dev/null', constants.O_RDONLY, 0) ||
        fds.some((fd, at) => libc.addDup(actions, fd, at + 1)) ||
        libc.addChdir(actions, cwd) ||
        this.#whileMarked(mark, () =>
          libc.spawn(this.#answer, file, actions, this.#attributes, [...command, null], [...variables, null]),
        )
      if (failed) return undefined
    } finally {
      libc.destroyActions(actions)
    }
    const pid = this.#answer[0] as number
    const exit = new Promise<Exit>((resolve) => this.#children.set(pid, resolve))
    return { pid, exit, isSibling: (other) => other !== pid && this.#children.has(other) }
  }

  /** A child can get its mark only by inheritance, so the worker bears it for a moment. */
  #whileMarked<T>(mark: number, work: () => T): T {
    this.#libc.setrlimit(RLIMIT_LOCKS, this.#lockLimits.with(0, BigInt(mark)))
    try {
      return work()
    } finally {
      this.#libc.setrlimit(RLIMIT_LOCKS, this.#lockLimits)
    }
  }

  /**
   * Waits by pid, as the worker's other children are Node's to reap. It reaps one child in each turn of the event loop,
   * so that the next task starts in that child's slot, and runs, while the worker deals with the other children.
   */
  #reap(): void {
    for (const [pid, onExit] of this.#children) {
      if (this.#libc.waitpid(pid, this.#answer, WNOHANG) !== pid) continue
      this.#children.delete(pid)
      onExit(exitOf(this.#answer[0] as number))
      setImmediate(() => this.#reap())
      return
    }
  }
}

function locate(name: string, cwd: string, searchPath: string): string | undefined {
  if (name.includes('/')) return name
  return searchPath
    .split(':')
    .map((dir) => resolve(cwd, dir, name))
    .find(existsSync)
}

/** See wait(2). */
function exitOf(status: number): Exit {
  const signal = status & 0x7f
  if (signal === 0) return { code: status >> 8, signal: null }
  return { code: null, signal: signalName(signal) ?? String(signal) }
}
