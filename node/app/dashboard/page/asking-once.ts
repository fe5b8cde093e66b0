/** For what does not change while it is shown, and may be too large to ask for again and again. */
import { useEffect, useState } from 'preact/hooks'
import type { Live } from './polling.ts'
import { describeFailure, type Session, useSession } from './session.ts'

/** It asks again when `key` changes. */
export function useAnswer<T>(ask: (session: Session, signal: AbortSignal) => Promise<T>, key: string): Live<T> {
  const session = useSession()
  const [answer, setAnswer] = useState<Live<T>>({})
  useEffect(() => {
    const leaving = new AbortController()
    const { signal } = leaving
    ask(session, signal).then(
      (data) => signal.aborted || setAnswer({ data }),
      (error) => signal.aborted || setAnswer({ refusal: describeFailure(error) }),
    )
    return () => leaving.abort()
  }, [session, key])
  return answer
}
