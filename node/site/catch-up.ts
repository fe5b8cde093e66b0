/**
 * Brings a database that was put back from a backup up to the site's latest decisions. They are in this folder if only
 * the data was replaced. If the whole folder is a copy, they are in the folder that it was copied from.
 */
import { readFileSync, statSync } from 'node:fs'
import { writeDurably } from '../base/durable-file.ts'
import { type SiteFolder, siteFolder } from '../base/site-folder.ts'
import { Membership } from '../net/trust/membership.ts'
import { isMarkedAsBackup, markAsBackup } from '../store/core-store.ts'
import { Decisions, type DecisionsFile, fingerprintOf, readDecisions, writeDecisions } from '../store/decisions.ts'
import { tryLock } from '../store/file-lock.ts'
import type { Sql } from '../store/sql.ts'

export const DECISIONS_LOST =
  "This site's folder is a copy, and what was decided after it was made cannot be found. Remove users, revoke sites, " +
  'bar guests and drain again if you did so since.'

interface Found {
  folder: SiteFolder
  file: DecisionsFile
}

/** Call with the site locked. Returns false, with spending on hold, if later decisions may exist that it cannot find. */
export async function catchUp(folder: SiteFolder, sql: Sql): Promise<boolean> {
  const decisions = new Decisions(folder, sql)
  const stamp = decisions.stamp
  const isCopy = isMarkedAsBackup(sql) || (stamp.folder !== '' && stamp.fingerprint !== fingerprintOf(folder))
  const own = readDecisions(folder)
  const trail = follow(folder, own || !isCopy ? folder.root : stamp.folder)
  const [latest] = trail.toSorted((a, b) => b.file.revision - a.file.revision)
  const last = trail.at(-1)

  let isWhole = last ? isFinal(last) && (!isCopy || last.file.revision >= stamp.revision) : !isCopy
  if (last && last.folder.root !== folder.root) isWhole = (await succeed(folder, last)) && isWhole
  sql.transaction(() => {
    if (latest && latest.file.revision > stamp.revision) {
      decisions.adopt(latest.file)
      // One with no stamp may be new, in place of a damaged one.
      if (stamp.folder !== '') markAsBackup(sql)
    }
    if (!isWhole) decisions.holdSpending()
    decisions.stampHere()
  })
  return isWhole
}

/** From a copy to its original, and from a folder to the one in which the site went on, as far as they can be read. */
function follow(own: SiteFolder, start: string): Found[] {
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
  try {
    return readFileSync(a.key).equals(readFileSync(b.key))
  } catch {
    return false
  }
}

/**
 * Takes what the site's earlier folder knows of members and of the owner's token, and leaves word there of this one.
 * False if a node still runs on that folder, or it is too damaged for that.
 */
async function succeed(folder: SiteFolder, { folder: earlier, file }: Found): Promise<boolean> {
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
