/** Limits a whole call. An SDK's own timeouts cover neither the search for credentials nor a reply that stalls halfway. */
import { raceSignal } from 'race-signal'

const DEADLINE_SECONDS = 60

export async function withDeadline<T>(
  signal: AbortSignal,
  call: (options: { abortSignal: AbortSignal }) => Promise<T>,
): Promise<T> {
  signal.throwIfAborted()
  const own = new AbortController()
  const abort = (): void => own.abort(signal.reason)
  const timer = setTimeout(() => own.abort(new Error(`silent for ${DEADLINE_SECONDS} s`)), DEADLINE_SECONDS * 1000)
  signal.addEventListener('abort', abort)
  try {
    return await raceSignal(call({ abortSignal: own.signal }), own.signal)
  } finally {
    clearTimeout(timer)
    signal.removeEventListener('abort', abort)
  }
}
