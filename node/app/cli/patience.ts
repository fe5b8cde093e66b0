/** Rides out a node's restart. Only for a node that has answered before: a wrong address must fail at once. */
import { setTimeout as sleep } from 'node:timers/promises'
import { formatDuration } from '../../../protocols/units.ts'
import { UnreachableError } from '../client/index.ts'
import { note } from './output.ts'

const PATIENCE_MS = 120_000
const RETRY_MS = 250

interface Patience {
  signal?: AbortSignal
  /** When to give up at the latest, by `performance.now()`. */
  untilMs?: number
  tell?: (text: string) => void
}

/** Repeats `action`, which must be safe to repeat, while the node is unreachable. */
export async function patiently<T>(
  action: () => Promise<T>,
  { signal, untilMs = Infinity, tell = note }: Patience = {},
): Promise<T> {
  let giveUpAtMs: number | undefined
  for (;;) {
    try {
      return await action()
    } catch (error) {
      if (!(error instanceof UnreachableError) || performance.now() > (giveUpAtMs ?? untilMs)) throw error
      if (giveUpAtMs === undefined)
        tell(`the node does not answer: trying for up to ${formatDuration(PATIENCE_MS / 1000)}`)
      giveUpAtMs ??= Math.min(performance.now() + PATIENCE_MS, untilMs)
      await sleep(RETRY_MS, undefined, { signal })
    }
  }
}
