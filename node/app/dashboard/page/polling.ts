/** Keeps a view up to date by asking again: never two calls at once, and none while the page is hidden. */
import { useEffect, useRef, useState } from 'preact/hooks'
import type { JobStatus, Method, Params, Result } from '../../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import { noteOutdated } from './outdated.ts'
import { type Session, useSession } from './session.ts'

export const EVERY_MS = { moving: 1_000, settled: 10_000 }

/** After two slow answers in a row a view rests this many times as long, so that it takes a bounded share of a busy node. */
const REST_FACTOR = 10
const LONGEST_REST_MS = 30_000
/** Once an answer is this much later than usual, the page says that it shows old figures. */
const LATE_MS = 3_000
/** These say nothing about what was asked for, so the last answer stands. */
const PASSING_ERRORS: number[] = [RPC_ERROR.busy, RPC_ERROR.internalError]

export interface Live<T> {
  /** The latest answer. It stays while the node is silent or busy, and until other parameters have been answered. */
  data?: T
  refusal?: string
  isSilent?: boolean
}

/** What each panel of a job's view is given: the job, and how often to ask about it. */
export interface OfJob {
  job: JobStatus
  everyMs: number
}

export function useLive<M extends Method>(method: M, params: Params<M>, everyMs = EVERY_MS.moving): Live<Result<M>> {
  const key = JSON.stringify([method, params])
  return useRepeated((session, signal) => session.call(method, params, signal), key, everyMs)
}

/** It starts afresh when `key` changes. */
export function useRepeated<T>(
  ask: (session: Session, signal: AbortSignal) => Promise<T>,
  key: string,
  everyMs: number,
): Live<T> {
  const session = useSession()
  const [live, setLive] = useState<Live<T>>({})
  const answeredAt = useRef<string | undefined>(undefined)
  useEffect(() => {
    const leaving = new AbortController()
    const { signal } = leaving
    const repeat = async (): Promise<void> => {
      let tookBeforeMs = 0
      while (!signal.aborted) {
        const askedMs = performance.now()
        const changes = session.changes
        const late = setTimeout(() => signal.aborted || noteOutdated(signal, answeredAt.current), LATE_MS)
        let restMs = everyMs
        try {
          const data = await ask(session, signal)
          if (signal.aborted) return
          setLive({ data })
          answeredAt.current = new Date().toISOString()
          const tookMs = performance.now() - askedMs
          restMs = Math.max(everyMs, Math.min(REST_FACTOR * Math.min(tookMs, tookBeforeMs), LONGEST_REST_MS))
          tookBeforeMs = tookMs
          noteOutdated(signal, restMs > everyMs + LATE_MS ? answeredAt.current : undefined)
        } catch (error) {
          if (signal.aborted) return
          setLive(({ data }) => afterFailure(error, data))
          if (isLasting(error)) answeredAt.current = undefined
          noteOutdated(signal, answeredAt.current)
        } finally {
          clearTimeout(late)
        }
        // An answer that was on its way while the user changed something may be from before the change.
        if (changes === session.changes) await rest(restMs, session, signal)
        while (document.hidden && !signal.aborted) await rest(restMs, session, signal)
      }
    }
    void repeat()
    return () => {
      leaving.abort()
      noteOutdated(signal, undefined)
    }
  }, [session, key, everyMs])
  return live
}

function isLasting(error: unknown): boolean {
  return error instanceof RpcError && !PASSING_ERRORS.includes(error.code)
}

function afterFailure<T>(error: unknown, data: T | undefined): Live<T> {
  if (!(error instanceof RpcError)) return { data, isSilent: true }
  return isLasting(error) || data === undefined ? { refusal: error.message } : { data }
}

/** Ends early if the user changes something, comes back to the page, or leaves the view. */
function rest(ms: number, session: Session, leaving: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const over = new AbortController()
    const end = (): void => {
      clearTimeout(timer)
      over.abort()
      resolve()
    }
    const timer = setTimeout(end, ms)
    session.addEventListener('change', end, { signal: over.signal })
    document.addEventListener('visibilitychange', end, { signal: over.signal })
    leaving.addEventListener('abort', end, { signal: over.signal })
  })
}
