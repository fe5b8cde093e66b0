/** Periodically deletes jobs past their retention, old entries of the audit log, and files that nobody needs. */

import { setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from 'pino'
import type { JobId } from '../../protocols/ids.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Clock } from './clock.ts'
import type { Driver } from './driver.ts'
import type { Storage } from './storage.ts'

const CLEANUP_MS = 60_000
const SWEEP_MS = 6 * 3_600_000
const AUDIT_MS = 400 * 86_400_000
const JOBS_PER_COMMIT = 100

interface CleanupComponents {
  config: Pick<SiteConfig, 'storage'>
  storage: Storage
  driver: Pick<Driver, 'flush' | 'commit'>
  clock: Clock
  log: Logger
}

/** Runs until the signal aborts. */
export async function cleanUpPeriodically(site: CleanupComponents, signal: AbortSignal): Promise<void> {
  const { storage, clock, config, log } = site
  const retentionMs = config.storage.retention * 1000
  const unfetchedMs = (config.storage.unfetchedRetention ?? Infinity) * 1000
  let sweptMs = -Infinity
  while (!signal.aborted) {
    try {
      storage.keepRoomInReserve()
      storage.scrub()
      await deleteAll(
        site,
        () => storage.fetched.fullyFetchedBefore(clock.nowMs() - retentionMs, JOBS_PER_COMMIT),
        signal,
      )
      await deleteAll(site, () => storage.jobs.endedBefore(clock.nowMs() - unfetchedMs, JOBS_PER_COMMIT), signal)
      storage.deleteTesTasks(storage.tes.joblessEndedBefore(clock.nowMs() - Math.min(retentionMs, unfetchedMs)))
      storage.audit.prune(clock.nowMs() - Math.max(retentionMs, AUDIT_MS))
      if (clock.nowMs() - sweptMs >= SWEEP_MS) {
        sweptMs = clock.nowMs()
        await storage.sweep(sweptMs, signal)
      }
    } catch (error) {
      log.warn({ err: error }, 'housekeeping failed, and will be tried again')
    }
    await sleep(Math.min(CLEANUP_MS, retentionMs / 2, unfetchedMs / 2), undefined, { signal }).catch(() => {})
  }
}

async function deleteAll(
  { driver, storage, log }: CleanupComponents,
  next: () => JobId[],
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    driver.flush()
    const jobs = next()
    if (jobs.length === 0) return
    const sitesOf = (job: JobId): string[] => storage.jobs.summary(job)?.progress.sites.map(({ name }) => name) ?? []
    await Promise.all(jobs.map((job) => driver.commit({ type: 'delete', job, sites: sitesOf(job) })))
    log.info({ jobs }, 'deleted jobs that were past their retention')
  }
}
