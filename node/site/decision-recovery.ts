/**
 * Restoring a backup must not undo what the owner decided or spent after it was made, so those decisions are also kept
 * in a file beside the database. This finds the latest such file and applies it. It is in this folder if only the data
 * was replaced. If the whole folder is a copy, it is in the folder that this one was copied from.
 */
import { readFileSync, statSync } from 'node:fs'
import { writeDurably } from '../base/durable-file.ts'
import { orElse } from '../base/errors.ts'
import { type SiteFolder, siteFolder } from '../base/site-folder.ts'
import { Membership } from '../net/trust/membership.ts'
import { isMarkedAsBackup, markAsBackup } from '../store/core-store.ts'
import {
  DecisionStore,
  type DecisionsFile,
  fingerprintOf,
  readDecisions,
  writeDecisions,
} from '../store/decisions-file.ts'
import { tryLock } from '../store/file-lock.ts'
import type { Sql } from '../store/sql.ts'

export const DECISIONS_LOST =
  "This site's folder is a copy, and what was decided after it was made cannot be found. Remove users, revoke sites, " +
  "bar guests, drain and replace the owner's token again if you did so since."

interface Found {
  folder: SiteFolder
  file: DecisionsFile
}

/** Call with the site locked. Returns false, with spending on hold, if later decisions may exist that it cannot find. */
export async function recoverDecisions(folder: SiteFolder, sql: Sql): Promise<boolean> {
  const decisions = new DecisionStore(folder, sql)
  const stamp = decisions.stamp
  const isCopy = isMarkedAsBackup(sql) || (stamp.folder !== '' && stamp.fingerprint !== fingerprintOf(folder))
  const own = readDecisions(folder)
  const trail = traceFolders(folder, own || !isCopy ? folder.root : stamp.folder)
  const [latest] = trail.toSorted((a, b) => b.file.revision - a.file.revision)
  const last = trail.at(-1)

  let isComplete = last ? isFinal(last) && (!isCopy || last.file.revision >= stamp.revision) : !isCopy
  if (last && last.folder.root !== folder.root) isComplete = (await takeOverFrom(folder, last)) && isComplete
  sql.transaction(() => {
    if (latest && latest.file.revision > stamp.revision) {
      decisions.adopt(latest.file)
      // A database with no stamp is no backup: it may have been made afresh, to replace a damaged one.
      if (stamp.folder !== '') markAsBackup(sql)
    }
    if (!isComplete) decisions.holdSpending()
    decisions.stampHere()
  })
  return isComplete
}

/** Follows the links from a copy to its original, and from a folder to its successor, as far as they can be read. */
function traceFolders(own: SiteFolder, start: string): Found[] {
  const trail: Found[] = []
  let next: string | undefined = start
  while (next && !trail.some(({ folder }) => folder.root === next)) {
    const folder = siteFolder(next)
    const file = isSameSite(folder, own) ? readDecisions(folder) : undefined
    if (!file) break
    trail.push({ folder, file })
    next = file.fingerprint === fingerprintOf(folder) ? file.successor : file.folder
  }
  return trail
}

function isFinal({ folder, file }: Found): boolean {
  return file.fingerprint === fingerprintOf(folder) && file.successor === undefined
}

export function isSameSite(a: SiteFolder, b: SiteFolder): boolean {
  return orElse(false, () => readFileSync(a.key).equals(readFileSync(b.key)))
}

/**
 * Copies the members and the owner's token from the site's earlier folder, and names this one there as its successor.
 * False if a node still runs on that folder, or it is too damaged for that.
 */
async function takeOverFrom(folder: SiteFolder, { folder: earlier, file }: Found): Promise<boolean> {
  const membership = await Membership.load(folder)
  try {
    await membership.learn((await Membership.load(earlier)).roster.statements)
    const token = readFileSync(earlier.token, 'utf8')
    if (token.trim() && statSync(earlier.token).mtimeMs > statSync(folder.token).mtimeMs)
      writeDurably(folder.token, token)
    const lock = tryLock(earlier.lock, 0)
    lock?.close()
    if (lock) writeDecisions(earlier, { ...file, successor: folder.root })
    return lock !== undefined
  } catch {
    return false
  }
}
