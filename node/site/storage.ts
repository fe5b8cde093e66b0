/**
 * A site's disk: the database and the files, and the rule that ties them together. A file is deleted once no record
 * holds it, unless it is pinned, as it is from before it arrives until the record that needs it is committed.
 */

import { statfsSync } from 'node:fs'
import type { Logger } from 'pino'
import type { JobId, Sha256, SiteId } from '../../protocols/ids.ts'
import type { GuestJob } from '../../protocols/rpc/usage.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Write } from '../../src/model/effects.ts'
import { errorMessage } from '../base/errors.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { BlobStore } from '../files/blob-store.ts'
import { FREE_THE_DISK, StorageFullError } from '../files/storage-errors.ts'
import { softwareFolders } from '../runners/batch/software-folders.ts'
import { AuditLog, type AuditRecord } from '../store/audit-log.ts'
import { CoreStore } from '../store/core-store.ts'
import { DecisionStore } from '../store/decisions-file.ts'
import { DiskReserve } from '../store/disk-reserve.ts'
import { FetchedResults } from '../store/fetched-results.ts'
import { StoredSources } from '../store/file-sources.ts'
import { FileUses } from '../store/file-uses.ts'
import { guestJobs } from '../store/guest-queries.ts'
import { JobNumbers } from '../store/job-numbers.ts'
import { JobQueries } from '../store/job-queries.ts'
import { Notifications } from '../store/notifications.ts'
import { emptyWriteAheadLog, explainDatabaseError } from '../store/open-database.ts'
import { isSqliteError, type Sql } from '../store/sql.ts'
import { StoredTrees } from '../store/stored-trees.ts'
import { TesTasks } from '../store/tes-tasks.ts'
import { Usage } from '../store/usage.ts'
import { UserFiles } from '../store/user-files.ts'
import { Users } from '../store/users.ts'
import { type Workload, workload } from '../store/workload-queries.ts'
import { RemovalQueue } from './removal-queue.ts'
import { SoftwareCache } from './software-cache.ts'

const DAY_MS = 86_400_000
/** How long an uploaded file is kept while no job names it. */
const UNCLAIMED_MS = DAY_MS
/** How long a guest's inputs stay for its next job, while there is room. */
const CACHE_MS = 7 * DAY_MS

/** With less than this share of the disk free, nothing is cached. */
const LOW_SHARE = 0.05

export class Storage {
  readonly blobs: BlobStore
  readonly records: CoreStore
  readonly jobs: JobQueries
  readonly jobNumbers: JobNumbers
  readonly fetched: FetchedResults
  readonly sources: StoredSources
  readonly software: SoftwareCache
  readonly users: Users
  readonly userFiles: UserFiles
  readonly usage: Usage
  readonly notifications: Notifications
  readonly tes: TesTasks
  readonly audit: AuditLog
  readonly removals = new RemovalQueue((sha256) => this.#tidy(() => this.#deleteUnheld([sha256])))
  readonly #self: SiteId
  readonly #folder: SiteFolder
  readonly #sql: Sql
  readonly #uses: FileUses
  readonly #trees: StoredTrees
  readonly #reserve: DiskReserve
  readonly #decisions: DecisionStore
  readonly #log: Logger
  /** Whether the database's files may still hold data of deleted jobs. After a crash they may, so it starts as true. */
  #hasRemnants = true
  /** The files that each owner has pinned. */
  readonly #pins = new Map<unknown, Set<Sha256>>()

  static async open(folder: SiteFolder, sql: Sql, self: SiteId, config: SiteConfig, log: Logger): Promise<Storage> {
    const reclaim = (): void => storage.makeRoom()
    const blobs = await BlobStore.open(folder.blobs, { quotaBytes: config.storage.quota, reclaim })
    const storage: Storage = new Storage(folder, sql, self, blobs, config, log)
    return storage
  }

  private constructor(folder: SiteFolder, sql: Sql, self: SiteId, blobs: BlobStore, config: SiteConfig, log: Logger) {
    this.blobs = blobs
    this.records = new CoreStore(sql, self)
    this.jobs = new JobQueries(sql)
    this.jobNumbers = new JobNumbers(sql)
    this.fetched = new FetchedResults(sql)
    this.sources = new StoredSources(sql, log)
    this.#trees = new StoredTrees(sql)
    this.software = new SoftwareCache({
      files: this,
      trees: this.#trees,
      limitBytes: config.storage.softwareCache,
      folders: () => softwareFolders(folder, config),
      log,
    })
    this.users = new Users(sql)
    this.userFiles = new UserFiles(sql)
    this.notifications = new Notifications(sql)
    this.tes = new TesTasks(sql)
    this.usage = new Usage(sql)
    this.audit = new AuditLog(sql)
    this.#self = self
    this.#folder = folder
    this.#sql = sql
    this.#uses = new FileUses(sql)
    this.#reserve = new DiskReserve(folder)
    this.#decisions = new DecisionStore(folder, sql)
    this.#log = log
    this.#saveDecisions()
  }

  /** Commits a turn, and begins to delete the files that no record holds any more. Returns those that deleted jobs held. */
  commit(writes: Write[], nowMs: number): Sha256[] {
    const deletes = writes.some(({ kind }) => kind === 'delete-job' || kind === 'delete-guest-job')
    const released = this.write(() => this.records.commit(writes, nowMs), { emergency: deletes })
    const trees = deletes ? this.#trees.among(released) : []
    const packs = trees.flatMap((sha256) => this.#trees.packsOf(sha256))
    this.#tidy(() => this.#deleteUnheld(trees))
    this.removals.add(released)
    if (!deletes) return []
    this.#hasRemnants = true
    // A large job has held the thread long enough. This still comes before anyone is told that its files are gone.
    if (this.removals.emptied) void this.removals.emptied.then(() => this.scrub())
    else this.scrub()
    return this.#uses.unheldAmong([...released, ...packs])
  }

  /** For TES tasks that ended without becoming a job. Any other goes with its job. */
  deleteTesTasks(ids: JobId[]): void {
    if (ids.length === 0) return
    const released = this.write(() => this.tes.delete(ids), { emergency: true })
    this.unpin(UPLOADS, released)
    this.removals.add(released)
    this.#hasRemnants = true
    this.scrub()
  }

  /** Leaves nothing readable of deleted jobs in the database's files. A backup in progress can put that off. */
  scrub(): void {
    if (!this.#hasRemnants) return
    this.#tidy(() => {
      this.#sql.exec('PRAGMA incremental_vacuum')
      this.#hasRemnants = !emptyWriteAheadLog(this.#sql)
    })
  }

  /** Runs one transaction, and on a full disk runs it again with room from the disk reserve. */
  write<T>(transaction: () => T, { emergency = false } = {}): T {
    try {
      const result = transaction()
      this.#saveDecisions()
      return result
    } catch (error) {
      if (!isSqliteError(error, 'FULL', 'IOERR')) throw explainDatabaseError(error, this.#folder)
      if (this.#reserve.release({ emergency })) return this.write(transaction, { emergency })
      const cause = `the node cannot write to ${this.#folder.database} (${errorMessage(error)})`
      throw new StorageFullError(`${cause}: ${FREE_THE_DISK}`)
    }
  }

  /** Adds to the audit log. What it records has been done, so if it cannot be written, the node's log gets it. */
  record(entries: AuditRecord[]): void {
    try {
      this.write(() => this.#sql.transaction(() => entries.map((entry) => this.audit.add(entry))))
    } catch (error) {
      this.#log.error({ err: error, entries }, 'cannot write to the audit log')
    }
  }

  guestJobs(): GuestJob[] {
    return guestJobs(this.#sql, this.#self)
  }

  workload(): Workload {
    return workload(this.#sql, this.#self)
  }

  /** Why new jobs are refused, if they are. */
  shortage(): string | undefined {
    try {
      this.blobs.assertRoom(0)
      return undefined
    } catch (error) {
      return errorMessage(error)
    }
  }

  /** Undefined unless the file is here and is the user's. */
  sizeFor(user: string, sha256: Sha256): number | undefined {
    return this.userFiles.has(user, sha256) ? this.blobs.sizeOf(sha256) : undefined
  }

  onUploaded(user: string, sha256: Sha256, nowMs: number): void {
    this.pin(UPLOADS, [sha256])
    this.write(() => this.userFiles.addUpload(user, sha256, nowMs))
  }

  pin(owner: unknown, hashes: Iterable<Sha256>): void {
    const pinned = this.#pins.get(owner) ?? new Set()
    for (const sha256 of hashes) pinned.add(sha256)
    this.#pins.set(owner, pinned)
  }

  unpin(owner: unknown, hashes?: Iterable<Sha256>): void {
    if (!hashes) this.#pins.delete(owner)
    else for (const sha256 of hashes) this.#pins.get(owner)?.delete(sha256)
  }

  /** As `unpin`, and deletes those of the files that no record has come to hold. */
  letGo(owner: unknown): void {
    const pinned = this.#pins.get(owner)
    this.#pins.delete(owner)
    if (pinned) this.removals.add(pinned)
  }

  /** Clears out what nobody came back for, or a crash left behind. */
  async sweep(nowMs: number, signal: AbortSignal): Promise<void> {
    this.#dropCache(nowMs - CACHE_MS)
    this.#tidy(() => this.userFiles.forgetUploads(nowMs - UNCLAIMED_MS))
    this.sources.prune()
    await this.blobs.dropStalePartials(CACHE_MS)
    await this.software.sweep()
    for await (const { sha256, storedAtMs } of this.blobs.list()) {
      if (signal.aborted) return
      if (nowMs - storedAtMs < UNCLAIMED_MS) continue
      this.unpin(UPLOADS, [sha256])
      this.#deleteUnheld([sha256])
    }
  }

  /** Deletes guests' cached inputs and unused software, so that a task never lacks room because of them. */
  makeRoom(): void {
    this.removals.flush()
    this.#dropCache(Number.MAX_SAFE_INTEGER)
    this.#tidy(() => this.software.trim(0))
  }

  /** Deletes a file, unless more than a cache holds it. */
  uncache(sha256: Sha256): void {
    this.#uses.uncache([sha256])
    this.#deleteUnheld([sha256])
  }

  keepRoomInReserve(): void {
    const { bavail, blocks } = statfsSync(this.#folder.root)
    if (bavail < LOW_SHARE * blocks) this.makeRoom()
    this.#tidy(() => this.software.trim())
    this.#reserve.restore()
  }

  /** The decisions are already in the database, so a failure must not undo it. The next write tries again. */
  #saveDecisions(): void {
    try {
      this.#decisions.save()
    } catch (error) {
      this.#log.warn({ err: error }, `cannot write ${this.#folder.decisions}: a restore would now hold spending`)
    }
  }

  /** The files are deleted before their records, as a full disk may have no room to change the records until then. */
  #dropCache(beforeMs: number): void {
    this.#tidy(() => {
      const cached = this.#uses.onlyCached(beforeMs).filter((sha256) => !this.#isPinned(sha256))
      for (const sha256 of cached) this.blobs.remove(sha256)
      if (cached.length > 0) this.#uses.uncache(cached)
      this.#deleteUnheld(cached.flatMap((sha256) => this.software.forget(sha256)))
    })
  }

  #deleteUnheld(hashes: Iterable<Sha256>): void {
    for (const sha256 of hashes) {
      if (this.#isPinned(sha256) || this.#uses.isHeld(sha256)) continue
      this.blobs.discard(sha256)
      this.#deleteUnheld(this.software.forget(sha256))
    }
  }

  #isPinned(sha256: Sha256): boolean {
    for (const pinned of this.#pins.values()) if (pinned.has(sha256)) return true
    return false
  }

  /** Failing to free room loses nothing, and the next sweep tries again. */
  #tidy(work: () => void): void {
    try {
      work()
    } catch (error) {
      this.#log.warn({ err: error }, 'cannot delete files that are no longer needed')
    }
  }
}

/** Pins the files that users have uploaded, or were told that they need not, until their job is stored. */
export const UPLOADS = Symbol('uploads')
