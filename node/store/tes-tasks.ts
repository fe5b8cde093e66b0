/** Tasks that came by TES. Each becomes the job of the same id once its image and inputs are here, and is deleted with it. */
import type { Blob } from '../../protocols/files.ts'
import type { JobId, Sha256 } from '../../protocols/ids.ts'
import type { TesState, TesTask } from '../../protocols/tes.ts'
import type { OutputFileLog } from '../../protocols/tes-replies.ts'
import { FileUses } from './file-uses.ts'
import type { Sql } from './sql.ts'

export interface TesSummary {
  position: number
  id: JobId
  user: string
  state: TesState
  createdMs: number
}

export interface TesRecord {
  /** Without its inputs' content. */
  task: TesTask
  /** That content, by the input's position. */
  contents: Record<number, Blob>
  /** Of its creation and preparation. */
  remarks: string[]
}

export interface TesEnding {
  state: TesState
  atMs: number
  /** The end of its job that this is about. A retry of the job leads to another. */
  jobEndedMs?: number
  outputs: OutputFileLog[]
  remarks: string[]
}

export interface TesFilter {
  /** Undefined for everybody's. */
  user?: string
  namePrefix: string
  state?: TesState
  /** An empty value matches any. */
  tags: [key: string, value: string][]
}

const WITH_JOBS = 'tes_tasks LEFT JOIN progress ON progress.job = tes_tasks.id'
const HAS_ENDED = '(end_state IS NOT NULL AND job_ended_ms IS progress.ended_ms)'

/** A task whose job has ended is RUNNING until its outputs are in place. */
const STATE = `CASE
  WHEN ${HAS_ENDED} THEN end_state
  WHEN progress.job IS NULL THEN 'INITIALIZING'
  WHEN progress.state IN ('pending', 'queued') THEN 'QUEUED'
  WHEN progress.state = 'cancelled' THEN 'CANCELED'
  ELSE 'RUNNING' END`

const SUMMARIES = `SELECT position, id, user, ${STATE} AS state, created_ms AS createdMs FROM ${WITH_JOBS}`
const DUE = `${SUMMARIES} WHERE NOT ${HAS_ENDED} AND (progress.job IS NULL OR progress.ended_ms IS NOT NULL)`

const MATCHES = `position < ?1 AND substr(name, 1, length(?3)) = ?3 AND (?4 IS NULL OR ${STATE} = ?4)
  AND NOT EXISTS (SELECT 1 FROM json_each(?5) AS wanted WHERE NOT EXISTS (
    SELECT 1 FROM json_each(tags) AS tag WHERE tag.key = wanted.value ->> 0 AND wanted.value ->> 1 IN ('', tag.value)))
  ORDER BY position DESC LIMIT ?2`

export class TesTasks {
  readonly #sql: Sql

  constructor(sql: Sql) {
    this.#sql = sql
  }

  add(id: JobId, user: string, record: TesRecord, nowMs: number): void {
    const { name = '', tags = {} } = record.task
    const files = Object.values(record.contents).filter(({ sizeBytes }) => sizeBytes > 0)
    this.#sql.transaction(() => {
      this.#sql.run(
        'INSERT INTO tes_tasks (id, user, created_ms, name, tags, record) VALUES (?, ?, ?, ?, ?, ?)',
        ...[id, user, nowMs, name, JSON.stringify(tags), JSON.stringify(record)],
      )
      new FileUses(this.#sql).add(`tes:${id}`, files, nowMs)
    })
  }

  update(id: JobId, record: TesRecord): void {
    this.#sql.run('UPDATE tes_tasks SET record = ? WHERE id = ?', JSON.stringify(record), id)
  }

  end(id: JobId, ending: TesEnding): void {
    this.#sql.run(
      'UPDATE tes_tasks SET end_state = ?, job_ended_ms = ?, ending = ? WHERE id = ?',
      ...[ending.state, ending.jobEndedMs, JSON.stringify(ending), id],
    )
  }

  summary(id: string): TesSummary | undefined {
    return this.#sql.rows<TesSummary>(`${SUMMARIES} WHERE id = ?`, id)[0]
  }

  record(id: JobId): TesRecord | undefined {
    return this.#sql.records<TesRecord>('SELECT record FROM tes_tasks WHERE id = ?', id)[0]
  }

  ending(id: JobId): TesEnding | undefined {
    return this.#sql.records<TesEnding>(`SELECT ending FROM ${WITH_JOBS} WHERE id = ? AND ${HAS_ENDED}`, id)[0]
  }

  /** Newest first. */
  before(position: number, { user, namePrefix, state, tags }: TesFilter, limit: number): TesSummary[] {
    const values = [position, limit, namePrefix, state, JSON.stringify(tags)]
    if (user === undefined) return this.#sql.rows(`${SUMMARIES} WHERE ${MATCHES}`, ...values)
    return this.#sql.rows(`${SUMMARIES} WHERE user = ?6 AND ${MATCHES}`, ...values, user)
  }

  /** The tasks that wait for the node: to be made a job, or to have their outputs put in place. All of them, or this one. */
  due(id?: JobId): TesSummary[] {
    return id ? this.#sql.rows(`${DUE} AND id = ?`, id) : this.#sql.rows(`${DUE} ORDER BY position`)
  }

  countInitializing(user: string): number {
    const query = `SELECT count(*) FROM ${WITH_JOBS} WHERE user = ? AND end_state IS NULL AND progress.job IS NULL`
    return this.#sql.column<number>(query, user)[0] ?? 0
  }

  /** The tasks that ended before this time without ever becoming a job. */
  joblessEndedBefore(ms: number): JobId[] {
    const jobless = 'end_state IS NOT NULL AND job_ended_ms IS NULL'
    return this.#sql.column(
      `SELECT id FROM tes_tasks WHERE ${jobless} AND created_ms < ?1 AND ending ->> 'atMs' < ?1`,
      ms,
    )
  }

  /** For tasks without a job. Returns the files that they held. */
  delete(ids: JobId[]): Sha256[] {
    return this.#sql.transaction(() =>
      ids.flatMap((id) => {
        const held = new FileUses(this.#sql).drop(`tes:${id}`)
        this.#sql.run('DELETE FROM tes_tasks WHERE id = ?', id)
        return held
      }),
    )
  }
}
