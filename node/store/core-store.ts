/** The core's records in SQLite: a turn's writes go in as one transaction, and a boot reads back the work in flight. */
import { type JobId, jobOf, type Sha256, type SiteId } from '../../protocols/ids.ts'
import { allInputs } from '../../protocols/job-spec.ts'
import { blobsOf } from '../../protocols/outcome.ts'
import type { Snapshot, Write } from '../../src/model/effects.ts'
import type { FleetRecord } from '../../src/model/records/fleet.ts'
import { isLive, type JobProgress, type JobRecord, jobState, type TaskRecord } from '../../src/model/records/home.ts'
import type { AttemptRecord, HostRecord } from '../../src/model/records/host.ts'
import { AuditLog } from './audit-log.ts'
import { FileUses } from './file-uses.ts'
import { JobQueries, OF_STAGES } from './job-queries.ts'
import type { Sql } from './sql.ts'
import { Usage } from './usage.ts'

const RESTORED = 'restored'

export class CoreStore {
  readonly #sql: Sql
  readonly #uses: FileUses
  readonly #usage: Usage
  readonly #audit: AuditLog
  readonly #self: SiteId

  constructor(sql: Sql, self: SiteId) {
    this.#sql = sql
    this.#uses = new FileUses(sql)
    this.#usage = new Usage(sql)
    this.#audit = new AuditLog(sql)
    this.#self = self
  }

  snapshot(): Snapshot {
    const sql = this.#sql
    const inFlight = sql.rows<{ record: string; progress: string }>(
      `SELECT jobs.record, progress.record AS progress FROM jobs JOIN progress ON progress.job = jobs.id
       WHERE jobs.id IN (SELECT job FROM progress WHERE ended_ms IS NULL
                         UNION SELECT substr(job, 1, instr(job || '.', '.') - 1) FROM tasks WHERE live = 1)
       ORDER BY jobs.position`,
    )
    const queries = new JobQueries(sql)
    const liveTasks = (id: JobId): TaskRecord[] =>
      sql.records('SELECT record FROM tasks INDEXED BY live_tasks WHERE job = ? AND live = 1', id)
    const jobs = inFlight.map((row) => {
      const record: JobRecord = JSON.parse(row.record)
      const progress: JobProgress = JSON.parse(row.progress)
      const stages = (record.spec.steps ? queries.stages(record.id) : []).map((stage) => {
        const tasks = liveTasks(stage.id)
        const isOver = stage.endedMs !== undefined && tasks.length === 0
        return { progress: stage, tasks, inputs: isOver ? undefined : queries.stageInputs(stage.id) }
      })
      return { record, progress, tasks: liveTasks(record.id), stages }
    })
    return {
      jobs,
      links: sql.records('SELECT record FROM links'),
      deletions: sql.records('SELECT record FROM deletions ORDER BY rowid'),
      experience: sql.records('SELECT record FROM experience'),
      host: sql.records<HostRecord>('SELECT record FROM host')[0],
      guests: sql.records('SELECT record FROM guests'),
      placements: sql.records('SELECT record FROM placements'),
      attempts: sql.records('SELECT record FROM attempts ORDER BY position'),
      instances: sql.records('SELECT record FROM instances WHERE ended_ms IS NULL'),
      accounts: sql.records('SELECT record FROM accounts'),
      fleet: sql.records<FleetRecord>('SELECT record FROM fleet')[0],
      restored: isMarkedAsBackup(sql),
    }
  }

  /** Returns the files that lost a holder. */
  commit(writes: Iterable<Write>, nowMs: number): Sha256[] {
    return this.#sql.transaction(() => [...writes].flatMap((write) => this.#apply(write, nowMs) ?? []))
  }

  /** For once the core has dealt with having been restored. */
  clearRestored(): void {
    this.#sql.run('DELETE FROM marks WHERE name = ?', RESTORED)
  }

  #apply(write: Write, nowMs: number): Sha256[] | undefined {
    const sql = this.#sql
    const uses = this.#uses
    const json = (): string => JSON.stringify(write.record)
    switch (write.kind) {
      case 'job': {
        const { id, user, name, submittedMs, deadlineMs, idempotency, spec } = write.record
        sql.run(
          `INSERT INTO jobs (id, user, name, submitted_ms, deadline_ms, budget_usd, idempotency_key, record, site_caps)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
           SET deadline_ms = excluded.deadline_ms, budget_usd = excluded.budget_usd, record = excluded.record,
               site_caps = excluded.site_caps`,
          ...[id, user, name, submittedMs, deadlineMs ?? null, spec.budgetUsd ?? 0, idempotency?.key ?? null, json()],
          spec.siteCaps ? JSON.stringify(spec.siteCaps) : null,
        )
        uses.add(`job:${id}`, allInputs(spec), nowMs)
        this.#audit.addJob(write.record)
        break
      }
      case 'progress': {
        const { id, endedMs } = write.record
        sql.run(
          'INSERT OR REPLACE INTO progress VALUES (?, ?, ?, ?)',
          id,
          jobState(write.record),
          endedMs ?? null,
          json(),
        )
        break
      }
      case 'stage':
        sql.run('INSERT OR REPLACE INTO stages VALUES (?, ?)', write.record.id, json())
        break
      case 'stage-inputs':
        sql.run('INSERT INTO stage_inputs VALUES (?, ?)', write.record.id, json())
        break
      case 'delete-stage':
        sql.run('DELETE FROM stages WHERE job = ?', write.record.id)
        break
      case 'task': {
        const { job, task, state } = write.record
        sql.run(
          'INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?)',
          job,
          task,
          state,
          Number(isLive(write.record)),
          json(),
        )
        break
      }
      case 'result': {
        const { job, task, position, outcome } = write.record
        sql.run('INSERT INTO results VALUES (?, ?, ?, ?)', job, task, position, json())
        uses.add(`job:${jobOf(job)}`, blobsOf(outcome), nowMs)
        break
      }
      case 'history':
        sql.run('INSERT OR REPLACE INTO history VALUES (?, ?, ?)', write.record.job, write.record.slot, json())
        break
      case 'link':
        sql.run('INSERT OR REPLACE INTO links VALUES (?, ?)', write.record.host.id, json())
        break
      case 'experience':
        sql.run('INSERT OR REPLACE INTO experience VALUES (?, ?)', write.record.kind, json())
        break
      case 'delete-experience':
        sql.run('DELETE FROM experience WHERE kind = ?', write.record.kind)
        break
      case 'delete-job': {
        const { id } = write.record
        sql.run('DELETE FROM jobs WHERE id = ?', id)
        for (const table of ['progress', 'tasks', 'results', 'fetched', 'history'])
          sql.run(`DELETE FROM ${table} WHERE job = ?`, id)
        for (const table of ['stages', 'stage_inputs', 'tasks', 'results', 'fetched'])
          sql.run(`DELETE FROM ${table} WHERE ${OF_STAGES}`, id)
        return uses.drop(`job:${id}`)
      }
      case 'deletion':
        sql.run('INSERT OR REPLACE INTO deletions VALUES (?, ?, ?)', write.record.host, write.record.job, json())
        break
      case 'delete-deletion':
        sql.run('DELETE FROM deletions WHERE host = ? AND job = ?', write.record.host, write.record.job)
        break
      case 'delete-guest-job':
        return uses.dropCache(write.record.home, write.record.job)
      case 'instance': {
        const { request, endedMs } = write.record
        sql.run('INSERT OR REPLACE INTO instances VALUES (?, ?, ?)', request.key, endedMs ?? null, json())
        break
      }
      case 'account':
        sql.run('INSERT OR REPLACE INTO accounts VALUES (?, ?)', write.record.name, json())
        break
      case 'fleet':
        sql.run('INSERT OR REPLACE INTO fleet VALUES (1, ?)', json())
        break
      case 'host':
        sql.run('INSERT OR REPLACE INTO host VALUES (1, ?)', json())
        break
      case 'usage':
        this.#usage.add(write.record, nowMs)
        break
      case 'guest-run':
        this.#audit.addGuestRun(write.record, nowMs)
        break
      case 'guest':
        sql.run('INSERT OR REPLACE INTO guests VALUES (?, ?)', write.record.home.id, json())
        break
      case 'placement': {
        const { home, number, template } = write.record
        sql.run('INSERT INTO placements VALUES (?, ?, ?)', home, number, json())
        if (home === this.#self) break
        uses.add(`placement:${home}:${number}`, template.inputs, nowMs)
        uses.cache(home, jobOf(write.record.job), template.inputs, nowMs)
        break
      }
      case 'delete-placement': {
        const { home, number, template } = write.record
        sql.run('DELETE FROM placements WHERE home = ? AND number = ?', home, number)
        return template.inputs.length > 0 ? uses.drop(`placement:${home}:${number}`) : undefined
      }
      case 'attempt':
        sql.run(
          'INSERT INTO attempts (id, record) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET record = excluded.record',
          ...[write.record.id, json()],
        )
        this.#holdFilesOf(write.record, nowMs)
        break
      case 'delete-attempt': {
        const { id, task, state } = write.record
        sql.run('DELETE FROM attempts WHERE id = ?', id)
        const made = state.phase === 'ended' ? blobsOf(state.outcome).map((blob) => blob.sha256) : []
        return task.inputs || made.length > 0 ? [...uses.drop(`attempt:${id}`), ...made] : undefined
      }
    }
    return undefined
  }

  /** The site's own attempts need no hold, as their job has one. */
  #holdFilesOf({ id, home, placement, task, state }: AttemptRecord, nowMs: number): void {
    if (home === this.#self) return
    const held = state.phase === 'ended' ? blobsOf(state.outcome) : state.phase === 'queued' ? task.inputs : undefined
    this.#uses.add(`attempt:${id}`, held ?? [], nowMs)
    const cached = state.phase === 'ended' ? task.feeds && state.outcome.outputs : held
    if (!cached) return
    const query = `SELECT record ->> 'job' FROM placements WHERE home = ? AND number = ?`
    for (const job of this.#sql.column<JobId>(query, home, placement)) this.#uses.cache(home, jobOf(job), cached, nowMs)
  }
}

/** Marks a copy of the database, so that a node which starts from it knows at once that it is behind. */
export function markAsBackup(copy: Sql): void {
  copy.run('INSERT OR IGNORE INTO marks VALUES (?)', RESTORED)
}

export function isMarkedAsBackup(sql: Sql): boolean {
  return sql.rows('SELECT 1 FROM marks WHERE name = ?', RESTORED).length > 0
}
