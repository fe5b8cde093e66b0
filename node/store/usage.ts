/** What attempts have used, summed by the hour. It names no job, and so outlives them all. */
import type { UsageRow } from '../../protocols/rpc/usage.ts'
import type { UsageRecord } from '../../src/model/records/usage.ts'
import { HOUR_MS } from '../../src/policy/burst/billing.ts'
import type { Sql } from './sql.ts'

/** What is left out selects everything. */
export interface Selection {
  sinceMs?: number
  untilMs?: number
  site?: string
  user?: string
}

export class Usage {
  readonly #sql: Sql

  constructor(sql: Sql) {
    this.#sql = sql
  }

  /** Each hour gets its part of the run, so that a long task counts in the period in which it ran. */
  add({ kind, site, user, cpus, gpus, ranMs }: UsageRecord, endedMs: number): void {
    const startedMs = endedMs - ranMs
    const lastHour = Math.floor(endedMs / HOUR_MS)
    for (let hour = Math.floor(startedMs / HOUR_MS); hour <= lastHour; hour++) {
      const hours = (Math.min(endedMs, (hour + 1) * HOUR_MS) - Math.max(startedMs, hour * HOUR_MS)) / HOUR_MS
      this.#sql.run(
        `INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
         SET cpu_hours = cpu_hours + excluded.cpu_hours, gpu_hours = gpu_hours + excluded.gpu_hours,
             attempts = attempts + excluded.attempts`,
        ...[hour, kind, site, user, cpus * hours, gpus * hours, Number(hour === lastHour)],
      )
    }
  }

  rows({ sinceMs = 0, untilMs = Number.MAX_SAFE_INTEGER, site, user }: Selection): UsageRow[] {
    return this.#sql.rows(
      `SELECT kind, site, user, sum(cpu_hours) AS cpuHours, sum(gpu_hours) AS gpuHours, sum(attempts) AS attempts
       FROM usage WHERE hour >= ?1 AND hour < ?2 AND (?3 IS NULL OR site = ?3) AND (?4 IS NULL OR user = ?4)
       GROUP BY kind, site, user ORDER BY kind, site, user`,
      ...[Math.floor(sinceMs / HOUR_MS), Math.ceil(untilMs / HOUR_MS), site, user],
    )
  }
}
