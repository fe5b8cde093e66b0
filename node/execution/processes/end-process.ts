/** Ends one process that need not be our child, and never another that has come by its pid. */
import { setTimeout as delay } from 'node:timers/promises'
import { ActionError } from '../../base/errors.ts'
import { isAlive, type ProcessIdentity, signalProcess } from './process-table.ts'

const PATIENCE_MS = 15_000
const POLL_MS = 20

/** SIGTERM, then SIGKILL if that is not enough. Resolves once the process is gone. */
export async function endProcess(target: ProcessIdentity): Promise<void> {
  for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
    signalProcess(target, signal)
    // A suspended process handles no signal until it runs again.
    signalProcess(target, 'SIGCONT')
    for (const until = performance.now() + PATIENCE_MS; performance.now() < until; await delay(POLL_MS)) {
      if (!isAlive(target)) return
    }
  }
  throw new ActionError(`process ${target.pid} does not end: it belongs to another account, or waits for a stuck disk`)
}
