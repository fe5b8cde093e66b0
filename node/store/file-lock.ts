/** A lock on a file. It is the kernel's, taken through SQLite, so it ends with its process however that ends. */

import { readJson } from '../base/durable-file.ts'
import { ActionError } from '../base/errors.ts'
import type { Endpoint, SiteFolder } from '../base/site-folder.ts'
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

/** Keep the result reachable: the lock is held until it is closed. */
export function lockSite(folder: SiteFolder): Sql {
  // The wait covers a node that was just killed and is still exiting.
  const lock = tryLock(folder.lock, 1_000)
  if (lock) return lock
  const pid = readJson<Endpoint>(folder.endpoint)?.pid
  const holder = pid ? ` (process ${pid})` : ''
  throw new ActionError(`a node is already running on ${folder.root}${holder}: stop it first, or use another folder`)
}
