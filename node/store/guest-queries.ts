/** What the owner reads about other sites' work here. */
import type { SiteId } from '../../protocols/ids.ts'
import type { GuestJob } from '../../protocols/rpc/usage.ts'
import type { Sql } from './sql.ts'

const PROGRAM_LENGTH = 200

/** Attempts are counted first, as a placement may be large. A workflow's stages count as one job. */
const GUEST_JOBS = `
  WITH held AS (
    SELECT record ->> 'home' AS home, record ->> 'placement' AS number,
           sum(record ->> '$.state.phase' = 'queued') AS queued,
           sum(record ->> '$.state.phase' != 'queued') AS running
    FROM attempts WHERE home != ?1 AND record ->> '$.state.phase' != 'ended' GROUP BY 1, 2)
  SELECT guests.record ->> '$.home.name' AS site, placed.record ->> 'user' AS user,
         substr(placed.record ->> 'job', 1, instr((placed.record ->> 'job') || '.', '.') - 1) AS jobId,
         sum(queued) AS queued, sum(running) AS running,
         sum(running * (placed.record ->> '$.shape.cpus') * ifnull(placed.record ->> '$.shape.nodes', 1)) AS cpus,
         sum(running * (placed.record ->> '$.shape.gpus') * ifnull(placed.record ->> '$.shape.nodes', 1)) AS gpus,
         min(placed.record ->> 'acceptedMs') AS acceptedMs,
         substr(ifnull((SELECT group_concat(value, ' ') FROM json_each(placed.record, '$.template.command')),
                       ifnull(placed.record ->> '$.template.script', '')), 1, ?2) AS program
  FROM held JOIN placements AS placed USING (home, number) JOIN guests USING (home)
  GROUP BY site, user, jobId ORDER BY acceptedMs`

export function guestJobs(sql: Sql, self: SiteId): GuestJob[] {
  return sql
    .rows<Omit<GuestJob, 'acceptedAt'> & { acceptedMs: number }>(GUEST_JOBS, self, PROGRAM_LENGTH)
    .map(({ acceptedMs, ...job }) => ({ ...job, acceptedAt: new Date(acceptedMs).toISOString() }))
}
