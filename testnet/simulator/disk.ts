/** A site's database in memory. Records go in as JSON, as they do in SQLite, so a crash keeps only what was written. */

import { type JobId, jobOf } from '../../protocols/ids.ts'
import type { JobSpec } from '../../protocols/job-spec.ts'
import { treeOf } from '../../protocols/outcome.ts'
import type { Snapshot, Write } from '../../src/model/effects.ts'
import { indexesOf } from '../../src/model/jobs/parameters.ts'
import type { InstanceRecord } from '../../src/model/records/fleet.ts'
import type { HistoryRecord } from '../../src/model/records/history.ts'
import type { EarlierJob } from '../../src/model/records/home.ts'
import {
  type EndedTask,
  hasEnded,
  type ResultRecord,
  type StoredJob,
  type TaskRange,
  type TaskRecord,
} from '../../src/model/records/home.ts'
import type { AttemptRecord } from '../../src/model/records/host.ts'
import { type SnapshotSource, takeSnapshot } from '../../src/model/snapshot.ts'

type Table = Map<string | number, string>

interface JobTables {
  record: string
  progress: string
  tasks: Table
  results: Table
  history: Table
  stages: Map<JobId, StageTables>
}

interface StageTables {
  progress: string
  inputs?: string
  tasks: Table
  results: Table
}

function rows<T>(table: Table | undefined): T[] {
  return Array.from(table?.values() ?? [], (json) => JSON.parse(json))
}

/** For records that are written once. SQLite refuses a second, which would fail the same turn after every reboot. */
function insert(table: Table, key: string, json: string): void {
  if (table.has(key)) throw new Error(`a record was written twice: ${json}`)
  table.set(key, json)
}

function notStored(id: JobId): never {
  throw new Error(`a record of job ${id} was written, but the job is not on disk`)
}

export class Disk {
  #tables = {
    jobs: new Map<JobId, JobTables>(),
    links: new Map() as Table,
    deletions: new Map() as Table,
    experience: new Map() as Table,
    guests: new Map() as Table,
    placements: new Map() as Table,
    attempts: new Map() as Table,
    instances: new Map() as Table,
    accounts: new Map() as Table,
    fleet: new Map() as Table,
    host: new Map() as Table,
  }
  /** As a copy made by `peerbatch backup` is. */
  markedAsBackup = false

  commit(writes: Iterable<Write>): void {
    for (const write of writes) this.#apply(write, JSON.stringify(write.record))
  }

  snapshot(): Snapshot {
    const { jobs } = this.#tables
    const source: SnapshotSource = {
      jobs: () =>
        Array.from(jobs.values(), (job) => ({ record: JSON.parse(job.record), progress: JSON.parse(job.progress) })),
      stages: (id) => Array.from(this.#tablesOf(id).stages.values(), ({ progress }) => JSON.parse(progress)),
      stageInputs: (id) => JSON.parse(this.#tablesOf(id).stages.get(id)?.inputs ?? 'null') ?? undefined,
      tasks: (id) => rows(this.#tasksOf(id)?.tasks),
      table: (name) => rows(this.#tables[name]),
    }
    return takeSnapshot(source, this.markedAsBackup)
  }

  copy(): Disk {
    const copy = new Disk()
    copy.#tables = structuredClone(this.#tables)
    return copy
  }

  /** With all of its tasks that have a record. */
  job(id: JobId): StoredJob | undefined {
    const job = this.#tables.jobs.get(id)
    if (!job) return undefined
    const stages = Array.from(job.stages.values(), ({ progress, inputs, tasks }) => {
      return { progress: JSON.parse(progress), inputs: inputs && JSON.parse(inputs), tasks: rows<TaskRecord>(tasks) }
    })
    return { record: JSON.parse(job.record), progress: JSON.parse(job.progress), tasks: rows(job.tasks), stages }
  }

  /** As a retry brings it: with the tasks that failed, or that a failure stopped. */
  jobToRetry(id: JobId): StoredJob | undefined {
    const stopped = <T extends { tasks: TaskRecord[] }>(part: T): T => ({
      ...part,
      tasks: part.tasks.filter(({ state }) => state === 'failed' || state === 'cancelled'),
    })
    const job = this.job(id)
    return job && { ...stopped(job), stages: job.stages?.map(stopped) }
  }

  awaitedBy({ after = [] }: JobSpec): EarlierJob[] {
    return after.flatMap(({ job }) => {
      const stored = this.#tables.jobs.get(job)
      return stored ? { ...JSON.parse(stored.progress), indexes: indexesOf(JSON.parse(stored.record).spec) } : []
    })
  }

  endedTasks({ job, from, count }: TaskRange): EndedTask[] {
    const { tasks, results } = this.#tasksOf(job) ?? {}
    return Array.from({ length: count }, (_, at) => tasks?.get(from + at)).flatMap((json) => {
      const { task, state, site, decidedBy }: TaskRecord = JSON.parse(json ?? '{}')
      const result: ResultRecord | null = JSON.parse(results?.get(`${task} ${decidedBy}`) ?? 'null')
      return hasEnded(state)
        ? [{ task, state, site, outputs: state === 'succeeded' && result ? treeOf(result.outcome) : [] }]
        : []
    })
  }

  results(id: JobId): ResultRecord[] {
    return rows(this.#tasksOf(id)?.results)
  }

  history(id: JobId): HistoryRecord[] {
    return rows<HistoryRecord>(this.#tables.jobs.get(id)?.history).sort((a, b) => a.position - b.position)
  }

  instances(): InstanceRecord[] {
    return rows(this.#tables.instances)
  }

  attempt(id: string): AttemptRecord | undefined {
    return JSON.parse(this.#tables.attempts.get(id) ?? 'null') ?? undefined
  }

  #apply({ kind, record }: Write, json: string): void {
    const { jobs, links, experience, guests, placements, attempts } = this.#tables
    switch (kind) {
      case 'job': {
        const tables = jobs.get(record.id) ?? {
          progress: '',
          tasks: new Map(),
          results: new Map(),
          history: new Map(),
          stages: new Map(),
        }
        jobs.set(record.id, { ...tables, record: json })
        return
      }
      case 'progress':
        this.#tablesOf(record.id).progress = json
        return
      case 'stage':
      case 'stage-inputs': {
        const { stages } = this.#tablesOf(record.id)
        const stage: StageTables = stages.get(record.id) ?? { progress: '', tasks: new Map(), results: new Map() }
        if (kind === 'stage-inputs' && stage.inputs) throw new Error(`a record was written twice: ${json}`)
        return void stages.set(record.id, { ...stage, [kind === 'stage' ? 'progress' : 'inputs']: json })
      }
      case 'delete-stage':
        return void this.#tablesOf(record.id).stages.delete(record.id)
      case 'task':
        return void (this.#tasksOf(record.job) ?? notStored(record.job)).tasks.set(record.task, json)
      case 'result':
        return insert(
          (this.#tasksOf(record.job) ?? notStored(record.job)).results,
          `${record.task} ${record.position}`,
          json,
        )
      case 'history':
        return void this.#tablesOf(record.job).history.set(record.slot, json)
      case 'delete-job':
        return void jobs.delete(record.id)
      case 'link':
        return void links.set(record.host.id, json)
      case 'deletion':
        return void this.#tables.deletions.set(`${record.host} ${record.job}`, json)
      case 'delete-deletion':
        return void this.#tables.deletions.delete(`${record.host} ${record.job}`)
      case 'experience':
        return void experience.set(record.kind, json)
      case 'delete-experience':
        return void experience.delete(record.kind)
      case 'instance':
        return void this.#tables.instances.set(record.request.key, json)
      case 'account':
        return void this.#tables.accounts.set(record.name, json)
      case 'fleet':
        return void this.#tables.fleet.set(1, json)
      case 'host':
        return void this.#tables.host.set(1, json)
      case 'guest':
        return void guests.set(record.home.id, json)
      case 'placement':
        return insert(placements, `${record.home} ${record.number}`, json)
      case 'delete-placement':
        return void placements.delete(`${record.home} ${record.number}`)
      case 'attempt':
        return void attempts.set(record.id, json)
      case 'delete-attempt':
        return void attempts.delete(record.id)
    }
  }

  #tablesOf(id: JobId): JobTables {
    return this.#tables.jobs.get(jobOf(id)) ?? notStored(id)
  }

  /** Of a job, or of a stage. */
  #tasksOf(id: JobId): Pick<JobTables, 'tasks' | 'results'> | undefined {
    return this.#tables.jobs.get(id) ?? this.#tables.jobs.get(jobOf(id))?.stages.get(id)
  }
}

export const EMPTY: Snapshot = new Disk().snapshot()
