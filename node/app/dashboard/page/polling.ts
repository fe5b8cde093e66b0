/** Keeps a view up to date by asking again: never two calls at once, and none while the page is hidden. */
import { useEffect, useState } from 'preact/hooks'
import type { JobStatus, Method, Params, Result } from '../../../../protocols/rpc.ts'
import { RpcError } from '../../../../protocols/rpc-errors.ts'
import { type Session, useSession } from './session.ts'

export const EVERY_MS = { moving: 1_000, settled: 10_000 }

/** After a slow answer a view rests this many times as long, so that it takes a bounded share of a busy node. */
const REST_FACTOR = 10
const LONGEST_REST_MS = 30_000

export interface Live<T> {
  /** The latest answer. It stays while the node is silent, and until other parameters have been answered. */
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
  useEffect(() => {
    const leaving = new AbortController()
    const { signal } = leaving
    const repeat = async (): Promise<void> => {
      while (!signal.aborted) {
        const askedMs = performance.now()
        let restMs = everyMs
        try {
          const data = await ask(session, signal)
          if (!signal.aborted) setLive({ data })
          restMs = Math.max(everyMs, Math.min(REST_FACTOR * (performance.now() - askedMs), LONGEST_REST_MS))
        } catch (error) {
          if (signal.aborted) return
          setLive(({ data }) => (error instanceof RpcError ? { refusal: error.message } : { data, isSilent: true }))
        }
        do await rest(restMs, session, signal)
        while (document.hidden && !signal.aborted)
      }
    }
    void repeat()
    return () => leaving.abort()
  }, [session, key, everyMs])
  return live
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
