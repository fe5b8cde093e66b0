/** A site's database in memory. Records go in as JSON, as they do in SQLite, so a crash keeps only what was written. */
import type { JobId } from '../../protocols/ids.ts'
import type { Snapshot, Write } from '../../src/effects.ts'
import type { FleetRecord, InstanceRecord } from '../../src/fleet/records.ts'
import type { HistoryRecord } from '../../src/home/history.ts'
import { isLive, type ResultRecord, type StoredJob, type TaskRecord } from '../../src/home/records.ts'
import type { AttemptRecord, HostRecord } from '../../src/host/records.ts'

export const EMPTY: Snapshot = {
  jobs: [],
  links: [],
  experience: [],
  guests: [],
  placements: [],
  attempts: [],
  instances: [],
  accounts: [],
  restored: false,
}

type Table = Map<string | number, string>

interface JobTables {
  record: string
  progress: string
  tasks: Table
  results: Table
  history: Table
}

function rows<T>(table: Table | undefined): T[] {
  return Array.from(table?.values() ?? [], (json) => JSON.parse(json))
}

/** For records that are written once. SQLite refuses a second, which would fail the same turn after every reboot. */
function insert(table: Table, key: string, json: string): void {
  if (table.has(key)) throw new Error(`a record was written twice: ${json}`)
  table.set(key, json)
}

export class Disk {
  #tables = {
    jobs: new Map<JobId, JobTables>(),
    links: new Map() as Table,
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
    const { jobs, links, experience, guests, placements, attempts } = this.#tables
    const inFlight = [...jobs.keys()]
      .flatMap((id) => this.job(id) ?? [])
      .map((job) => ({ ...job, tasks: job.tasks.filter(isLive) }))
      .filter(({ progress, tasks }) => progress.endedMs === undefined || tasks.length > 0)
    return {
      jobs: inFlight,
      links: rows(links),
      experience: rows(experience),
      host: rows<HostRecord>(this.#tables.host)[0],
      guests: rows(guests),
      placements: rows(placements),
      attempts: rows(attempts),
      instances: this.instances().filter(({ phase }) => phase !== 'ended'),
      accounts: rows(this.#tables.accounts),
      fleet: rows<FleetRecord>(this.#tables.fleet)[0],
      restored: this.markedAsBackup,
    }
  }

  copy(): Disk {
    const copy = new Disk()
    copy.#tables = structuredClone(this.#tables)
    return copy
  }

  /** With all of its tasks that have a record. */
  job(id: JobId): StoredJob | undefined {
    const job = this.#tables.jobs.get(id)
    return (
      job && { record: JSON.parse(job.record), progress: JSON.parse(job.progress), tasks: rows<TaskRecord>(job.tasks) }
    )
  }

  results(id: JobId): ResultRecord[] {
    return rows(this.#tables.jobs.get(id)?.results)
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
        const tables = jobs.get(record.id) ?? { progress: '', tasks: new Map(), results: new Map(), history: new Map() }
        jobs.set(record.id, { ...tables, record: json })
        return
      }
      case 'progress':
        this.#tablesOf(record.id).progress = json
        return
      case 'task':
        return void this.#tablesOf(record.job).tasks.set(record.task, json)
      case 'result':
        return insert(this.#tablesOf(record.job).results, `${record.task} ${record.position}`, json)
      case 'history':
        return void this.#tablesOf(record.job).history.set(record.slot, json)
      case 'delete-job':
        return void jobs.delete(record.id)
      case 'link':
        return void links.set(record.host.id, json)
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
    const tables = this.#tables.jobs.get(id)
    if (!tables) throw new Error(`a record of job ${id} was written, but the job is not on disk`)
    return tables
  }
}
