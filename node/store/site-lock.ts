import { readJson } from '../base/durable-file.ts'
import { ActionError } from '../base/errors.ts'
import type { Endpoint, SiteFolder } from '../base/site-folder.ts'
import { tryLock } from './file-lock.ts'
import type { Sql } from './sql.ts'

/** Keep the result reachable: the lock is held until it is closed. */
export function lockSite(folder: SiteFolder): Sql {
  // The wait covers a node that was just killed and is still exiting.
  const lock = tryLock(folder.lock, 1_000)
  if (lock) return lock
  const pid = readJson<Endpoint>(folder.endpoint)?.pid
  const holder = pid ? ` (process ${pid})` : ''
  throw new ActionError(`a node is already running on ${folder.root}${holder}: stop it first, or use another folder`)
}
