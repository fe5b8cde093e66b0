/** cloud.status: the core's live instances and money, after the latest that have ended. */
import type { Result } from '../../protocols/rpc.ts'
import type { Site } from './site.ts'

const ENDED_SHOWN = 100

export function cloudStatus({ driver, storage }: Site): Result<'cloud.status'> {
  driver.endTurn()
  const view = driver.core.cloud()
  const ended = storage.jobs.endedInstances(ENDED_SHOWN).map((record) => ({ record, costUsd: record.costUsd ?? 0 }))
  const instances = [...ended, ...view.instances].map(({ record, costUsd }) => ({
    id: record.id ?? null,
    type: record.request.type,
    state: record.state,
    market: record.request.market,
    jobId: record.job ?? null,
    launchedAt: new Date(record.launchedMs).toISOString(),
    endedAt: record.endedMs === undefined ? null : new Date(record.endedMs).toISOString(),
    costUsd,
  }))
  return { ...view, instances }
}
