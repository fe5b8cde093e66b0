/** A lock on a file. It is the kernel's, taken through SQLite, so it ends with its process however that ends. */
import { isSqliteError, Sql } from './sql.ts'

/** Undefined if another process still holds it after `waitMs`. Keep the result reachable: it is held until closed. */
export function tryLock(path: string, waitMs: number): Sql | undefined {
  const lock = new Sql(path)
  try {
    lock.exec(`PRAGMA busy_timeout = ${waitMs}; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE`)
    return lock
  } catch (error) {
    lock.close()
    if (isSqliteError(error, 'BUSY')) return undefined
    throw error
  }
}
