/** cloud.status, cloud.stop and cloud.resume. At a site with no cloud they find nothing to do. */

import { type JobId, jobOf } from '../../../../protocols/ids.ts'
import type { Result } from '../../../../protocols/rpc.ts'
import type { SiteConfig } from '../../../../protocols/site-config.ts'
import { OWNER } from '../../../../protocols/users.ts'
import type { InstanceRecord } from '../../../../src/model/records/fleet.ts'
import type { Driver } from '../../../site/driver.ts'
import type { Storage } from '../../../site/storage.ts'
import { isoTime } from '../../service/lookup.ts'
import type { Handlers } from '../json-rpc.ts'

export interface CloudComponents {
  config: Pick<SiteConfig, 'cloud'>
  driver: Pick<Driver, 'core' | 'commit'>
  storage: Pick<Storage, 'jobs'>
}

const ENDED_INSTANCES = 100
const REFUSED_LAUNCHES = 10

export function cloudHandlers({ config, driver, storage }: CloudComponents) {
  return {
    'cloud.status': (_params, { caller: { user } }) => {
      const { instances, ...month } = driver.core.cloud()
      // An instance that has ended has left the core, and is found in the database.
      const ended = storage.jobs.endedInstances(ENDED_INSTANCES).map((record) => present(record, record.costUsd ?? 0))
      const all = [...ended, ...instances.map(({ record, costUsd }) => present(record, costUsd))]
      const refused = storage.jobs.refusedLaunches(REFUSED_LAUNCHES).map(presentRefused)
      const isShown = ({ jobId }: { jobId: string | null }): boolean =>
        user === OWNER || (jobId !== null && storage.jobs.userOf(jobId as JobId) === user)
      return { instances: all.filter(isShown), refused: refused.filter(isShown), ...month }
    },
    'cloud.stop': async () => {
      if (!config.cloud) return { terminating: 0 }
      const terminating = driver.core.cloud().instances.length
      await driver.commit({ type: 'cloud-stop' })
      return { terminating }
    },
    'cloud.resume': async ({ spentUsd }) => {
      await driver.commit({ type: 'cloud-resume', spentUsd })
      return {}
    },
  } satisfies Partial<Handlers>
}

function present(record: InstanceRecord, costUsd: number): Result<'cloud.status'>['instances'][number] {
  return {
    id: record.id ?? null,
    type: record.request.type,
    state: record.state,
    market: record.request.market,
    jobId: record.job ? jobOf(record.job) : null,
    launchedAt: isoTime(record.launchedMs),
    endedAt: isoTime(record.endedMs),
    costUsd,
    failure: record.failure ?? null,
  }
}

function presentRefused(record: InstanceRecord): Result<'cloud.status'>['refused'][number] {
  const { type, market, jobId, launchedAt, failure } = present(record, 0)
  return { type, market, jobId, at: launchedAt, reason: failure ?? '' }
}
