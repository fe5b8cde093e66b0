/** Finds what a call names, or says that there is no such thing. */
import type { JobId } from '../../../../protocols/ids.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import type { JobRecord } from '../../../../src/model/records/home.ts'
import { InputError } from '../../../base/errors.ts'
import type { Site } from '../../../site/site.ts'
import type { JobSummary } from '../../../store/job-queries.ts'

export function summaryOf(site: Site, id: JobId): JobSummary {
  return site.storage.jobs.summary(id) ?? noSuchJob(site, id)
}

export function recordOf(site: Site, id: JobId): JobRecord {
  return site.storage.jobs.record(id) ?? noSuchJob(site, id)
}

export function noSuchJob(site: Site, id: JobId): never {
  throw new RpcError(
    RPC_ERROR.notFound,
    `${site.config.name} has no job ${id}: \`peerbatch jobs\` lists those that it has`,
  )
}

export function positionAt(cursor: string | null | undefined): number | undefined {
  if (cursor === null || cursor === undefined) return undefined
  if (!/^\d{1,15}$/.test(cursor)) throw new InputError('cursor: give the nextCursor of the page before, or none')
  return Number(cursor)
}

export function isoTime(ms: number | undefined): string | null {
  return ms === undefined ? null : new Date(ms).toISOString()
}
