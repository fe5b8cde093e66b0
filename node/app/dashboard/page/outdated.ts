/** Which parts of the page show an old answer, so that it can say so once for all of them. */
import { useEffect, useState } from 'preact/hooks'

const answeredAt = new Map<object, string>()
const listeners = new Set<(oldest: string | undefined) => void>()

/** `at` is the time of the answer that the part still shows, or undefined once it is up to date or gone. */
export function noteOutdated(part: object, at: string | undefined): void {
  if (at === undefined) answeredAt.delete(part)
  else answeredAt.set(part, at)
  const [oldest] = [...answeredAt.values()].sort()
  for (const listener of listeners) listener(oldest)
}

/** The time of the oldest such answer, if there is one. */
export function useOutdatedAt(): string | undefined {
  const [oldest, setOldest] = useState<string | undefined>(undefined)
  useEffect(() => {
    listeners.add(setOldest)
    return () => listeners.delete(setOldest)
  }, [])
  return oldest
}
