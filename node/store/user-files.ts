/** Which files are a user's: those that they have uploaded, and those of their jobs. Knowing a hash grants nothing. */
import type { Sha256 } from '../../protocols/ids.ts'
import { OWNER } from '../../protocols/users.ts'
import type { Sql } from './sql.ts'

export class UserFiles {
  readonly #sql: Sql

  constructor(sql: Sql) {
    this.#sql = sql
  }

  /** The owner has them all, being able to read the site's folder. */
  has(user: string, sha256: Sha256): boolean {
    if (user === OWNER) return true
    const query = `SELECT 1 FROM uploads WHERE user = ?1 AND sha256 = ?2
                   UNION ALL
                   SELECT 1 FROM file_uses CROSS JOIN jobs ON jobs.id = substr(holder, length('job:') + 1)
                   WHERE sha256 = ?2 AND holder GLOB 'job:*' AND user = ?1
                   UNION ALL
                   SELECT 1 FROM file_uses CROSS JOIN jobs ON jobs.id = substr(holder, 12, instr(substr(holder, 12), ':') - 1)
                   WHERE sha256 = ?2 AND holder GLOB 'checkpoint:*' AND user = ?1
                   LIMIT 1`
    return this.#sql.exists(query, user, sha256)
  }

  addUpload(user: string, sha256: Sha256, nowMs: number): void {
    if (user !== OWNER) this.#sql.run('INSERT OR REPLACE INTO uploads VALUES (?, ?, ?)', user, sha256, nowMs)
  }

  /** A job holds its software's packs only through their tree, so the upload is all that says whose they are. */
  forgetUploads(beforeMs: number): void {
    const isPack = `EXISTS (SELECT 1 FROM file_uses WHERE sha256 = uploads.sha256 AND holder GLOB 'tree:*')`
    this.#sql.run(`DELETE FROM uploads WHERE at_ms < ? AND NOT ${isPack}`, beforeMs)
  }
}
