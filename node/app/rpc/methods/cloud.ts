/** cloud.status, cloud.stop and cloud.resume. At a site with no cloud they find nothing to do. */
import { type JobId, jobOf } from '../../../../protocols/ids.ts'
import type { Result } from '../../../../protocols/rpc.ts'
import { OWNER } from '../../../../protocols/users.ts'
import type { InstanceRecord } from '../../../../src/model/records/fleet.ts'
import type { Site } from '../../../site/site.ts'
import { isoTime } from './lookup.ts'

const ENDED_INSTANCES = 100

type Status = Result<'cloud.status'>

/** The turn ends first, so that an instance that has just ended is in the database once it has left the core. */
export function cloudStatus({ driver, storage }: Site, user: string): Status {
  driver.flush()
  const { instances, ...month } = driver.core.cloud()
  const ended = storage.jobs.endedInstances(ENDED_INSTANCES).map((record) => present(record, record.costUsd ?? 0))
  const all = [...ended, ...instances.map(({ record, costUsd }) => present(record, costUsd))]
  const isTheirs = (job: string | null): boolean => job !== null && storage.jobs.userOf(job as JobId) === user
  return { instances: all.filter(({ jobId }) => user === OWNER || isTheirs(jobId)), ...month }
}

function present(record: InstanceRecord, costUsd: number): Status['instances'][number] {
  return {
    id: record.id ?? null,
    type: record.request.type,
    state: record.state,
    market: record.request.market,
    jobId: record.job ? jobOf(record.job) : null,
    launchedAt: new Date(record.launchedMs).toISOString(),
    endedAt: isoTime(record.endedMs),
    costUsd,
  }
}

export async function stopCloud({ config, driver }: Site): Promise<Result<'cloud.stop'>> {
  if (!config.cloud) return { terminating: 0 }
  const terminating = driver.core.cloud().instances.length
  await driver.commit({ type: 'cloud-stop' })
  return { terminating }
}

export async function resumeCloud({ driver }: Site, spentUsd?: number): Promise<Result<'cloud.resume'>> {
  await driver.commit({ type: 'cloud-resume', spentUsd })
  return {}
}
