/**
 * Which results their users have fetched, so that retention deletes no others.
 * A task's result is its outputs. If it has none, it is what the task printed to standard output.
 */
import type { JobId } from '../../protocols/ids.ts'
import type { ResultRecord } from '../../src/model/records/home.ts'
import type { Sql } from './sql.ts'

const HAS_OUTPUTS = `(results.record -> '$.outcome.outputs[0]' IS NOT NULL
                      OR results.record -> '$.outcome.foldersAndLinks[0]' IS NOT NULL)`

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
      `INSERT OR IGNORE INTO fetched SELECT job, task, position FROM results WHERE ${ofJob('?1')} AND ${HAS_OUTPUTS}`,
      job,
    )
  }

  markPrinted({ job, task, position }: ResultRecord): void {
    this.#sql.run(
      `INSERT OR IGNORE INTO fetched SELECT job, task, position FROM results
       WHERE job = ? AND task = ? AND position = ? AND NOT ${HAS_OUTPUTS}`,
      ...[job, task, position],
    )
  }

  /** The jobs that ended before then, and hold no result that is still to be fetched. */
  fullyFetchedBefore(beforeMs: number, limit: number): JobId[] {
    return this.#sql.column(
      `SELECT job FROM progress WHERE ended_ms < ? AND NOT EXISTS (
         SELECT 1 FROM results JOIN tasks USING (job, task) LEFT JOIN fetched USING (job, task, position)
         WHERE ${ofJob('progress.job')} AND fetched.job IS NULL
         AND results.position = coalesce(tasks.record ->> 'decidedBy', (tasks.record ->> 'results') - 1)
         AND (${HAS_OUTPUTS} OR results.record -> '$.outcome.stdout' IS NOT NULL)
       ) LIMIT ?`,
      ...[beforeMs, limit],
    )
  }
}
