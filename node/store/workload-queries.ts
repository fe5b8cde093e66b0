/** How much unfinished work a site has, in all. The cost follows that work, and not the site's history. */
import type { SiteId } from '../../protocols/ids.ts'
import type { Sql } from './sql.ts'

export interface Workload {
  /** The site's own users' jobs, wherever they run. */
  jobs: { state: string; count: number }[]
  /** The tasks of those jobs. */
  tasks: { state: string; count: number }[]
  /** What the site holds as a host. */
  attempts: { origin: 'home' | 'guest'; state: 'queued' | 'running'; count: number; cpus: number }[]
}

const JOBS = 'SELECT state, count(*) AS count FROM progress WHERE ended_ms IS NULL GROUP BY state'

const TASKS = `SELECT counts.key AS state, sum(counts.value) AS count
               FROM progress, json_each(record, '$.counts') AS counts WHERE ended_ms IS NULL GROUP BY 1`

/** Attempts are counted first, as a placement may be large. */
const ATTEMPTS = `
  WITH held AS (
    SELECT record ->> 'home' AS home, record ->> 'placement' AS number, count(*) AS count,
           iif(record ->> '$.state.phase' = 'queued', 'queued', 'running') AS state
    FROM attempts WHERE record ->> '$.state.phase' != 'ended' GROUP BY home, number, state)
  SELECT iif(home = ?, 'home', 'guest') AS origin, state, sum(count) AS count,
         sum(count * (record ->> '$.shape.cpus') * ifnull(record ->> '$.shape.nodes', 1)) AS cpus
  FROM held JOIN placements USING (home, number) GROUP BY origin, state`

export function workload(sql: Sql, self: SiteId): Workload {
  return { jobs: sql.rows(JOBS), tasks: sql.rows(TASKS), attempts: sql.rows(ATTEMPTS, self) }
}
