/** Who needs which stored file. A file that nobody holds may be deleted. */
import type { JobId, Sha256, SiteId } from '../../protocols/ids.ts'
import type { Sql } from './sql.ts'

/**
 * `cache:HOME:JOB` holds a home's inputs for its next tasks, and is dropped when space is short.
 * `checkpoint:JOB:STAGE:TASK` holds a task's checkpoint at its home.
 * `tree:SHA256` holds a tree's packs for as long as its index is stored.
 * `tes:ID` holds a TES task's inline content.
 */
export type Holder = `${'job' | 'placement' | 'attempt' | 'checkpoint' | 'cache' | 'tree' | 'tes'}:${string}`

export class FileUses {
  readonly #sql: Sql

  constructor(sql: Sql) {
    this.#sql = sql
  }

  add(holder: Holder, files: { sha256: Sha256 }[], nowMs: number): void {
    if (files.length === 0) return
    const hashes = JSON.stringify(files.map(({ sha256 }) => sha256).sort())
    this.#sql.run('INSERT OR REPLACE INTO file_uses SELECT ?, value, ? FROM json_each(?)', holder, nowMs, hashes)
  }

  /** Of one home's jobs, only the last to use a file caches it. */
  cache(home: SiteId, job: JobId, files: { sha256: Sha256 }[], nowMs: number): void {
    for (const { sha256 } of files) {
      this.#sql.run(
        `DELETE FROM file_uses WHERE sha256 = ?1 AND holder >= ?2 AND holder < ?2 || ';'`,
        sha256,
        `cache:${home}`,
      )
    }
    this.add(`cache:${home}:${job}`, files, nowMs)
  }

  /** What the first release cached names no job, so it may be this one's. Returns the files that were held. */
  dropCache(home: SiteId, job: JobId): Sha256[] {
    return [...this.drop(`cache:${home}:${job}`), ...this.drop(`cache:${home}`)]
  }

  /** Returns the files that were held. */
  drop(holder: Holder): Sha256[] {
    const query = 'SELECT json_group_array(sha256) FROM file_uses WHERE holder = ?'
    const held = this.#sql.records<Sha256[]>(query, holder).flat()
    if (held.length > 0) this.#sql.run('DELETE FROM file_uses WHERE holder = ?', holder)
    return held
  }

  /** Returns the files that it held before, and holds no more. */
  replace(holder: Holder, files: { sha256: Sha256 }[], nowMs: number): Sha256[] {
    const before = this.drop(holder)
    const kept = new Set(files.map(({ sha256 }) => sha256))
    this.add(holder, files, nowMs)
    return before.filter((sha256) => !kept.has(sha256))
  }

  /** Returns the files that were held. */
  dropCheckpoints(job: JobId): Sha256[] {
    const query = `SELECT DISTINCT holder FROM file_uses WHERE holder >= ?1 || ':' AND holder < ?1 || ';'`
    return this.#sql.column<Holder>(query, `checkpoint:${job}`).flatMap((holder) => this.drop(holder))
  }

  /** The files that only caches hold, and that were last used before the given time. */
  onlyCached(beforeMs: number): Sha256[] {
    return this.#sql.column(
      `SELECT DISTINCT sha256 FROM file_uses AS cached WHERE holder GLOB 'cache:*' AND NOT EXISTS (
         SELECT 1 FROM file_uses WHERE sha256 = cached.sha256 AND (holder NOT GLOB 'cache:*' OR since_ms >= ?))`,
      beforeMs,
    )
  }

  uncache(hashes: Sha256[]): void {
    this.#sql.transaction(() => {
      for (const sha256 of hashes) {
        this.#sql.run(`DELETE FROM file_uses WHERE sha256 = ? AND holder GLOB 'cache:*'`, sha256)
      }
    })
  }

  isHeld(sha256: Sha256): boolean {
    return this.#sql.exists('SELECT 1 FROM file_uses WHERE sha256 = ? LIMIT 1', sha256)
  }

  unheldAmong(hashes: Sha256[]): Sha256[] {
    const query = `SELECT json_group_array(value) FROM json_each(?)
                   WHERE NOT EXISTS (SELECT 1 FROM file_uses WHERE sha256 = value)`
    return this.#sql.records<Sha256[]>(query, JSON.stringify(hashes)).flat()
  }

  /** Every file that cannot simply be fetched again. */
  irreplaceable(): Sha256[] {
    return this.#sql.column(
      `SELECT DISTINCT sha256 FROM file_uses WHERE holder GLOB 'job:*' OR holder GLOB 'attempt:*'
       OR holder GLOB 'checkpoint:*' OR holder GLOB 'tes:*'
       OR holder IN (SELECT 'tree:' || sha256 FROM trees JOIN file_uses USING (sha256) WHERE holder GLOB 'job:*')`,
    )
  }
}
