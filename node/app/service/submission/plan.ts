/** Estimates a job without running it. The core asks for offers as it would for a real job, but stores nothing. */
import { JobId } from '../../../../protocols/ids.ts'
import { allInputs, type JobSpec } from '../../../../protocols/job-spec.ts'
import type { Result } from '../../../../protocols/rpc.ts'
import { withDefaults } from '../../../../src/model/jobs/defaults.ts'
import type { Quotes } from '../../../site/quotes.ts'
import type { Storage } from '../../../site/storage.ts'
import type { Call } from '../access.ts'
import { homePathsOf } from './home-paths.ts'
import { type NewJobComponents, newJobRecord } from './job-record.ts'
import { assertPlaceable } from './site-names.ts'

export type PlanComponents = NewJobComponents & { storage: Pick<Storage, 'sizeFor'>; quotes: Pick<Quotes, 'ask'> }

/** No real job's id has a vowel. */
const NO_JOB = JobId.parse('plannedonly')

export async function plan(site: PlanComponents, written: JobSpec, call: Call): Promise<Result<'job.plan'>> {
  const { user } = call.caller
  const { spec } = withDefaults(written, site.config.defaults)
  assertPlaceable(site, spec)
  await site.refreshLoads()
  const sizes = allInputs(spec).map(({ sha256 }) => [sha256, site.storage.sizeFor(user, sha256) ?? 0])
  const homePaths = await homePathsOf(site, user, written, spec)
  const job = { id: NO_JOB, user, name: spec.name ?? 'plan', spec, inputBytes: Object.fromEntries(sizes), ...homePaths }
  return site.quotes.ask(newJobRecord(site, job), call.signal)
}
