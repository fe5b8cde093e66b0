/** Copies a site, running or not, into a folder from which a node can start. The folder appears whole or not at all. */
import { constants, existsSync, statSync } from 'node:fs'
import { copyFile, mkdir, readdir, rename, rm } from 'node:fs/promises'
import { dirname, relative, sep } from 'node:path'
import { ActionError, errorCode, InputError } from '../base/errors.ts'
import { type SiteFolder, siteFolder } from '../base/site-folder.ts'
import { blobPath } from '../files/blob-path.ts'
import { syncPath } from '../files/disk-sync.ts'
import { explainFullDisk } from '../files/storage-errors.ts'
import { markAsBackup } from './core-store.ts'
import { FileUses } from './file-uses.ts'
import { checkedVersion, explainDatabaseError } from './open-database.ts'
import { isSqliteError, Sql } from './sql.ts'

export interface Backup {
  dir: string
  jobs: number
  files: number
}

export async function backUp(site: SiteFolder, to: string): Promise<Backup> {
  const target = siteFolder(to).root
  if (!existsSync(site.config)) throw new InputError(`${site.root} holds no site: give the folder that has site.yaml`)
  if (!existsSync(site.database)) throw new ActionError(`${site.database} does not exist: there is nothing to back up`)
  if (existsSync(target) && (!statSync(target).isDirectory() || (await readdir(target)).length > 0)) {
    throw new InputError(`${target} is not an empty folder: give a new one, so that no earlier backup is overwritten`)
  }
  if (relative(site.root, target).split(sep)[0] !== '..') {
    throw new InputError(`${target} is inside the site's folder: a backup belongs elsewhere, best on another disk`)
  }
  const draft = siteFolder(`${target}.${process.pid}.partial`)
  try {
    await mkdir(dirname(target), { recursive: true })
    await mkdir(draft.root, { mode: 0o700 })
    const counts = await copyData(site, draft)
    for (const part of identityOf(site)) await copyDurably(site[part], draft[part])
    await syncPath(draft.root)
    await rename(draft.root, target)
    await syncPath(dirname(target))
    return { dir: target, ...counts }
  } catch (error) {
    await rm(draft.root, { recursive: true, force: true })
    throw explainFullDisk(explainDatabaseError(error, draft), target)
  }
}

/** The parts of a folder that a backup holds besides the data. */
export function identityOf(site: SiteFolder): (keyof SiteFolder)[] {
  const optional = (['workers', 'cloud', 'rpcCertificate', 'rpcKey'] as const).filter((part) => existsSync(site[part]))
  return ['config', 'key', 'membership', 'token', ...optional]
}

/** The database goes first. Files never change, so those that it names can follow at leisure. */
export async function copyData(site: SiteFolder, draft: SiteFolder): Promise<Omit<Backup, 'dir'>> {
  copyDatabase(site, draft)
  const copy = new Sql(draft.database)
  markAsBackup(copy)
  const hashes = new FileUses(copy).irreplaceable()
  const [jobs = 0] = copy.column<number>('SELECT count(*) FROM jobs')
  copy.close()

  await mkdir(draft.blobs, { recursive: true })
  let files = 0
  for (const sha256 of hashes) {
    try {
      await copyDurably(blobPath(site.blobs, sha256), blobPath(draft.blobs, sha256))
      files++
    } catch (error) {
      // Its job was deleted, or its home took it, since the database was copied.
      if (errorCode(error) !== 'ENOENT') throw error
    }
  }
  const folders = (await readdir(draft.blobs)).map((name) => `${draft.blobs}/${name}`)
  for (const path of [draft.database, ...folders, draft.blobs]) await syncPath(path)
  return { jobs, files }
}

function copyDatabase(site: SiteFolder, draft: SiteFolder): void {
  const source = new Sql(site.database)
  try {
    source.exec('PRAGMA busy_timeout = 10000')
    checkedVersion(source, site, true)
    source.run('VACUUM INTO ?', draft.database)
  } catch (error) {
    throw isSqliteError(error, 'CORRUPT', 'NOTADB') ? explainDatabaseError(error, site) : error
  } finally {
    source.close()
  }
}

/** A file that is there already is replaced whole or not at all. */
export async function copyDurably(from: string, to: string): Promise<void> {
  const draft = `${to}.partial`
  await mkdir(dirname(to), { recursive: true })
  try {
    await copyFile(from, draft, constants.COPYFILE_FICLONE)
    await syncPath(draft)
    await rename(draft, to)
  } finally {
    await rm(draft, { force: true })
  }
}
