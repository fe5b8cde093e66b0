/** Runs replays side by side, a thread for each core, and reports each as it ends. The first failure ends them all. */
import { once } from 'node:events'
import { availableParallelism } from 'node:os'
import { getHeapStatistics } from 'node:v8'
import { Worker } from 'node:worker_threads'
import { note } from '../../../node/app/cli/output.ts'
import { ActionError, errorCode } from '../../../node/base/errors.ts'
import type { TraceJob } from '../../traces/swf.ts'
import { inSeconds } from '../trace/figures.ts'
import type { ReplayOptions } from '../trace/replay.ts'
import type { Summary } from './summary.ts'

/** The summaries come in the order of `replays`, whichever thread was quicker. */
export async function replayAll(jobs: TraceJob[], replays: ReplayOptions[]): Promise<Summary[]> {
  const summaries: Summary[] = []
  const waiting = replays.entries()
  let done = 0
  const feed = async (thread: Worker): Promise<void> => {
    for (const [at, options] of waiting) {
      thread.postMessage(options)
      const [summary] = await once(thread, 'message')
      summaries[at] = summary
      const { scenario, policy, seed } = options
      const wait = inSeconds(summary.metrics.meanWaitSeconds)
      note(`[${++done}/${replays.length}] ${scenario}, ${policy}, seed ${seed}: mean wait ${wait}`)
    }
  }

  const threads = Array.from(
    { length: Math.min(availableParallelism(), replays.length) },
    () => new Worker(new URL('./replay-thread.js', import.meta.url), { workerData: jobs }),
  )
  try {
    await Promise.all(threads.map(feed))
    return summaries
  } catch (error) {
    if (errorCode(error) !== 'ERR_WORKER_OUT_OF_MEMORY') throw error
    const doubleMiB = 2 * Math.ceil(getHeapStatistics().heap_size_limit / 2 ** 20)
    throw new ActionError(
      `a replay ran out of memory: use a part of the log, or set NODE_OPTIONS=--max-old-space-size=${doubleMiB}`,
    )
  } finally {
    await Promise.all(threads.map((thread) => thread.terminate()))
  }
}
