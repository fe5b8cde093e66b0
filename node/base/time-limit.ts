/** A user's glob can take years to match or to expand, and no timer interrupts that on a process's one thread. */
import { runInNewContext } from 'node:vm'

/** `work` may be stopped anywhere, so it must change nothing that outlives it. */
export function withTimeLimit<T>(limitMs: number, work: () => T, tooSlow: () => Error): T {
  try {
    return runInNewContext('work()', { work }, { timeout: limitMs })
  } catch (error) {
    // It comes from the new context, and so is no instance of this one's Error.
    throw (error as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT' ? tooSlow() : error
  }
}
