/** Long-running processes for tests, each with all that it has said so far. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { expect, vi } from 'vitest'
import { PATIENCE_MS } from './patience.ts'

export type Launched = ReturnType<typeof launch>

export function launch([program, ...args]: string[], env = process.env) {
  const child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'pipe'] })
  let said = ''
  for (const output of [child.stdout, child.stderr]) output.on('data', (bytes) => (said += bytes))
  const exited = once(child, 'close').then(([code]) => code)
  return {
    pid: child.pid,
    exited,
    said: () => said,
    /** Unlike `expect.poll`, this works in a hook. */
    says: (text: string) => vi.waitFor(() => expect(said).toContain(text), { timeout: PATIENCE_MS }),
    end(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal)
      return exited
    },
  }
}
