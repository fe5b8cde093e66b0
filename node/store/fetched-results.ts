/**
 * Which results their users have fetched, so that retention deletes no others.
 * A task's result is its outputs and what it printed to standard output. If it has neither, it is its standard error.
 */
import type { LogName } from '../../protocols/files.ts'
import type { JobId } from '../../protocols/ids.ts'
import type { ResultRecord } from '../../src/model/records/home.ts'
import type { Sql } from './sql.ts'

const HAS_OUTPUTS = `(results.record -> '$.outcome.outputs[0]' IS NOT NULL
                      OR results.record -> '$.outcome.foldersAndLinks[0]' IS NOT NULL)`

const has = (log: LogName): string => `results.record -> '$.outcome.${log}' IS NOT NULL`

const lacks = (part: LogName | 'outputs'): string => `NOT EXISTS (SELECT 1 FROM fetched
  WHERE (job, task, position, part) = (results.job, results.task, results.position, '${part}'))`

/** Those of a job, and of its stages, whose ids are the job's, a dot and a number. */
const ofJob = (id: string): string => `results.job >= ${id} AND results.job < ${id} || '/'
  AND (results.job = ${id} OR results.job > ${id} || '.')`

export class FetchedResults {
  readonly #sql: Sql

  constructor(sql: Sql) {
    this.#sql = sql
  }

  markOutputs(job: JobId): void {
    this.#sql.run(
      `INSERT OR IGNORE INTO fetched SELECT job, task, position, 'outputs' FROM results
       WHERE ${ofJob('?1')} AND ${HAS_OUTPUTS}`,
      job,
    )
  }

  mark({ job, task, position }: ResultRecord, part: LogName | 'outputs'): void {
    this.#sql.run('INSERT OR IGNORE INTO fetched VALUES (?, ?, ?, ?)', job, task, position, part)
  }

  /** The jobs that ended before then, and hold no result that is still to be fetched. */
  fullyFetchedBefore(beforeMs: number, limit: number): JobId[] {
    return this.#sql.column(
      `SELECT job FROM progress WHERE ended_ms < ? AND NOT EXISTS (
         SELECT 1 FROM results JOIN tasks USING (job, task)
         WHERE ${ofJob('progress.job')}
         AND results.position = coalesce(tasks.record ->> 'decidedBy', (tasks.record ->> 'results') - 1)
         AND ((${HAS_OUTPUTS} AND ${lacks('outputs')}) OR (${has('stdout')} AND ${lacks('stdout')})
           OR (NOT ${HAS_OUTPUTS} AND NOT ${has('stdout')} AND ${has('stderr')} AND ${lacks('stderr')}))
       ) LIMIT ?`,
      ...[beforeMs, limit],
    )
  }
}
