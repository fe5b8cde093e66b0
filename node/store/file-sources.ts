/** Which sites have sent which files, byte for byte. Losing a row costs one more transfer, so rows are written lazily. */
import type { Logger } from 'pino'
import type { Sha256, SiteId } from '../../protocols/ids.ts'
import type { FileSources } from '../files/file-client.ts'
import type { Sql } from './sql.ts'

const FLUSH_MS = 1_000
const LONGEST_DOWNLOAD_MS = 30 * 86_400_000

export class StoredSources implements FileSources {
  readonly #sql: Sql
  readonly #log: Logger
  readonly #unwritten = new Map<string, [Sha256, SiteId]>()
  #timer: NodeJS.Timeout | undefined

  constructor(sql: Sql, log: Logger) {
    this.#sql = sql
    this.#log = log
  }

  hasSent(site: SiteId, sha256: Sha256): boolean {
    if (this.#unwritten.has(sha256 + site)) return true
    return this.#sql.exists('SELECT 1 FROM file_sources WHERE sha256 = ? AND site = ?', sha256, site)
  }

  noteSent(site: SiteId, sha256: Sha256): void {
    this.#unwritten.set(sha256 + site, [sha256, site])
    this.#timer ??= setTimeout(() => this.flush(), FLUSH_MS).unref()
  }

  continues(site: SiteId, sha256: Sha256, offset: number): boolean {
    const [sender] = this.#sql.column('SELECT site FROM partial_sources WHERE sha256 = ?', sha256)
    if (sender === site) return true
    if (offset === 0) this.#sql.run('INSERT OR REPLACE INTO partial_sources VALUES (?, ?, ?)', sha256, site, Date.now())
    else this.#sql.run('DELETE FROM partial_sources WHERE sha256 = ?', sha256)
    return offset === 0
  }

  flush(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
    if (this.#unwritten.size === 0) return
    this.#write(() => {
      for (const row of this.#unwritten.values())
        this.#sql.run('INSERT OR IGNORE INTO file_sources VALUES (?, ?)', ...row)
      this.#unwritten.clear()
    })
  }

  /** Forgets the files that nothing holds, and old downloads. Nothing holds an output while it is on its way. */
  prune(): void {
    this.#write(() => {
      this.#sql.run('DELETE FROM file_sources WHERE sha256 NOT IN (SELECT sha256 FROM file_uses)')
      this.#sql.run('DELETE FROM partial_sources WHERE since_ms < ?', Date.now() - LONGEST_DOWNLOAD_MS)
    })
  }

  #write(work: () => void): void {
    try {
      this.#sql.transaction(work)
    } catch (error) {
      this.#log.warn({ err: error }, 'cannot record where files came from')
    }
  }
}
