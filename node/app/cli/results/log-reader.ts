/** Reads a task's log byte for byte, page by page, and on request keeps up with it until the task ends. */
import { setTimeout as sleep } from 'node:timers/promises'
import { type Client, type Params, type Result, RpcError } from '../../client/index.ts'
import { withReconnect } from '../connect.ts'

const POLL_MS = 250

type WhichLog = Pick<Params<'task.logs'>, 'jobId' | 'step' | 'round' | 'index' | 'attempt' | 'log'>
export type LogPiece = Omit<Result<'task.logs'>, 'text'> & { bytes: Buffer }

/** Yields at least one piece. Each attempt's pieces run from its start, and `attempt` tells when another begins. */
export async function* readLog(client: Client, which: WhichLog, follow = false): AsyncGenerator<LogPiece> {
  let attempt = 0
  let offset = 0
  for (;;) {
    const ask = (): Promise<LogPiece> => pieceOf(client, which, offset)
    const piece = await (follow ? withReconnect(ask) : ask())
    if (piece.attempt !== attempt && attempt > 0) {
      yield* restOf(client, { ...which, attempt }, offset)
      attempt = 0
      offset = 0
      continue
    }
    yield piece
    attempt = piece.attempt
    offset = piece.nextOffset
    if (piece.more) continue
    if (piece.ended || !follow) return
    await sleep(POLL_MS)
  }
}

/** The end of an attempt's log often says why there is a new attempt. It is lost if that attempt's host is. */
async function* restOf(client: Client, which: WhichLog, offset: number): AsyncGenerator<LogPiece> {
  try {
    for (let next = offset, more = true; more; ) {
      const piece = await withReconnect(() => pieceOf(client, which, next))
      yield piece
      next = piece.nextOffset
      more = piece.more
    }
  } catch (error) {
    if (!(error instanceof RpcError)) throw error
  }
}

async function pieceOf(client: Client, which: WhichLog, offset: number): Promise<LogPiece> {
  const { text, ...page } = await client.call('task.logs', { ...which, offset, encoding: 'base64' })
  return { ...page, bytes: Buffer.from(text, 'base64') }
}
