/** An instance is kept for the job that it was launched for while that has tasks to start. Then others may fill it. */
import { digest } from '../digest.ts'
import type { Fleet } from './state.ts'

export function reserveInstances({ instances, home, host }: Fleet): void {
  for (const [key, { record }] of instances) {
    const pool = host.pools.get(key)
    if (!pool) continue
    const { pending = 0, queued = 0 } = (record.job && home.submitted(record.job)?.progress.counts) || {}
    const reservedFor = record.job && pending + queued > 0 ? digest(record.job) : undefined
    if (reservedFor === pool.reservedFor) continue
    pool.reservedFor = reservedFor
    host.forecasts.clear()
    host.mayStart = true
  }
}
