/** Several transfers at once, of which none goes on once the job that they serve has failed. */
import pMap from 'p-map'

/** The first failure aborts the others, and is thrown once they have cleaned up. */
export async function mapOrAbort<Item, Result>(
  items: Iterable<Item>,
  concurrency: number,
  signal: AbortSignal,
  work: (item: Item, signal: AbortSignal) => Promise<Result>,
): Promise<Result[]> {
  const underway = new Map<Promise<Result>, AbortController>()
  const abortAll = (): void => {
    for (const controller of underway.values()) controller.abort(signal.reason)
  }
  const start = (item: Item): Promise<Result> => {
    signal.throwIfAborted()
    const controller = new AbortController()
    const working = work(item, controller.signal)
    underway.set(working, controller)
    return working.finally(() => underway.delete(working))
  }
  signal.addEventListener('abort', abortAll)
  try {
    return await pMap(items, start, { concurrency })
  } finally {
    signal.removeEventListener('abort', abortAll)
    abortAll()
    await Promise.allSettled(underway.keys())
  }
}
