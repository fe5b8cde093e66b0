/** Waits out a node's restart. Use it only with a node that has answered before: a wrong address must fail at once. */
import { setTimeout as sleep } from 'node:timers/promises'
import { formatDuration } from '../../../protocols/units.ts'
import { UnreachableError } from '../client/index.ts'
import { note } from './output.ts'

const GIVE_UP_MS = 120_000
const RETRY_MS = 250

interface ReconnectOptions {
  signal?: AbortSignal
  /** When to give up at the latest, by `performance.now()`. */
  untilMs?: number
  tell?: (text: string) => void
}

/** Repeats `action`, which must be safe to repeat, while the node is unreachable. */
export async function withReconnect<T>(
  action: () => Promise<T>,
  { signal, untilMs = Infinity, tell = note }: ReconnectOptions = {},
): Promise<T> {
  let giveUpAtMs: number | undefined
  for (;;) {
    try {
      return await action()
    } catch (error) {
      if (!(error instanceof UnreachableError) || performance.now() > (giveUpAtMs ?? untilMs)) throw error
      if (giveUpAtMs === undefined)
        tell(`the node does not answer: trying for up to ${formatDuration(GIVE_UP_MS / 1000)}`)
      giveUpAtMs ??= Math.min(performance.now() + GIVE_UP_MS, untilMs)
      await sleep(RETRY_MS, undefined, { signal })
    }
  }
}
