/** The jobs and steps whose end their users want to be told of, and which end was last told. A retry leads to another. */
import type { JobId } from '../../protocols/ids.ts'
import { idOf, stagesOf } from '../../src/model/jobs/stages.ts'
import type { JobRecord } from '../../src/model/records/home.ts'
import type { Sql } from './sql.ts'

export interface Notification {
  job: JobId
  /** Empty for the whole job. */
  step: string
  text: string
  endedMs: number
  /** The JSON of the progress that has ended: the step's last round's, or else the job's. */
  progress: string
}

/** A step that never opened ends with its job. */
const DUE = `
  SELECT job, step, text, endedMs, progress FROM (
    SELECT notifications.job, step, text, told_ms, coalesce(stages.record, progress.record) AS progress,
           coalesce(stages.record, progress.record) ->> 'endedMs' AS endedMs
    FROM notifications JOIN progress USING (job) LEFT JOIN stages ON stages.job = stage)
  WHERE endedMs IS NOT NULL AND endedMs IS NOT told_ms`

export class Notifications {
  readonly #sql: Sql

  constructor(sql: Sql) {
    this.#sql = sql
  }

  add({ id, spec }: JobRecord): void {
    const insert = 'INSERT OR IGNORE INTO notifications VALUES (?, ?, ?, ?, NULL)'
    if (spec.notify) this.#sql.run(insert, id, '', null, spec.notify)
    if (!Object.values(spec.steps ?? {}).some((step) => step.notify)) return
    for (const stage of stagesOf(spec)) {
      const text = stage.round === stage.rounds && spec.steps?.[stage.step]?.notify
      if (text) this.#sql.run(insert, id, stage.step, idOf(id, stage), text)
    }
  }

  /** Of one job, or of all. */
  due(job?: JobId): Notification[] {
    return job ? this.#sql.rows(`${DUE} AND job = ?`, job) : this.#sql.rows(DUE)
  }

  markTold({ job, step, endedMs }: Notification): void {
    this.#sql.run('UPDATE notifications SET told_ms = ? WHERE job = ? AND step = ?', endedMs, job, step)
  }
}
