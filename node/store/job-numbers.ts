/** The numbers that batch scripts' jobs have for ids. The last one outlasts its job, so that none is given twice. */
import type { JobId } from '../../protocols/ids.ts'
import { countTasks } from '../../protocols/job-parts.ts'
import { taskNumberOf } from '../../src/model/jobs/batch-script.ts'
import type { JobRecord } from '../../src/model/records/home.ts'
import type { Sql } from './sql.ts'

export class JobNumbers {
  readonly #sql: Sql

  constructor(sql: Sql) {
    this.#sql = sql
  }

  add({ id, spec }: JobRecord): void {
    const last = spec.batchScript && taskNumberOf(id, countTasks(spec) - 1)
    if (last) this.#sql.run('UPDATE job_numbers SET last = max(last, ?)', last)
  }

  last(): number {
    return this.#sql.column<number>('SELECT last FROM job_numbers')[0] ?? 0
  }

  /** The job with the highest number below this one. Digits sort before the colon, and letters after it. */
  jobBelow(number: number): JobId | undefined {
    const query =
      "SELECT id FROM jobs WHERE id < ':' AND CAST(id AS INTEGER) < ? ORDER BY CAST(id AS INTEGER) DESC LIMIT 1"
    return this.#sql.column<JobId>(query, number)[0]
  }
}
