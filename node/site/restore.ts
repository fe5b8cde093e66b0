/** Puts a backup's jobs and files into a site's folder, or makes the folder from it. It can be run again if it is cut off. */
import { existsSync } from 'node:fs'
import { rename, rm } from 'node:fs/promises'
import { dirname } from 'node:path'
import { ActionError, InputError } from '../base/errors.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { syncPath } from '../files/disk-sync.ts'
import { explainFullDisk } from '../files/storage-errors.ts'
import { type Backup, backUp, copyData, copyDurably, identityOf } from '../store/backup.ts'
import { DecisionStore } from '../store/decisions-file.ts'
import { lockSite } from '../store/file-lock.ts'
import { closeDatabase, DamagedDatabaseError, explainDatabaseError, openDatabase } from '../store/open-database.ts'
import { isSameSite, recoverDecisions } from './decision-recovery.ts'

export interface Restored extends Backup {
  /** Whether all that was decided and spent after the backup was found. If not, spending is on hold. */
  decisionsKept: boolean
}

export async function restore(site: SiteFolder, backup: SiteFolder): Promise<Restored> {
  const lacking = [backup.config, backup.key, backup.membership, backup.database].find((path) => !existsSync(path))
  if (lacking) throw new InputError(`--from: ${lacking} does not exist: give a folder made by \`peerbatch backup\``)
  if (site.root === backup.root) throw new InputError("--from: this is the site's own folder: give a backup of it")
  const isNew = ![site.key, site.config, site.decisions].some((path) => existsSync(path))
  if (existsSync(site.key) && !isSameSite(site, backup)) {
    throw new InputError(
      `${backup.root} is a backup of another site than ${site.root}, as their keys differ: restore it into a new folder`,
    )
  }
  const made = isNew ? await backUp(backup, site.root).catch(blameBackup(backup)) : undefined
  const lock = lockSite(site)
  try {
    const counts = made ?? (await replaceData(site, backup))
    return { dir: site.root, ...counts, decisionsKept: await syncDecisions(site) }
  } finally {
    lock.close()
  }
}

/** Files are only added, and the node deletes those that no job holds. So nothing is lost until the last rename. */
async function replaceData(site: SiteFolder, backup: SiteFolder): Promise<Omit<Backup, 'dir'>> {
  const draft = { ...site, database: `${site.database}.partial` }
  await rm(draft.database, { force: true })
  try {
    const counts = await copyData(backup, draft).catch(blameBackup(backup))
    for (const part of identityOf(backup)) if (!existsSync(site[part])) await copyDurably(backup[part], site[part])
    if (existsSync(site.database)) await keepDecisions(site)
    for (const suffix of ['-wal', '-shm']) await rm(site.database + suffix, { force: true })
    await rename(draft.database, site.database)
    await syncPath(dirname(site.database))
    return counts
  } catch (error) {
    await rm(draft.database, { force: true })
    throw explainFullDisk(error, site.root)
  }
}

/** Saves the decisions of the database that is about to be replaced. If an earlier release wrote it, no file has them. */
async function keepDecisions(site: SiteFolder): Promise<void> {
  try {
    await syncDecisions(site)
  } catch (error) {
    if (!(error instanceof DamagedDatabaseError)) throw error
  }
}

/** Brings the database and the decisions file into agreement. Returns whether the decisions are known to be the latest. */
async function syncDecisions(site: SiteFolder): Promise<boolean> {
  const sql = openDatabase(site)
  try {
    await recoverDecisions(site, sql)
    const decisions = new DecisionStore(site, sql)
    decisions.save()
    return !decisions.holdsSpending
  } catch (error) {
    throw explainDatabaseError(error, site)
  } finally {
    closeDatabase(sql)
  }
}

/** The usual message on a damaged database advises a restore, which is no help if the backup is the damaged one. */
function blameBackup(backup: SiteFolder): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof DamagedDatabaseError)) throw error
    throw new ActionError(`the database in ${backup.root} is damaged, and nothing was restored: use another backup`)
  }
}
