/** Opens a site's database, bringing it up to this release's format. One that is damaged or gone is never taken as empty. */
import { existsSync, statSync } from 'node:fs'
import { ActionError, errorMessage } from '../base/errors.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { MIGRATIONS } from './migrations.ts'
import { isSqliteError, Sql } from './sql.ts'

/** "PBAT", which tells this file from other SQLite files. */
const APPLICATION_ID = 0x50424154

/** Up to this version, deleted rows were not overwritten. */
const LAST_WITHOUT_SECURE_DELETE = 2

export class DamagedDatabaseError extends ActionError {
  override name = 'DamagedDatabaseError'

  constructor({ database, blobs, root }: SiteFolder, what: string) {
    super(
      `the database ${database} ${what}. Nothing was changed. To recover, either\n` +
        `  - run \`peerbatch restore --dir ${root} --from BACKUP\`, with a folder made by \`peerbatch backup\`; or\n` +
        `  - start with no jobs, still a member of the federation: move ${database}* and ${blobs} elsewhere`,
    )
  }
}

export function openDatabase(folder: SiteFolder): Sql {
  // The node makes the blobs folder only once the database exists, so that folder shows that there was one.
  const hasRun = existsSync(folder.blobs)
  const sizeBytes = statSync(folder.database, { throwIfNoEntry: false })?.size
  if (hasRun && !sizeBytes) throw new DamagedDatabaseError(folder, sizeBytes === 0 ? 'is empty' : 'is missing')

  const sql = new Sql(folder.database)
  try {
    sql.exec('PRAGMA busy_timeout = 2000')
    const version = checkedVersion(sql, folder, hasRun)
    sql.exec('PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL')
    sql.exec('PRAGMA secure_delete = ON')
    migrate(sql, version)
    if (version > 0 && version <= LAST_WITHOUT_SECURE_DELETE) rebuild(sql)
    return sql
  } catch (error) {
    sql.close()
    throw explainDatabaseError(error, folder)
  }
}

/** Deleted rows are overwritten in the file, but their older copies lie in the write-ahead log. False if it is in use. */
export function emptyWriteAheadLog(sql: Sql): boolean {
  return sql.column<number>('PRAGMA wal_checkpoint(TRUNCATE)')[0] === 0
}

function rebuild(sql: Sql): void {
  try {
    sql.exec('VACUUM')
    emptyWriteAheadLog(sql)
  } catch (error) {
    // It takes room for a second copy, and a site that lacks that must still start.
    if (!isSqliteError(error, 'FULL', 'IOERR')) throw error
  }
}

/** Leaves everything in the one file, so that a plain copy of it is complete. Closing alone does not. */
export function closeDatabase(sql: Sql): void {
  try {
    sql.exec('PRAGMA wal_checkpoint(TRUNCATE)')
  } catch {
    // On a full disk the write-ahead log stays, and the next start reads it.
  }
  sql.close()
}

export function explainDatabaseError(error: unknown, folder: SiteFolder): unknown {
  if (isSqliteError(error, 'CORRUPT', 'NOTADB'))
    return new DamagedDatabaseError(folder, `is damaged (${errorMessage(error)})`)
  if (!isSqliteError(error, 'FULL', 'IOERR', 'CANTOPEN', 'READONLY')) return error
  return new ActionError(
    `cannot write to ${folder.database} (${errorMessage(error)}): free some space on its disk, or check its permissions`,
  )
}

export function checkedVersion(sql: Sql, folder: SiteFolder, hasRun: boolean): number {
  const [version = 0] = sql.column<number>('PRAGMA user_version')
  const [application] = sql.column<number>('PRAGMA application_id')
  if (version === 0 ? hasRun : application !== APPLICATION_ID) {
    throw new DamagedDatabaseError(folder, "is not a site's database")
  }
  if (version > MIGRATIONS.length) {
    throw new ActionError(
      `${folder.database} has format ${version}, and this release reads up to ${MIGRATIONS.length}: upgrade peerbatch`,
    )
  }
  const [verdict] = sql.column<string>('PRAGMA quick_check(1)')
  if (verdict !== 'ok') throw new DamagedDatabaseError(folder, `is damaged (${verdict?.split('\n').at(-1)})`)
  return version
}

function migrate(sql: Sql, version: number): void {
  if (version === MIGRATIONS.length) return
  sql.transaction(() => {
    for (const migration of MIGRATIONS.slice(version)) sql.exec(migration)
    sql.exec(`PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${MIGRATIONS.length}`)
  })
  // Until a checkpoint the main file could be empty, which the next start would take for damage.
  sql.exec('PRAGMA wal_checkpoint(TRUNCATE)')
}
