/** One node to a folder. The lock is the kernel's, taken through SQLite, so it ends with its process however that ends. */
import { readFileSync } from 'node:fs'
import { ActionError } from '../errors.ts'
import type { Endpoint, SiteFolder } from '../site-folder.ts'
import { isSqliteError, Sql } from './sql.ts'

/** Keep the result reachable: the lock is held until it is closed. */
export function lockSite(folder: SiteFolder): Sql {
  const lock = new Sql(folder.lock)
  try {
    // The wait covers a node that was just killed and is still exiting.
    lock.exec('PRAGMA busy_timeout = 1000; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE')
    return lock
  } catch (error) {
    lock.close()
    if (!isSqliteError(error, 'BUSY')) throw error
    throw new ActionError(
      `a node is already running on ${folder.root}${holder(folder)}: stop it first, or use another folder`,
    )
  }
}

function holder(folder: SiteFolder): string {
  try {
    return ` (process ${(JSON.parse(readFileSync(folder.endpoint, 'utf8')) as Endpoint).pid})`
  } catch {
    return ''
  }
}
