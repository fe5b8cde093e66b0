/** Finds the job or the page that a request names, or says that there is no such thing. */

import type { JobId } from '../../../protocols/ids.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import type { JobRecord } from '../../../src/model/records/home.ts'
import { InputError } from '../../base/errors.ts'
import type { Clock } from '../../site/clock.ts'
import type { Driver } from '../../site/driver.ts'
import type { Storage } from '../../site/storage.ts'
import type { JobSummary } from '../../store/job-queries.ts'
import { NotFoundError } from './errors.ts'

export interface JobSource {
  config: Pick<SiteConfig, 'name'>
  storage: Pick<Storage, 'jobs'>
}
/** Queries read the database, so that they never show what a crash could undo. The core adds only what is not stored. */
export type QueryComponents = JobSource & { driver: Pick<Driver, 'core'>; clock: Clock }
export type ChangeComponents = QueryComponents & {
  driver: Pick<Driver, 'commit' | 'flush'>
  storage: Pick<Storage, 'removals'>
}

export type OfJob = { jobId: JobId }

export function summaryOf(site: JobSource, id: JobId): JobSummary {
  return site.storage.jobs.summary(id) ?? noSuchJob(site, id)
}

export function recordOf(site: JobSource, id: JobId): JobRecord {
  return site.storage.jobs.record(id) ?? noSuchJob(site, id)
}

export function noSuchJob(site: JobSource, id: JobId): never {
  throw new NotFoundError(`${site.config.name} has no job ${id}: \`peerbatch jobs\` lists those that it has`)
}

export function positionAt(cursor: string | null | undefined): number | undefined {
  if (cursor === null || cursor === undefined) return undefined
  if (!/^\d{1,15}$/.test(cursor)) throw new InputError('cursor: give the nextCursor of the page before, or none')
  return Number(cursor)
}

export function isoTime(ms: number): string
export function isoTime(ms: number | undefined): string | null
export function isoTime(ms: number | undefined): string | null {
  return ms === undefined ? null : new Date(ms).toISOString()
}
