/** What users read about their jobs. It all comes from committed records, so nobody is told what a crash could undo. */

import type { SiteCaps } from '../../protocols/goals.ts'
import type { JobId } from '../../protocols/ids.ts'
import type { JobSpec } from '../../protocols/job-spec.ts'
import { treeOf } from '../../protocols/outcome.ts'
import type { State } from '../../protocols/rpc.ts'
import { indexesOf } from '../../src/model/jobs/parameters.ts'
import type { InstanceRecord } from '../../src/model/records/fleet.ts'
import type { HistoryRecord } from '../../src/model/records/history.ts'
import type {
  EarlierJob,
  EndedTask,
  JobProgress,
  JobRecord,
  ResultRecord,
  StageInputs,
  TaskRange,
  TaskRecord,
} from '../../src/model/records/home.ts'
import type { Sql, Value } from './sql.ts'

/** A job without its spec, which can be large. */
export interface JobSummary {
  position: number
  name: string
  user: string
  submittedMs: number
  deadlineMs: number | undefined
  budgetUsd: number
  siteCaps: SiteCaps
  progress: JobProgress
}

const SUMMARIES = `SELECT position, name, user, submitted_ms AS submittedMs, deadline_ms AS deadlineMs,
                          budget_usd AS budgetUsd, coalesce(site_caps, '{}') AS siteCaps, progress.record AS progress
                   FROM jobs JOIN progress ON progress.job = jobs.id`

/** The rows of job ?1's stages, whose ids go on with a dot. A slash is the character after that. */
export const OF_STAGES = `job > ?1 || '.' AND job < ?1 || '/'`

const LIVE = 'INDEXED BY live_tasks WHERE live = 1 AND state = ?3'
const STOPPED = "INDEXED BY stopped_tasks WHERE state IN ('failed', 'cancelled') AND state = ?3"

/** How to find the tasks in state ?3 without reading the million that succeeded. */
const TASKS_IN = {
  any: 'WHERE ?3 IS NULL',
  succeeded: 'WHERE state = ?3',
  failed: STOPPED,
  cancelled: STOPPED,
  pending: LIVE,
  queued: LIVE,
  running: LIVE,
}

/** What tasks can be sorted by. ?4 is the present time. */
const TASK_VALUES = {
  state: 'state',
  site: "record ->> 'site'",
  attempts: "nullif(record ->> 'started', 0)",
  runSeconds: `coalesce(record ->> 'ranMs', iif(state = 'running', ?4, record ->> 'endedMs') - (record ->> 'startedMs'))`,
  cpuSeconds: "record ->> '$.usage.cpuSeconds'",
  peakMemoryMiB: "record ->> '$.usage.peakMemoryMiB'",
}

const SPECS_KEPT = 8

export class JobQueries {
  readonly #sql: Sql
  /** Held weakly, as a sweep can be large. */
  readonly #recentSpecs = new Map<JobId, WeakRef<JobSpec>>()

  constructor(sql: Sql) {
    this.#sql = sql
  }

  summary(id: JobId): JobSummary | undefined {
    return this.#summaries('WHERE id = ?', id)[0]
  }

  userOf(id: JobId): string | undefined {
    return this.#sql.column<string>('SELECT user FROM jobs WHERE id = ?', id)[0]
  }

  /** Newest first, of one user or of all. */
  summariesBefore(position: number, state: State | undefined, limit: number, user?: string): JobSummary[] {
    const filter = 'position < ?1 AND (?2 IS NULL OR state = ?2) ORDER BY position DESC LIMIT ?3'
    if (user === undefined) return this.#summaries(`WHERE ${filter}`, position, state, limit)
    return this.#summaries(`WHERE user = ?4 AND ${filter}`, position, state, limit, user)
  }

  record(id: JobId): JobRecord | undefined {
    return this.#sql.records<JobRecord>('SELECT record FROM jobs WHERE id = ?', id)[0]
  }

  /** For callers that poll. It may be from before an update, a retry or a deletion, but a job's steps and tasks never change. */
  recentSpec(id: JobId): JobSpec | undefined {
    const specs = this.#recentSpecs
    const spec = specs.get(id)?.deref() ?? this.record(id)?.spec
    specs.delete(id)
    if (spec) specs.set(id, new WeakRef(spec))
    const [oldest] = specs.keys()
    if (oldest && specs.size > SPECS_KEPT) specs.delete(oldest)
    return spec
  }

  recordByKey(user: string, key: string): JobRecord | undefined {
    return this.#sql.records<JobRecord>('SELECT record FROM jobs WHERE user = ? AND idempotency_key = ?', user, key)[0]
  }

  /** Of the jobs that a spec comes after, those that have not been deleted. */
  awaitedBy({ after = [] }: JobSpec): EarlierJob[] {
    return after.flatMap(({ job, taskByTask }) => {
      const progress = this.summary(job)?.progress
      return progress ? { ...progress, indexes: taskByTask ? indexesOf(this.recentSpec(job)) : undefined } : []
    })
  }

  /** A workflow's stages that have opened, or are blocked. */
  stages(id: JobId): JobProgress[] {
    return this.#sql.records(`SELECT record FROM stages WHERE ${OF_STAGES}`, id)
  }

  stageInputs(id: JobId): StageInputs | undefined {
    return this.#sql.records<StageInputs>('SELECT record FROM stage_inputs WHERE job = ?', id)[0]
  }

  endedTasks({ job, from, count }: TaskRange): EndedTask[] {
    const rows = this.#sql.rows<{ task: number; state: State; site: string | null; outcome: string | null }>(
      `SELECT task, state, tasks.record ->> 'site' AS site, (
         SELECT json_remove(record -> 'outcome', '$.stdout', '$.stderr') FROM results WHERE state = 'succeeded'
         AND job = tasks.job AND task = tasks.task AND position = tasks.record ->> 'decidedBy') AS outcome
       FROM tasks WHERE job = ? AND task >= ? AND task < ? AND state IN ('succeeded', 'failed', 'cancelled')`,
      ...[job, from, from + count],
    )
    return rows.map(({ task, state, site, outcome }) => {
      return { task, state, site: site ?? undefined, outputs: treeOf(JSON.parse(outcome ?? '{}')) }
    })
  }

  endedBefore(beforeMs: number, limit: number): JobId[] {
    return this.#sql.column('SELECT job FROM progress WHERE ended_ms < ? LIMIT ?', beforeMs, limit)
  }

  /** Tasks that have been placed, in order. A negative limit is none. */
  tasksFrom(id: JobId, position: number, state: State | undefined, limit: number): TaskRecord[] {
    return this.#sql.records(
      `SELECT record FROM tasks ${TASKS_IN[state ?? 'any']} AND job = ?1 AND task >= ?2 ORDER BY task LIMIT ?4`,
      ...[id, position, state, limit],
    )
  }

  /** One value of each placed task between two positions. It is good for comparing, whatever its unit. */
  taskValues(
    id: JobId,
    from: number,
    to: number,
    name: keyof typeof TASK_VALUES,
    nowMs: number,
  ): { task: number; state: State; value: string | number | null }[] {
    return this.#sql.rows(
      `SELECT task, state, ${TASK_VALUES[name]} AS value FROM tasks WHERE job = ?1 AND task >= ?2 AND task < ?3 AND ?4 NOT NULL`,
      ...[id, from, to, nowMs],
    )
  }

  /** The first task between two positions of which some attempt left a file, a folder or a link. */
  firstWithOutputs(id: JobId, from: number, to: number): number | undefined {
    return this.#sql.column<number>(
      `SELECT task FROM results WHERE job = ? AND task >= ? AND task < ?
       AND coalesce(record -> '$.outcome.outputs[0]', record -> '$.outcome.foldersAndLinks[0]') NOT NULL
       ORDER BY task LIMIT 1`,
      ...[id, from, to],
    )[0]
  }

  task(id: JobId, position: number): TaskRecord | undefined {
    return this.#sql.records<TaskRecord>('SELECT record FROM tasks WHERE job = ? AND task = ?', id, position)[0]
  }

  /** Those of these tasks that have been placed, with their last results, less files and logs. */
  tasksAt(id: JobId, positions: number[], lastResults: number): { task: TaskRecord; results: ResultRecord[] }[] {
    const rows = this.#sql.rows<{ task: string; results: string }>(
      `SELECT record AS task, (
         SELECT json_group_array(json_remove(record, '$.outcome.outputs', '$.outcome.foldersAndLinks',
                                             '$.outcome.stdout', '$.outcome.stderr'))
         FROM results WHERE job = ?1 AND task = tasks.task AND position >= (tasks.record ->> 'results') - ?3) AS results
       FROM tasks WHERE job = ?1 AND task IN (SELECT value FROM json_each(?2))`,
      ...[id, JSON.stringify(positions), lastResults],
    )
    return rows.map((row) => ({ task: JSON.parse(row.task), results: JSON.parse(row.results) }))
  }

  /** With those of its stages. */
  liveTasks(id: JobId, limit: number): TaskRecord[] {
    const live = 'SELECT record FROM tasks INDEXED BY live_tasks WHERE live = 1'
    return this.#sql.records(`${live} AND job = ?1 UNION ALL ${live} AND ${OF_STAGES} LIMIT ?2`, id, limit)
  }

  results(id: JobId, position: number): ResultRecord[] {
    return this.#sql.records('SELECT record FROM results WHERE job = ? AND task = ? ORDER BY position', id, position)
  }

  history(id: JobId): HistoryRecord[] {
    const records = this.#sql.records<HistoryRecord>('SELECT record FROM history WHERE job = ?', id)
    return records.sort((a, b) => a.position - b.position)
  }

  /** Those that really were launched, the latest last. */
  endedInstances(limit: number): InstanceRecord[] {
    const query = `SELECT record FROM instances WHERE ended_ms IS NOT NULL AND record ->> 'id' IS NOT NULL
                   ORDER BY ended_ms DESC LIMIT ?`
    return this.#sql.records<InstanceRecord>(query, limit).reverse()
  }

  /** Those that the provider refused to launch, the latest first. */
  refusedLaunches(limit: number): InstanceRecord[] {
    const query = `SELECT record FROM instances WHERE ended_ms IS NOT NULL AND record ->> 'id' IS NULL
                   AND record ->> 'failure' IS NOT NULL ORDER BY ended_ms DESC LIMIT ?`
    return this.#sql.records(query, limit)
  }

  #summaries(filter: string, ...values: Value[]): JobSummary[] {
    return this.#sql
      .rows<Omit<JobSummary, 'siteCaps' | 'progress'> & { siteCaps: string; progress: string }>(
        `${SUMMARIES} ${filter}`,
        ...values,
      )
      .map((row) => ({
        ...row,
        deadlineMs: row.deadlineMs ?? undefined,
        siteCaps: JSON.parse(row.siteCaps),
        progress: JSON.parse(row.progress),
      }))
  }
}
