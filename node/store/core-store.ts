/** The core's records in SQLite: a turn's writes go in as one transaction, and a boot reads back the work in flight. */

import { type JobId, jobOf, type Sha256, type SiteId } from '../../protocols/ids.ts'
import { allInputs, allTrees } from '../../protocols/job-parts.ts'
import { blobsOf } from '../../protocols/outcome.ts'
import { treesOf } from '../../protocols/software-rules.ts'
import type { Snapshot, Write } from '../../src/model/effects.ts'
import { isLive, jobState } from '../../src/model/records/home.ts'
import type { AttemptRecord } from '../../src/model/records/host.ts'
import { type SnapshotSource, type Tables, takeSnapshot } from '../../src/model/snapshot.ts'
import { AuditLog } from './audit-log.ts'
import { FileUses } from './file-uses.ts'
import { JobNumbers } from './job-numbers.ts'
import { JobQueries, OF_STAGES } from './job-queries.ts'
import { Notifications } from './notifications.ts'
import type { Sql, Value } from './sql.ts'
import { StoredTrees } from './stored-trees.ts'
import { Usage } from './usage.ts'

const RESTORED = 'restored'
/** Indexes narrow what is read for a snapshot, so that a start does not take longer as the site's history grows. */
const JOBS_IN_FLIGHT = `
  SELECT jobs.record, progress.record AS progress FROM jobs JOIN progress ON progress.job = jobs.id
  WHERE jobs.id IN (SELECT job FROM progress WHERE ended_ms IS NULL
                    UNION SELECT substr(job, 1, instr(job || '.', '.') - 1) FROM tasks WHERE live = 1)
  ORDER BY jobs.position`
const TABLE_CLAUSES: Partial<Record<keyof Tables, string>> = {
  deletions: 'ORDER BY rowid',
  attempts: 'ORDER BY position',
  instances: 'WHERE ended_ms IS NULL',
}

export class CoreStore {
  readonly #sql: Sql
  readonly #uses: FileUses
  readonly #trees: StoredTrees
  readonly #usage: Usage
  readonly #audit: AuditLog
  readonly #self: SiteId

  constructor(sql: Sql, self: SiteId) {
    this.#sql = sql
    this.#uses = new FileUses(sql)
    this.#trees = new StoredTrees(sql)
    this.#usage = new Usage(sql)
    this.#audit = new AuditLog(sql)
    this.#self = self
  }

  snapshot(): Snapshot {
    const sql = this.#sql
    const queries = new JobQueries(sql)
    const source: SnapshotSource = {
      jobs: () =>
        sql
          .rows<{ record: string; progress: string }>(JOBS_IN_FLIGHT)
          .map((row) => ({ record: JSON.parse(row.record), progress: JSON.parse(row.progress) })),
      stages: (id) => queries.stages(id),
      stageInputs: (id) => queries.stageInputs(id),
      tasks: (id) => sql.records('SELECT record FROM tasks INDEXED BY live_tasks WHERE job = ? AND live = 1', id),
      table: (name) => sql.records(`SELECT record FROM ${name} ${TABLE_CLAUSES[name] ?? ''}`),
    }
    return { ...takeSnapshot(source, isMarkedAsBackup(sql)), software: this.#trees.senders() }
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
    const put = (table: string, ...columns: Value[]): void =>
      sql.run(`INSERT OR REPLACE INTO ${table} VALUES (${'?, '.repeat(columns.length)}?)`, ...columns, json())
    switch (write.kind) {
      case 'job': {
        const { id, user, name, submittedMs, deadlineMs, idempotency, spec } = write.record
        sql.run(
          `INSERT INTO jobs (id, user, name, submitted_ms, deadline_ms, budget_usd, idempotency_key, record, site_caps)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
           SET deadline_ms = excluded.deadline_ms, budget_usd = excluded.budget_usd, record = excluded.record,
               site_caps = excluded.site_caps`,
          ...[id, user, name, submittedMs, deadlineMs, spec.budgetUsd ?? 0, idempotency?.key, json()],
          spec.siteCaps ? JSON.stringify(spec.siteCaps) : null,
        )
        uses.add(`job:${id}`, [...allInputs(spec), ...allTrees(spec)], nowMs)
        this.#audit.addJob(write.record)
        new Notifications(sql).add(write.record)
        new JobNumbers(sql).add(write.record)
        break
      }
      case 'progress':
        put('progress', write.record.id, jobState(write.record), write.record.endedMs)
        break
      case 'stage':
        put('stages', write.record.id)
        break
      case 'stage-inputs':
        sql.run('INSERT INTO stage_inputs VALUES (?, ?)', write.record.id, json())
        break
      case 'delete-stage':
        sql.run('DELETE FROM stages WHERE job = ?', write.record.id)
        break
      case 'task': {
        const { job, task, state } = write.record
        put('tasks', job, task, state, Number(isLive(write.record)))
        break
      }
      case 'result': {
        const { job, task, position, outcome } = write.record
        sql.run('INSERT INTO results VALUES (?, ?, ?, ?)', job, task, position, json())
        uses.add(`job:${jobOf(job)}`, blobsOf(outcome), nowMs)
        break
      }
      case 'checkpoint-files': {
        const { job, task, files } = write.record
        return uses.replace(`checkpoint:${jobOf(job)}:${job}:${task}`, files, nowMs)
      }
      case 'history':
        put('history', write.record.job, write.record.slot)
        break
      case 'link':
        put('links', write.record.host.id)
        break
      case 'experience':
        put('experience', write.record.kind)
        break
      case 'delete-experience':
        sql.run('DELETE FROM experience WHERE kind = ?', write.record.kind)
        break
      case 'delete-job': {
        const { id } = write.record
        sql.run('DELETE FROM jobs WHERE id = ?', id)
        for (const table of ['progress', 'tasks', 'results', 'fetched', 'history', 'notifications'])
          sql.run(`DELETE FROM ${table} WHERE job = ?`, id)
        for (const table of ['stages', 'stage_inputs', 'tasks', 'results', 'fetched'])
          sql.run(`DELETE FROM ${table} WHERE ${OF_STAGES}`, id)
        return [...uses.drop(`job:${id}`), ...uses.dropCheckpoints(id)]
      }
      case 'deletion':
        put('deletions', write.record.host, write.record.job)
        break
      case 'delete-deletion':
        sql.run('DELETE FROM deletions WHERE host = ? AND job = ?', write.record.host, write.record.job)
        break
      case 'delete-guest-job':
        return uses.dropCache(write.record.home, write.record.job)
      case 'instance':
        put('instances', write.record.request.key, write.record.endedMs)
        break
      case 'account':
        put('accounts', write.record.name)
        break
      case 'fleet':
        put('fleet', 1)
        break
      case 'host':
        put('host', 1)
        break
      case 'usage':
        this.#usage.add(write.record, nowMs)
        break
      case 'guest-run':
        this.#audit.addGuestRun(write.record, nowMs)
        break
      case 'guest':
        put('guests', write.record.home.id)
        break
      case 'placement': {
        const { home, number, template } = write.record
        sql.run('INSERT INTO placements VALUES (?, ?, ?)', home, number, json())
        // This hold also keeps a tree unpacked, so the site's own tasks need it too.
        const trees = treesOf(template)
        uses.add(`placement:${home}:${number}`, trees, nowMs)
        this.#trees.noteUse(trees, nowMs)
        if (home === this.#self) break
        uses.add(`placement:${home}:${number}`, template.inputs, nowMs)
        uses.cache(home, jobOf(write.record.job), [...template.inputs, ...trees], nowMs)
        break
      }
      case 'delete-placement': {
        const { home, number, template } = write.record
        sql.run('DELETE FROM placements WHERE home = ? AND number = ?', home, number)
        return template.inputs.length + treesOf(template).length > 0
          ? uses.drop(`placement:${home}:${number}`)
          : undefined
      }
      case 'attempt':
        sql.run(
          'INSERT INTO attempts (id, record) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET record = excluded.record',
          ...[write.record.id, json()],
        )
        this.#holdFilesOf(write.record, nowMs)
        return this.#holdCheckpointsOf(write.record, nowMs)
      case 'delete-attempt': {
        const { id, task, state } = write.record
        sql.run('DELETE FROM attempts WHERE id = ?', id)
        const made = state.phase === 'ended' ? blobsOf(state.outcome).map((blob) => blob.sha256) : []
        if (write.record.checkpoints) made.push(...uses.drop(`attempt:${id}:checkpoints`))
        return task.inputs || made.length > 0 ? [...uses.drop(`attempt:${id}`), ...made] : undefined
      }
    }
    return undefined
  }

  /** Returns the files of those that it has superseded. */
  #holdCheckpointsOf({ id, checkpoints }: AttemptRecord, nowMs: number): Sha256[] | undefined {
    if (!checkpoints) return undefined
    const { latest, offered } = checkpoints
    return this.#uses.replace(`attempt:${id}:checkpoints`, [...latest.tree, ...(offered?.tree ?? [])], nowMs)
  }

  /** The site's own attempts need no hold, as their job has one. */
  #holdFilesOf({ id, home, placement, task, state }: AttemptRecord, nowMs: number): void {
    if (home === this.#self) return
    const held = state.phase === 'ended' ? blobsOf(state.outcome) : state.phase === 'queued' ? task.inputs : undefined
    this.#uses.add(`attempt:${id}`, held ?? [], nowMs)
    // A checkpoint is soon superseded, so it is not cached as other inputs are.
    const reusable = task.resumes ? held?.slice(0, -task.resumes.entries) : held
    const cached = state.phase === 'ended' ? task.feeds && state.outcome.outputs : reusable
    if (!cached) return
    // What a home's task has made is as much that home's as what it has sent, so a later step need not fetch it.
    if (state.phase === 'ended') {
      for (const { sha256 } of cached) this.#sql.run('INSERT OR IGNORE INTO file_sources VALUES (?, ?)', sha256, home)
    }
    const query = `SELECT record ->> 'job' FROM placements WHERE home = ? AND number = ?`
    for (const job of this.#sql.column<JobId>(query, home, placement)) this.#uses.cache(home, jobOf(job), cached, nowMs)
  }
}

/** Marks a copy of the database, so that a node which starts from it knows at once that it is behind. */
export function markAsBackup(copy: Sql): void {
  copy.run('INSERT OR IGNORE INTO marks VALUES (?)', RESTORED)
}

export function isMarkedAsBackup(sql: Sql): boolean {
  return sql.exists('SELECT 1 FROM marks WHERE name = ?', RESTORED)
}
