/** Joins the local runner to the core. */
import { type Sha256, WorkerId } from '../../protocols/ids.ts'
import { blobsOf } from '../../protocols/outcome.ts'
import type { Machine } from '../../protocols/worker.ts'
import { LocalRunner } from '../runners/local-runner.ts'
import type { Site } from './site.ts'

/** One name across restarts: the worker's memory is its folder, not its process. */
const LOCAL = WorkerId.parse('local')

export function localWorker(site: Site, machine: Machine): LocalRunner {
  const { folder, log, storage } = site
  /** For each file that is taken in, how many outcomes that name it are not yet committed. */
  let uncommitted = new Map<Sha256, number>()
  return new LocalRunner({
    folder,
    log,
    adopt(file, blob): Promise<void> {
      uncommitted.set(blob.sha256, (uncommitted.get(blob.sha256) ?? 0) + 1)
      storage.pin(uncommitted, [blob.sha256])
      return storage.blobs.adopt(file, blob)
    },
    onUp: (held) => site.driver.dispatch({ type: 'worker-up', worker: LOCAL, machine, held }),
    onDown(): void {
      site.driver.dispatch({ type: 'worker-down', worker: LOCAL })
      site.driver.endTurn()
      storage.unpin(uncommitted)
      uncommitted = new Map()
    },
    onStarted: (attempt) => site.driver.dispatch({ type: 'attempt-started', attempt }),
    async onEnded(attempt, outcome): Promise<void> {
      const counts = uncommitted
      // After a failed commit the worker reports the attempt again.
      await site.driver.commit({ type: 'attempt-ended', attempt, outcome }).catch(() => {})
      for (const sha256 of new Set(blobsOf(outcome).map((blob) => blob.sha256))) {
        const left = (counts.get(sha256) ?? 0) - 1
        if (left > 0) counts.set(sha256, left)
        else if (counts.delete(sha256)) storage.unpin(counts, [sha256])
      }
    },
  })
}
